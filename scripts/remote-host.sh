#!/usr/bin/env bash
# usage: remote-host.sh LOCK HOLDER WAIT_SECONDS LEASE_SECONDS UPLOAD_BYTES
# The borrowed machine's half of `./dev remote`. It reserves the machine, unpacks an archive from
# standard input, runs its run.sh, and writes an archive of its results/ to standard output.
#
# The reservation is a flock, which cannot outlive these processes. They end when the work is done,
# when the lease runs out, or when standard input closes, whether the client meant that or died.
# shellcheck disable=SC2329 # A trap and another shell call the functions.
lock=$1 holder=$2 wait_seconds=$3 lease_seconds=$4 upload_bytes=$5
busy=75 # EX_TEMPFAIL

# A folder, because in /tmp one user may not open another's file for writing.
mkdir -m 777 "$lock" 2>/dev/null
exec 9<"$lock" || exit
if ! flock --wait "$wait_seconds" 9; then
  echo "The host is reserved by $(cat "$lock/holder" 2>/dev/null || echo someone else)." >&2
  exit $busy
fi

work=$(mktemp -d) || exit
release() {
  [ -z "${job:-}" ] || kill -KILL -- "-$job" 2>/dev/null
  rm -rf "$work" "$lock/holder"
}
trap release EXIT
trap 'exit 1' HUP INT PIPE TERM
rm -f "$lock/holder"
set -o noclobber
echo "$holder until $(date -u -d "+$lease_seconds seconds" '+%F %T UTC')" >"$lock/holder"
echo "Reserved for $(cat "$lock/holder")." >&2

receive_and_run() {
  head -c "$1" | tar -xz --no-same-owner || exit
  # timeout gave the job a process group of its own.
  { cat && kill -KILL 0; } <&0 >/dev/null &
  bash run.sh </dev/null
}
export -f receive_and_run
cd "$work" && mkdir results || exit
timeout --kill-after=5 "$lease_seconds" bash -c "receive_and_run $upload_bytes" <&0 >&2 &
job=$!
wait $job 2>/dev/null
status=$?
kill -KILL -- "-$job" 2>/dev/null
job=
timeout 120 tar -cz -C results . || status=$?
exit $status
