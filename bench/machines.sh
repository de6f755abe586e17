# shellcheck shell=bash
# Two machines, A and B, for network.sh. Each is a network namespace that ends with the script. Rail
# r joins their eth<r>, whose addresses are 10.77.r.1 and 10.77.r.2.

declare -A holders

# on A|B COMMAND...
on() { nsenter --net="/proc/${holders[$1]}/ns/net" "${@:2}"; }

make_machine() {
    unshare --net setpriv --pdeathsig KILL sleep infinity >/dev/null &
    holders[$1]=$!
    while [ "/proc/$!/ns/net" -ef /proc/$$/ns/net ]; do sleep 0.01; done
    on "$1" ip link set lo up
}

# The two ends of a pair get different indices, or the kernel may take a second to see the carrier.
lay_cable() {
    ip link add name "eth$1" index $((100 + $1)) netns "${holders[A]}" type veth \
        peer name "eth$1" index $((200 + $1)) netns "${holders[B]}"
}

# The script's own namespace holds a bridge, on whose ports A<r> and B<r> a rail can be cut.
lay_switch() {
    local side
    ip link add name "hub$1" up type bridge mcast_snooping 0
    for side in A B; do
        ip link add name "$side$1" type veth peer name "eth$1" index $((100 + $1)) \
            netns "${holders[$side]}"
        ip link set "$side$1" master "hub$1" up
    done
}

# plug_in A|B RAIL HOST BITS_PER_SECOND
# The bucket holds a millisecond, and counts the Ethernet, IP and TCP headers of every segment. It
# takes at least the largest packet that TCP hands down, or tbf would split that and drop parts.
plug_in() {
    local burst=$(($4 / 8000 > 70000 ? $4 / 8000 : 70000))
    on "$1" ip address add "10.77.$2.$3/24" dev "eth$2"
    on "$1" ip link set "eth$2" mtu 1500 up
    on "$1" tc qdisc add dev "eth$2" root tbf rate "$4bit" burst $burst latency 10ms
}

# make_machines cable|switch BITS_PER_SECOND...
make_machines() {
    local rail=0 rate side
    make_machine A
    make_machine B
    for rate in "${@:2}"; do
        "lay_$1" $rail
        plug_in A $rail 1 "$rate"
        plug_in B $rail 2 "$rate"
        for side in A B; do
            until [[ $(on $side ip link show eth$rail) = *'state UP'* ]]; do sleep 0.01; done
        done
        rail=$((rail + 1))
    done
}

# run_ranks LETTERS SECONDS COMMAND...: a rank on the machine of each letter, for at most that long.
run_ranks() {
    local rank ranks=() pid status=0
    for ((rank = 0; rank < ${#1}; rank++)); do
        on "${1:rank:1}" env RANK=$rank WORLD_SIZE=${#1} COVEY_ADDR=10.77.0.1:29500 \
            COVEY_SECRET="bench $$" timeout "${@:2}" &
        ranks+=($!)
    done
    for pid in "${ranks[@]}"; do wait "$pid" || status=$?; done
    return $status
}
