#!/bin/bash
# Jobs under Open MPI's mpirun, whichever comes first in PATH.
# shellcheck source=common.sh
. "$SOURCE/tests/start/common.sh"

needs mpirun
[[ $(mpirun --version) = *'Open MPI'* || $(mpirun --version) = *OpenRTE* ]] || skip "mpirun is not Open MPI's"
mpirun=(timeout 100 mpirun --oversubscribe --bind-to none)

test_starts_a_job() {
    exits 0 "${mpirun[@]}" -n 4 start_member join join pair
    counts 4 4
    has err 'started by mpirun; the ranks meet through PMIx'
    has err 'link shm'
    if grep -v '^covey' err; then fail 'mpirun has complained'; fi
    exits 0 "${mpirun[@]}" -n 1 start_member
    counts 1
}

test_survives_a_fork() {
    exits 0 "${mpirun[@]}" -n 2 start_member join fork join
    counts 2 2
    has err 'ERR_STALE: .*parent process'
}

test_coexists_with_mpi() {
    needs mpicc
    OMPI_CC=$CC mpicc -DWITH_MPI -I"$SOURCE/include" "$SOURCE/tests/start/member.c" -L"$BUILT/lib" \
        -Wl,-rpath,"$BUILT/lib" -lcovey -o both
    for order in 'init join reduce join finalize' 'join init reduce finalize join' \
        'init reduce join finalize join' 'init reduce finalize join join'; do
        # shellcheck disable=SC2086 # a list of words
        exits 0 "${mpirun[@]}" -n 3 ./both $order
        counts 3 2
        same "$(grep -c 'MPI counts 3' out)" 3
    done
    # Without mpirun, MPI_Init poses as a launcher.
    exits 0 ./both init join finalize
    counts 1
    exits 0 covey run -n 2 sh -c './both init join finalize; exit'
    counts 2
}

test_passes_on_why_rank_zero_failed() {
    exits 0 "${mpirun[@]}" -n 1 sh -c '! COVEY_SLICE=thin start_member' : -n 2 sh -c '! start_member'
    same "$(grep -c 'ERR_ARGUMENT: rank 0 failed: .*COVEY_SLICE' err)" 2
}

test_names_a_rank_that_never_arrives() {
    exits 1 env COVEY_TIMEOUT=3s "${mpirun[@]}" -n 2 start_member : \
        -n 1 sh -c 'sleep 1; ss -Hltnp >listeners; exec sleep 90'
    lacks listeners start_member
    has err 'ERR_TIMEOUT: .*timed out after 3 s: .*no word from .*rank 2$'
}

test_keeps_its_deadline_if_mpirun_freezes() {
    # shellcheck disable=SC2016 # for the inner shell
    "${mpirun[@]}" -n 1 sh -c 'kill -STOP $PPID; COVEY_TIMEOUT=1s start_member 2>why; touch ended' \
        : -n 1 sleep 90 >out 2>err &
    disown
    eventually test -e ended
    has why 'ERR_TIMEOUT: .*PMIx server does not answer'
}

test_nests_with_other_launchers() {
    exits 0 "${mpirun[@]}" -n 3 covey run -n 2 start_member
    counts 2 3
    exits 0 covey run -n 1 "${mpirun[@]}" -n 3 start_member
    counts 3
    has err 'through PMIx'
    exits 0 env COVEY_ADDR=localhost:29400 COVEY_SECRET=s "${mpirun[@]}" -n 2 start_member
    counts 2
    has err 'meet at localhost:29400'
}

test_spans_two_machines() {
    name_hosts
    add_node
    printf '#!/bin/sh\nshift\nexec %s/on-node2 sh -c "$*"\n' "$PWD" >remote
    chmod +x remote
    export OMPI_MCA_plm_rsh_agent=$PWD/remote PRTE_MCA_plm_ssh_agent=$PWD/remote
    mpirun+=(--host 'node1:2,node2:2' -x COVEY_DEBUG -x COVEY_TIMEOUT)
    exits 0 "${mpirun[@]}" -n 4 "$BUILT/bin/start_member" join pair
    counts 4 3
    has err 'links shm and tcp.* 2 hosts'
    exits 1 env COVEY_TIMEOUT=5s "${mpirun[@]}" -n 3 "$BUILT/bin/start_member" : -n 1 sleep 90
    has err 'ERR_TIMEOUT: .*no word from .*rank 3$'
}

test_starts_a_job_over_tcp() {
    exits 0 env COVEY_LINKS=tcp "${mpirun[@]}" -n 3 start_member join join
    counts 3 2
    has err 'link tcp'
}

run_isolated "$1"
