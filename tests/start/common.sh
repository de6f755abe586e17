# shellcheck shell=bash
# What the launchers' tests share. Each runs in a network namespace of its own, since launchers
# listen on all interfaces.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

unset "${!SLURM_@}" "${!PMIX_@}" "${!PMI_@}" "${!OMPI_@}" "${!TORCHELASTIC_@}" "${!MASTER_@}" \
    LOCAL_RANK LOCAL_WORLD_SIZE
export PATH=$PATH:/usr/sbin:/sbin COVEY_TIMEOUT=60s COVEY_DEBUG=info
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

needs() {
    for program; do command -v "$program" >/dev/null || skip "$program is not installed"; done
}

# counts N [TIMES]: the ranks of one job of N have each reported so, and nobody anything else.
counts() {
    same "$(grep -aoE 'rank [0-9]+ of [0-9]+$' out | sort)" \
        "$(for _ in $(seq "${2:-1}"); do seq -f "rank %g of $1" 0 $(($1 - 1)); done | sort)"
}

# The processes of a test end with its PID namespace, whatever becomes of it.
run_isolated() {
    if [ -z "${ISOLATED:-}" ]; then
        local unshare=(unshare --net --mount --uts --pid --kill-child --mount-proc)
        "${unshare[@]}" true 2>/dev/null || unshare+=(--map-root-user)
        "${unshare[@]}" true 2>/dev/null || skip 'namespaces are not allowed here'
        needs ip
        ISOLATED=1 exec "${unshare[@]}" bash "$0" "$1"
    fi
    ip link set lo up
    # Resolvers and launchers take a machine with nothing but loopback for one with no network.
    ip link add eth0 type bridge
    ip address add 10.77.0.1/24 dev eth0
    ip link set eth0 up
    hostname node1
    chosen=$1
    run_test with_own_tmpdir
}

# Launchers name their files after process ids, which are the same in every test.
test_with_own_tmpdir() {
    export TMPDIR=$PWD
    "test_$chosen"
}

name_hosts() {
    printf '127.0.0.1 localhost\n10.77.0.1 node1\n10.77.0.2 node2\n' >hosts
    mount --bind hosts /etc/hosts
}

# Makes a second machine, and the program ./on-node2, which runs its arguments there.
add_node() {
    unshare --net --uts sh -c 'hostname node2; touch node2-is-up; exec sleep 600' &
    eventually test -e node2-is-up
    printf '#!/bin/sh\nexec nsenter --target %d --net --uts "$@"\n' $! >on-node2
    chmod +x on-node2
    ip link add name port2 master eth0 up type veth peer name eth0 netns $!
    printf 'link set lo up\naddress add 10.77.0.2/24 dev eth0\nlink set eth0 up\n' |
        ./on-node2 ip -batch -
}
