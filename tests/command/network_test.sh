#!/bin/bash
# Jobs that `covey run` starts, and the network.
# shellcheck disable=SC2016 # inner shells and awk expand what is in single quotes
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"
PATH=$PATH:/usr/sbin:/sbin

# Runs a command in a network namespace of its own, whose eth0 looks as if it led somewhere.
on_a_machine() {
    local user=()
    unshare --net true 2>/dev/null || user=(--map-root-user)
    unshare "${user[@]}" --net sh -ec '
        ip link set lo up
        ip link add name eth0 index 100 type veth peer name far
        ip address add 10.77.0.1/24 dev eth0
        ip link set far up
        ip link set eth0 up
        until ip link show eth0 | grep -q "state UP"; do sleep 0.01; done
        exec "$@"' - "$@"
}

need_a_machine() { on_a_machine true || skip 'network namespaces are not allowed here'; }

# `out` has what the ranks listened on at any time, and `sockets` what any process did at the end.
run_listeners() {
    need_a_machine
    exits 0 on_a_machine env "$@" covey run -n 4 --no-prefix listener 'ss -Hlntu >sockets'
}

test_a_job_listens_on_no_port() {
    run_listeners
    same "$(sort -u out)" 'listens on unix'
    same "$(cat sockets)" ''
}

test_a_job_over_tcp_listens_on_loopback_only() {
    local loopback='127\.0\.0\.1|::1'
    run_listeners COVEY_LINKS=tcp
    has out "^listens on ($loopback)$"
    same "$(grep -vE "^listens on (unix|$loopback)$" out)" ''
    has sockets '^tcp'
    same "$(awk '{ print $5 }' sockets | grep -vE "^\[?($loopback)\]?:")" ''
}

test_hundreds_of_ranks_over_tcp_with_few_descriptors() {
    local ranks=${MANY_RANKS:-256}
    ulimit -n 1024
    exits 0 env COVEY_LINKS=tcp COVEY_DEBUG=info \
        covey run -n "$ranks" --no-prefix covey bench allreduce -b 8 -e 128k -f 128 -i 1 -w 0
    same "$(grep -c "link tcp.* $ranks hosts" err)" "$ranks"
    same "$(grep -v '^#' out | awk '$9 == 0 && $13 == 0' | wc -l)" 3
    has out 'Out of bounds values : 0 OK'
}

run_test "$1"
