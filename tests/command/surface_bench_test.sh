#!/bin/bash
# The programs that race Covey against its peers.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

test_checks_every_operation() {
    [ -x "$BUILT/bin/surface_mpi" ] || skip 'MPI is missing'
    mpirun --version | grep 'Open MPI' || skip 'Open MPI is missing'
    command -v python3 >/dev/null || skip 'Python is missing'
    unshare --net true 2>/dev/null || unshare --map-root-user --net true ||
        skip 'network namespaces are not allowed here'
    ln -s "$BUILT/bin" bin
    export PYTHONDONTWRITEBYTECODE=1
    exits 0 python3 "$SOURCE/bench/surface/run.py" . 2 --peers system --sizes 64 --seconds 0.01
    has out '^reduce-scatter, bfloat16 +[0-9.]+ \| +[0-9.]+ Open MPI$'
    exits 0 python3 "$SOURCE/bench/surface/report.py" pages surface/*.json --no-plots
    same "$(grep -cE '^\| [a-z].* \| \*\*[0-9.]+\*\* \([0-9.]+ to [0-9.]+\) \|' pages/*.md)" 9
}

run_test "$1"
