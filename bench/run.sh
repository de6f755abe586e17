#!/usr/bin/env bash
# Runs the host benchmarks of docs/performance.md. Let nothing else run meanwhile.
#
#     bench/run.sh build/bin 2 8 16
set -euo pipefail

bin=$1
shift
cores=$(nproc)

echo "== What plans cost"
timeout 120 "$bin/covey" run -n 2 --bind --no-prefix -- "$bin/versus_hand"

echo "== Put and signal"
timeout 120 mpirun --allow-run-as-root --mca pml ob1 --mca btl self,vader --mca osc sm \
    --use-hwthread-cpus --bind-to hwthread -n 2 "$bin/put_signal"

for ranks in "$@"; do
    # Open MPI gets its shared-memory transport and a core per rank; with more ranks than cores it
    # yields while it waits, as Covey does.
    placing=(--use-hwthread-cpus --bind-to hwthread)
    if ((ranks > cores)); then
        placing=(--oversubscribe --bind-to none --mca mpi_yield_when_idle 1)
    fi
    echo "== $ranks ranks on $cores cores"
    timeout 600 mpirun --allow-run-as-root --mca pml ob1 --mca btl self,vader "${placing[@]}" \
        -n "$ranks" "$bin/versus_mpi"
    timeout 600 "$bin/covey" run -n "$ranks" --no-prefix -- "$bin/footprint"
    timeout 600 "$bin/covey" run -n "$ranks" --bind --no-prefix -- "$bin/window_allreduce"
done
