#!/usr/bin/env bash
# Runs the network benchmarks of docs/performance.md, in network namespaces that have no name and
# no way out. Let nothing else run meanwhile. Covey's variables are passed on.
#
#     bench/network.sh build/bin                            all three
#     bench/network.sh build/bin line_rate 1+1 3+1 ABAB     layouts; BYTES=... picks the size
#     bench/network.sh build/bin versus_mpi 2 4             ranks; SIZES="8 1024" picks the sizes
#     bench/network.sh build/bin startup 16 64 256          ranks
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [ "${1:-}" != --inside ]; then
    user=()
    unshare --net true 2>/dev/null || user=(--map-root-user)
    exec unshare "${user[@]}" --net "$0" --inside "$@"
fi
bin=${2:?give the folder of the programs}
shift 2

rate=1000000000
near=10.77.0.1
far=10.77.0.2

die() {
    echo "$*" >&2
    exit 2
}

# on A|B COMMAND...
on() {
    if [ "$1" = A ]; then "${@:2}"; else nsenter --net="/proc/$holder/ns/net" "${@:2}"; fi
}

# The bucket holds a millisecond, and counts the Ethernet, IP and TCP headers of every segment.
plug_in() {
    on "$1" ip address add "$2/24" dev eth0
    on "$1" ip link set eth0 mtu 1500 up
    on "$1" tc qdisc add dev eth0 root tbf rate "${rate}bit" burst 125000 latency 10ms
}

# This namespace is machine A. B lasts as long as its holder, who ends with this script.
make_machines() {
    coproc unshare --net sh -c 'echo; exec cat'
    holder=$COPROC_PID
    read -r -u "${COPROC[0]}"
    on B ip link set lo up
    ip link add name eth0 index 100 type veth peer name eth0 netns "$holder"
    plug_in A $near
    plug_in B $far
    for side in A B; do
        until [[ $(on $side ip link show eth0) = *'state UP'* ]]; do sleep 0.01; done
    done
}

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

run_layout() {
    local letters ranks=()
    letters=$(letters_of "$1")
    local before_far=${letters%%B*}
    for ((rank = 0; rank < ${#letters}; rank++)); do
        on "${letters:rank:1}" env RANK=$rank WORLD_SIZE=${#letters} COVEY_ADDR=$near:29500 \
            COVEY_SECRET="bench $$" timeout 100 \
            "$bin/line_rate" "$1" $rate "$2" $near ${#before_far} &
        ranks+=($!)
    done
    for pid in "${ranks[@]}"; do wait "$pid"; done
}

line_rate() {
    local bytes=${BYTES:-33554432}
    (($#)) || set -- 1+1 2+2 3+1
    make_machines
    echo "== An allreduce of $bytes bytes across 1 Gbit/s"
    printf '%-8s %8s %10s %-14s %10s %14s\n' ranks ms 'line rate' '(range)' 'bare TCP' crossed/bytes
    for layout; do run_layout "$layout" "$bytes"; done
}

# Open MPI gets TCP alone, and only the collectives that are built on its messages.
versus_mpi() {
    local cores placing sizes
    cores=$(nproc)
    read -r -a sizes <<<"${SIZES:-}"
    (($#)) || set -- "$cores"
    for ranks; do
        placing=(--use-hwthread-cpus --bind-to hwthread)
        if ((ranks > cores)); then
            placing=(--oversubscribe --bind-to none --mca mpi_yield_when_idle 1)
        fi
        echo "== $ranks ranks on $cores cores, over loopback TCP"
        COVEY_LINKS=tcp timeout 600 mpirun --allow-run-as-root --mca pml ob1 --mca btl tcp,self \
            --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo --mca coll tuned,basic,libnbc,self \
            "${placing[@]}" -n "$ranks" "$bin/versus_mpi" --through lo "${sizes[@]}"
    done
}

startup() {
    (($#)) || set -- 16 64 256
    for links in tcp auto; do
        for ranks; do
            echo "== $ranks ranks with COVEY_LINKS=$links and 1024 descriptors"
            (ulimit -n 1024 && COVEY_LINKS=$links exec timeout 300 \
                "$bin/covey" run -n "$ranks" --no-prefix -- "$bin/startup")
        done
    done
}

ip link set lo up
case ${1:-all} in
line_rate) line_rate "${@:2}" ;;
versus_mpi) versus_mpi "${@:2}" ;;
startup) startup "${@:2}" ;;
all)
    versus_mpi
    startup
    line_rate
    ;;
*) die "'$1' is none of line_rate, versus_mpi and startup" ;;
esac
