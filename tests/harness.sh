# shellcheck shell=bash
# For tests written in the shell. Each function test_* of a script becomes a test of its own, which
# runs in an empty folder. SOURCE and BUILT name the project's two trees.
set -euo pipefail
export LC_ALL=C PATH="$BUILT/bin:$PATH"
unset RANK WORLD_SIZE "${!COVEY_@}"

fail() {
    echo "FAILED: $*"
    for file in out err; do
        if [ -s "$file" ]; then echo "--- $file" && head -c 4000 "$file"; fi
    done
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# exits STATUS COMMAND...: runs the command, with its output in the files `out` and `err`.
exits() {
    local wanted=$1 status=0
    shift
    "$@" >out 2>err || status=$?
    [ "$status" = "$wanted" ] || fail "\`$*\` exited with $status, not $wanted"
}

# ends PID STATUS: the same for a command in the background.
ends() {
    local status=0
    wait "$1" || status=$?
    [ "$status" = "$2" ] || fail "process $1 exited with $status, not $2"
}

has() { grep -aqE -- "$2" "$1" || fail "$1 lacks /$2/"; }
lacks() { ! grep -aqE -- "$2" "$1" || fail "$1 has /$2/"; }
same() { [ "$1" = "$2" ] || fail "got '$1', not '$2'"; }

eventually() {
    for _ in $(seq 600); do
        if "$@"; then return; fi
        sleep 0.05
    done
    fail "never true: $*"
}

# copy_command FOLDER: with an empty library, since a sanitized one could not be preloaded.
copy_command() {
    mkdir -p "$1/bin" "$1/lib/covey"
    cp "$BUILT/bin/covey" "$1/bin"
    "$CC" -shared -x c /dev/null -o "$1/lib/covey/libnccl.so.2"
}

run_test() {
    folder=$(mktemp -d)
    trap 'jobs -p | xargs -r kill -KILL 2>/dev/null || true; rm -rf "$folder"' EXIT
    cd "$folder"
    "test_$1"
}
