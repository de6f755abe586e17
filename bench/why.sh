#!/usr/bin/env bash
# What recording costs, and how long `covey why` takes over the dumps of a large job. Those take
# 1.5 GB under TMPDIR.
#
#     bench/why.sh build/bin [RANKS]
set -euo pipefail

bin=$1
ranks=${2:-10000}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

for size in 1 2; do
    echo "== Recording on $size"
    timeout 120 "$bin/covey" run -n "$size" --bind --no-prefix -- "$bin/recording"
done

for fault in absent mismatch late; do
    echo "== $ranks dumps, in which rank $((ranks * 2 / 3)) is $fault"
    "$bin/forge" "$folder" "$ranks" 1024 "$fault" $((ranks * 2 / 3))
    command time --quiet -f '%e s, %M KiB' "$bin/covey" why "$folder" | sed -n 1p || true
done
