# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# The units do what docs/appliance.md says, under a real systemd.
#
# It is a user manager, which leaves the machine's settings alone. With /run as its runtime folder it answers where the
# system's would, and it sees only a cgroup and a /run of its own.
folder=$(mktemp -d -p /var/lib)
units=$folder/units
mkdir -p "$units" "$folder"/{default,bin}
cp "$root"/static/systemd/*.service "$units"
cp "$root/dist/plugprobe" /run/programs/csi-plugin "$folder/bin"
for unit in plugprobe plugprobe@; do
  printf '[Service]\nWatchdogSec=6\n' | install -D -m 644 /dev/stdin "$units/$unit.service.d/quick.conf"
done
for target in default basic; do echo '[Unit]' >"$units/$target.target"; done
for name in one two; do
  printf '[Service]\nTimeoutStopSec=1\nExecStart=/usr/local/bin/csi-plugin -socket /run/%s.sock\n' "$name" >"$units/$name.service"
  echo "PLUGPROBE_ARGS=\"csi:/run/$name.sock\"" >"$folder/default/plugprobe-$name"
done
echo 'PLUGPROBE_ARGS="one=csi:/run/one.sock two=csi:/run/two.sock --listen unix:/run/plugprobe/health.sock"' >"$folder/default/plugprobe"

mkdir "$folder/cgroup"
mount -t cgroup2 cgroup2 "$folder/cgroup"
cgroup=$(mktemp -d -p "$folder/cgroup" plugprobe-e2e.XXXXXX)
# It does not yield as the cases do, or a crowded machine could let the watchdog of a healthy plugin fire.
# shellcheck disable=SC2016 # the new shell expands them
(echo "$BASHPID" >"$cgroup/cgroup.procs" && exec nice -n -10 unshare --mount --cgroup sh -ec '
  mount -t tmpfs tmpfs /run && mkdir -p /run/systemd/system
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mount --bind "$0/default" /etc/default
  mount --bind "$0/bin" /usr/local/bin
  exec env -i PATH="$PATH" HOME="$0" XDG_RUNTIME_DIR=/run SYSTEMD_UNIT_PATH="$0/.config/systemd/user:$0/units" \
    /lib/systemd/systemd --user --log-target=console' "$folder") &>/var/log/systemd.log &
manager=$!
remove_cgroup() { echo 1 >"$cgroup/cgroup.kill" && find "$cgroup" -depth -type d -delete; }
trap 'disown; eventually "the manager is gone" remove_cgroup' EXIT

ctl() { nsenter --mount --target "$manager" env HOME="$folder" XDG_RUNTIME_DIR=/run systemctl --user "$@"; }
property() { ctl show "$1" --value --property "$2"; }
serves() { prints '^SERVING$' property "plugprobe@$1" StatusText && ctl is-active --quiet "$1" "plugprobe@$1"; }
runs_anew() { [[ $(property "$1" MainPID) != @(0|$2) ]] && serves "$1"; }

eventually "systemd is up" test -S "/proc/$manager/root/run/systemd/private"
ctl enable --quiet plugprobe@one plugprobe@two
ctl start one two plugprobe
eventually "starting a plugin starts its instance" serves one
eventually "the other serves too" serves two
two=$(property two MainPID) reporter=$(property plugprobe MainPID)

for signal in STOP KILL TERM; do
  one=$(property one MainPID)
  kill "-$signal" "$one"
  eventually "after SIG$signal the plugin is started again" runs_anew one "$one"
done

one=$(property one MainPID) probe=$(property plugprobe@one MainPID)
kill -KILL "$probe"
eventually "an instance that crashed comes back" never_prints "^(0|$probe)\$" property plugprobe@one MainPID
ctl restart plugprobe@one
expect "neither that nor its restart touched the plugin" prints "^$one\$" property one MainPID

ctl stop one
eventually "stopping the plugin stops its instance" prints '^inactive$' property plugprobe@one ActiveState
eventually "the plain unit says which plugin fails" prints '^one: NOT_SERVING: refused' property plugprobe StatusText
expect "so do its metrics, though nobody has asked for a check" prints '^plugprobe_check_up.check="one". 0$' \
  curl --silent --show-error --unix-socket "/proc/$manager/root/run/plugprobe/health.sock" http://localhost/metrics
# The stopped plugin failed for a whole WatchdogSec before its instance restarted it.
expect "the plain unit's watchdog ignored every failure" prints "^$reporter\$" property plugprobe MainPID
kill -STOP "$reporter"
eventually "but it replaces a plugprobe that hangs" never_prints "^(0|$reporter)\$" property plugprobe MainPID
expect "the other plugin was never restarted" prints "^$two\$" property two MainPID
