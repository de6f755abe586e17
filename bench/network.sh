#!/usr/bin/env bash
# Runs the network benchmarks of docs/performance.md, in network namespaces that have no name and
# no way out. Let nothing else run meanwhile. Covey's variables are passed on.
#
#     bench/network.sh build/bin                            all but the last two
#     bench/network.sh build/bin line_rate 1+1 3+1 ABAB     layouts; BYTES=... picks the size
#     bench/network.sh build/bin narrow 1+1 2+2             the same, for the narrow wires
#     bench/network.sh build/bin startup 16 64 256          ranks
#     bench/network.sh build/bin rails 1+1 1+0.25           each rail's Gbit/s; LAYOUT=2+2 picks ranks
#     bench/network.sh build/bin rail_cut 100               runs; PAIRS=4 of machines work at once
#     bench/network.sh build/bin plugin OTHER.so            Covey's plugin for NCCL beside another
#
# rails and rail_cut take BYTES too, and run over each of LINKS="tcp ofi".
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [ "${1:-}" != --inside ]; then
    user=()
    unshare --net true 2>/dev/null || user=(--map-root-user)
    exec unshare "${user[@]}" --net "$0" --inside "$@"
fi
bin=${2:?give the folder of the programs}
shift 2

# shellcheck source=machines.sh
. "$(dirname "$0")/machines.sh"

gigabit=1000000000
bytes=${BYTES:-33554432}
read -r -a links <<<"${LINKS:-tcp ofi}"

die() {
    echo "$*" >&2
    exit 2
}

# Runs one of the parts below, in namespaces of its own.
apart() { "$0" "$bin" "$@"; }

# Gives each rank's machine: 3+1 is AAAB.
letters_of() {
    if [[ $1 =~ ^([1-9][0-9]?)\+([1-9][0-9]?)$ ]]; then
        printf '%*s' "${BASH_REMATCH[1]}" '' | tr ' ' A
        printf '%*s' "${BASH_REMATCH[2]}" '' | tr ' ' B
    elif [[ $1 =~ ^A[AB]*B[AB]*$ ]]; then
        echo "$1"
    else
        die "'$1' is no layout of two machines, such as 3+1 or ABAB"
    fi
}

