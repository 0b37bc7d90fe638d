# shellcheck shell=bash
# Runs and times the steps of .ci/run, some of them in the background.

export logs=target/ci
rm -rf "$logs" && mkdir -p "$logs"
declare -A running=()
trap 'kill -- "${running[@]/#/-}" 2>/dev/null || true' EXIT

# step COMMAND...
step() {
  local name
  name=$(sed -E 's/ --old-file=[^ ]*//g' <<<"$*")
  echo "=== $name (at $SECONDS s)"
  local TIMEFORMAT="from $SECONDS s, for %0R s, CPU %0U + %0S s: $name"
  { time "$@" 2>&3; } 3>&2 2>>"$logs/times"
  tail -n1 "$logs/times"
}

# start NAME COMMAND...: a step in the background, in a session of its own.
start() {
  echo "=== starting $1 in the background (at $SECONDS s)"
  export -f step idle
  # shellcheck disable=SC2016 # the new shell expands them
  setsid bash -ec 'step "$@"; touch "$0"' "$logs/$1.passed" "${@:2}" >"$logs/$1.log" 2>&1 </dev/null &
  running[$1]=$!
}

# finish NAME...: waits for those, shows their output, and fails if one did.
finish() {
  local name
  for name; do
    echo "=== waiting for $name (at $SECONDS s)"
    # The shell forgets a status when its process id is used again, so a file has the outcome.
    wait "${running[$name]}" || true
    unset "running[$name]"
    cat "$logs/$name.log"
    [[ -e $logs/$name.passed ]] || { echo "=== $name failed" && return 1; }
  done
}

# idle COMMAND...: for "start". Any other process that wakes takes the processor from it.
idle() {
  # A kernel that groups processes by session would give this session a full share.
  { echo 19 >/proc/self/autogroup; } 2>/dev/null || true
  chrt --idle 0 "$@"
}

report() {
  cat "$logs/times"
  echo "=== all passed (at $SECONDS s)"
}
