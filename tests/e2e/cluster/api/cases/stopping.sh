# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# The cases count on a stopped daemon's ports being free, though its first thread may end long before its last.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

python3 -c 'import ctypes, signal, socket, threading, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
port = socket.create_server(("", 8097))
signal.sigwait([signal.SIGTERM])
libc = ctypes.CDLL(None)
threading.Thread(target=lambda: (time.sleep(2), libc._exit(0))).start()
libc.pthread_exit(None)' &
echo $! >/run/one-node-cluster/lingerer.pid

listeners() { ss --no-header --listening --tcp --numeric sport = 8097; }
eventually "the daemon listens" prints . listeners
daemons stop lingerer
expect "its port is free once it is stopped" never_prints . listeners
