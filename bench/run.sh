#!/usr/bin/env bash
# Runs the host benchmarks of docs/performance.md. Let nothing else run meanwhile.
#
#     bench/run.sh build/bin 2 8 16
set -euo pipefail

bin=$1
shift
cores=$(nproc)

echo "== What plans cost"
COVEY_THREADS=1 timeout 120 "$bin/covey" run -n 2 --bind --no-prefix -- "$bin/versus_hand"

echo "== Put and signal"
timeout 120 mpirun --allow-run-as-root --mca pml ob1 --mca btl self,vader --mca osc sm \
    --use-hwthread-cpus --bind-to hwthread -n 2 "$bin/put_signal"

echo "== Spare cores"
timeout 120 "$bin/covey" run -n 2 --bind --no-prefix -- "$bin/spare_cores"

for ranks in "$@"; do
    echo "== $ranks ranks on $cores cores"
    timeout 600 "$bin/covey" run -n "$ranks" --no-prefix -- "$bin/footprint"
    COVEY_THREADS=1 timeout 600 "$bin/covey" run -n "$ranks" --bind --no-prefix -- "$bin/window_allreduce"
done