# run_layout LABEL LAYOUT BITS_PER_SECOND...
run_layout() {
    local letters
    letters=$(letters_of "$2")
    local before_far=${letters%%B*}
    run_ranks "$letters" 100 "$bin/line_rate" "$1" "$bytes" ${#before_far} "${@:3}"
}

rate_heading() {
    printf '%-12s %8s %10s %-14s %10s %14s\n' "$1" ms 'line rate' '(range)' 'bare TCP' crossed/bytes
}

line_rate() {
    (($#)) || set -- 1+1 2+2 3+1
    make_machines cable $gigabit
    echo "== An allreduce of $bytes bytes across 1 Gbit/s"
    rate_heading ranks
    for layout; do run_layout "$layout" "$layout" $gigabit; done
}

narrow() {
    (($#)) || set -- 1+1 2+2
    make_machines cable $gigabit
    echo "== A float32 allreduce of $bytes bytes across 1 Gbit/s, in ms (and times as fast)"
    printf '%-6s %14s %14s %14s %14s %14s\n' ranks float32 bfloat16 float16 float8_e4m3 float8_e5m2
    for layout; do run_ranks "$(letters_of "$layout")" 100 "$bin/narrow_rate" "$layout" "$bytes"; done
}

# Runs a command with that link between the machines, and fails if the ranks took another. Without
# RDMA, ofi needs a provider's name; `net` of libfabric 1.17 is `tcp` of later ones.
over() {
    local log status=0 provider=''
    log=$(mktemp)
    if [ "$1" = ofi ]; then
        provider=${COVEY_OFI_PROVIDER:-$(fi_info -p net &>/dev/null && echo net || echo tcp)}
    fi
    COVEY_OFI_PROVIDER=$provider COVEY_DEBUG=info "${@:2}" 2>"$log" || status=$?
    if ((status)) || grep -q 'falls back to TCP' "$log" || ! grep -qE "(link|and) $1 \(" "$log"; then
        tail -n 20 "$log" >&2
        status=1
    fi
    rm "$log"
    ((status == 0)) || die "the ranks failed, or did not stay on the link $1"
}

one_set_of_rails() {
    local rates
    [[ $1 =~ ^[0-9.]+(\+[0-9.]+)*$ ]] || die "'$1' is no list of Gbit/s, such as 1+0.25"
    mapfile -t rates < <(tr + '\n' <<<"$1" | awk '{ printf "%.0f\n", $1 * 1e9 }')
    make_machines cable "${rates[@]}"
    for link in "${links[@]}"; do
        over "$link" run_layout "$1 $link" "${LAYOUT:-1+1}" "${rates[@]}"
    done
}

rails() {
    (($#)) || set -- 1+1 1+0.25
    echo "== An allreduce of $bytes bytes across several rails, against the sum of their rates"
    rate_heading Gbit/s
    for rates; do apart one_set_of_rails "$rates"; done
}

# one_pair LINK RUNS
one_pair() {
    make_machines switch $gigabit $gigabit
    over "$1" run_ranks AB $((60 + 20 * $2)) "$bin/rail_cut" "$2" "$bytes" /proc/$$/ns/net
}

# all_pairs LINK RUNS
all_pairs() {
    local pairs=${PAIRS:-4} pair pids=() pid status=0
    for ((pair = 0; pair < pairs && pair < $2; pair++)); do
        apart one_pair "$1" $((($2 + pairs - 1 - pair) / pairs)) &
        pids+=($!)
        sleep 1.3 # so that each has the cores to itself while it times its uncut calls
    done
    for pid in "${pids[@]}"; do wait "$pid" || status=$?; done
    return $status
}

# Prints the median and the largest of one column of its input.
summarise() {
    cut -d ' ' -f "$1" | sort -n |
        awk '{ all[NR] = $1 } END { printf " %10d %8d", all[int(NR / 2) + 1], all[NR] }'
}

rail_cut() {
    local runs=${1:-100} results
    [[ $runs =~ ^[1-9][0-9]*$ ]] || die "'$runs' is no number of runs"
    echo "== One of two rails of 1 Gbit/s is cut in an allreduce of $bytes bytes; all bits checked"
    printf '%-11s %19s %19s\n' '' 'extra ms of the call' 'ms until it is back'
    printf '%-5s %5s %10s %8s %10s %8s\n' link cuts median worst median worst
    for link in "${links[@]}"; do
        results=$(all_pairs "$link" "$runs")
        printf '%-5s %5d' "$link" "$(wc -l <<<"$results")"
        summarise 1 <<<"$results"
        summarise 2 <<<"$results"
        echo
    done
}

# Open MPI gets TCP alone, and only the collectives that are built on its messages.
startup() {
    (($#)) || set -- 16 64 256
    for link in tcp auto; do
        for ranks; do
            echo "== $ranks ranks with COVEY_LINKS=$link and 1024 descriptors"
            (ulimit -n 1024 && COVEY_LINKS=$link exec timeout 300 \
                "$bin/covey" run -n "$ranks" --no-prefix -- "$bin/startup")
        done
    done
}

# plugin_on_rails OTHER.so BITS_PER_SECOND BYTES...
plugin_on_rails() {
    make_machines cable "$2" "$2"
    run_ranks AB 300 "$bin/plugin_rate" "$bin/../lib/libnccl-net-covey.so" "$1" "${@:3}"
}

plugin() {
    local other=${1:?give the plugin to compare with}
    echo "== Covey's plugin and $other, over loopback"
    NCCL_SOCKET_IFNAME=lo timeout 300 "$bin/covey" run -n 2 --no-prefix -- \
        "$bin/plugin_rate" "$bin/../lib/libnccl-net-covey.so" "$other"
    echo "== On two rails of 1 Gbit/s"
    apart plugin_on_rails "$other" $gigabit 524288
    echo "== On two rails that are faster than a core"
    apart plugin_on_rails "$other" $((400 * gigabit)) 4096 131072 524288
}

ip link set lo up
case ${1:-all} in
line_rate | narrow | startup | rails | rail_cut | plugin) "$@" ;;
one_set_of_rails | one_pair | plugin_on_rails) "$@" ;;
all)
    startup
    apart line_rate
    apart narrow
    rails
    ;;
*) die "'$1' is none of line_rate, narrow, startup, rails, rail_cut and plugin" ;;
esac
