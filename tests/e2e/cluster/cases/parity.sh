# shellcheck shell=bash disable=SC2154 # lib.sh sets the variables
# kube-proxy and then plugprobe meet the same objects, and must answer with the same bytes.
# shellcheck source=tests/e2e/cluster/objects.sh
source "$root/tests/e2e/cluster/objects.sh"

draining='ready: false, serving: true, terminating: true'

first_objects() {
  service none 30001
  service some 30002 && slice some a "$(endpoint 1)" "$(endpoint 2)" "$(endpoint 3 'ready: false')"
  service duplicate 30003 && slice duplicate a "$(endpoint 1)" "$(endpoint 1)" "$(endpoint 2)"
  slice duplicate b "$(endpoint 2)" "$(endpoint 3)"
  service terminating 30004 && slice terminating a "$(endpoint 1 "$draining")"
  service remote 30005 && slice remote a "$(endpoint 1 'ready: true' other)"
  service deleted 30006 && slice deleted a "$(endpoint 1)"
  service unstated 30007 && slice unstated a "$(endpoint 1 '')" "$(endpoint 2 'ready: true, terminating: true')"
  service portless 30008 && ports='' slice portless a "$(endpoint 1)"
  ports='{name: http}' slice portless b "$(endpoint 2)"
  service two-ports 30009 && ports='{name: http, port: 1}, {name: other, port: 2}' slice two-ports a "$(endpoint 1)"
  service foreign 30010 | sed 's|name: foreign|&, labels: {service.kubernetes.io/service-proxy-name: other}|'
}

# Every form of request on every port, with only the Date's value hidden.
transcript() {
  local port request close='GET / HTTP/1.1\r\nHost: node\r\nConnection: close\r\n\r\n'
  for port in {30001..30010}; do
    for request in "GET /healthz HTTP/1.1\r\nHost: node\r\n\r\n$close" \
      "HEAD /any?thing HTTP/1.1\r\nHost: node\r\n\r\n$close" \
      "POST / HTTP/1.1\r\nHost: node\r\nContent-Length: 2\r\n\r\nhi$close" \
      "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n$close" \
      'GET / HTTP/1.0\r\n\r\n'; do
      printf '\n== %s %s\n' "$port" "$request"
      (exec 3<>"/dev/tcp/$NODE_IP/$port" && printf %b "$request" >&3 && timeout 60 cat <&3) 2>/dev/null || echo closed
    done
  done | sed -E 's/^Date: [A-Z][a-z]{2}, [0-9]{2} [A-Z][a-z]{2} [0-9]{4} [0-9:]{8} GMT/Date: DATE/'
}

# weights_are WEIGHT...: of the ports from 30001 on.
weights_are() {
  local weight port=30000
  for weight; do weight_is $((++port)) "$weight" || return; done
}

# examine NAME: takes whoever holds the ports through both states.
examine() {
  first_objects | apply
  eventually "$1 has the first counts" weights_are 0 2 3 0 0 1 2 0 1 closed
  transcript >"/var/log/answers-$1"

  kube delete service/deleted endpointslice/duplicate-b >/dev/null
  { slice some a "$(endpoint 1 "$draining")" && slice remote a "$(endpoint 1)"; } | apply
  eventually "$1 has the changed counts" weights_are 0 0 2 0 1 closed 2 0 1 closed
  transcript >>"/var/log/answers-$1"
}

daemons start kube-proxy
undo=(daemons stop kube-proxy)
examine kube-proxy
undo=()
daemons stop kube-proxy
# Rarely, a port stays open for a moment after kube-proxy itself is gone.
eventually "nobody else holds the ports" weights_are closed closed

deploy service-health
await_ready service-health
examine plugprobe
expect "the $(grep -c 'Date: DATE' /var/log/answers-kube-proxy) answers are equal byte for byte" \
  diff --unified /var/log/answers-{kube-proxy,plugprobe}
