#!/bin/bash
# What covey_comm_from_env makes of launchers' variables, and of torchrun's store as mock_torch
# plays it.
# shellcheck source=common.sh
. "$SOURCE/tests/start/common.sh"

step=(SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=3 SLURM_STEP_NUM_TASKS=3)
meeting=(COVEY_ADDR=localhost:29400 COVEY_SECRET=sesame)

# each N RANK_VARIABLE [NAME=VALUE]... COMMAND...: a launcher in miniature.
each() {
    local size=$1 variable=$2 ranks=() rank status=0
    shift 2
    for rank in $(seq 0 $((size - 1))); do
        env "$variable=$rank" "$@" &
        ranks+=($!)
    done
    for rank in "${ranks[@]}"; do wait "$rank" || status=$?; done
    return "$status"
}

test_a_batch_script_is_one_rank() {
    exits 0 env SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4 start_member
    counts 1
    exits 0 env "${step[@]}" SLURM_PROCID=0 SLURM_STEP_ID=4294967290 start_member
    counts 1
}

test_ranks_without_pmix_need_an_address() {
    exits 1 env "${step[@]}" SLURM_PROCID=1 start_member
    has err 'ERR_ARGUMENT: srun started 3 ranks .*--mpi=pmix.*export COVEY_ADDR=.* COVEY_SECRET='
    exits 1 env PMI_RANK=0 PMI_SIZE=2 start_member
    has err 'started 2 ranks .*export COVEY_ADDR='
    exits 1 env PMI_RANK=0 start_member
    has err 'PMI_RANK is set but PMI_SIZE is not'
    # The variables of an outer step's PMIx are not this step's.
    exits 1 env "${step[@]}" SLURM_PROCID=1 PMIX_NAMESPACE=slurm.pmix.7.10 PMIX_RANK=0 start_member
    has err 'without PMIx'

    exits 0 each 3 SLURM_PROCID "${step[@]}" "${meeting[@]}" start_member join pair
    counts 3 3
    exits 0 each 2 PMI_RANK PMI_SIZE=2 "${meeting[@]}" start_member
    counts 2
    exits 0 each 2 RANK WORLD_SIZE=2 MASTER_ADDR=::1 "MASTER_PORT= '29500'" COVEY_SECRET=s start_member
    counts 2
    has err 'meet at \[::1\]:29500'
}

test_an_address_needs_a_secret() {
    local line='export COVEY_SECRET=\$\(openssl rand -hex 16\)'
    exits 1 env RANK=1 WORLD_SIZE=2 COVEY_ADDR=10.77.0.1:29400 start_member
    has err "ERR_ARGUMENT: .*$line"
    exits 1 env RANK=0 WORLD_SIZE=2 MASTER_ADDR=10.77.0.1 MASTER_PORT=29500 COVEY_SECRET='""' start_member
    has err "MASTER_ADDR.*$line"
    exits 1 env "${step[@]}" SLURM_PROCID=1 COVEY_ADDR=10.77.0.1:29400 start_member
    has err "$line"
    exits 1 env RANK=0 WORLD_SIZE=2 MASTER_ADDR=10.77.0.1 COVEY_SECRET=s start_member
    has err 'MASTER_PORT is not'
}

test_the_innermost_launcher_wins() {
    exits 0 env "${step[@]}" SLURM_PROCID=2 covey run -n 2 start_member
    counts 2
    exits 0 env RANK=1 WORLD_SIZE=5 MASTER_ADDR=localhost MASTER_PORT=1 TORCHELASTIC_RUN_ID=x \
        TORCHELASTIC_USE_AGENT_STORE=True covey run -n 2 start_member
    counts 2

    export -f each
    exits 0 env RANK=0 WORLD_SIZE=1 COVEY_SECRET=s bash -c \
        'each 2 PMI_RANK PMI_SIZE=2 COVEY_ADDR=localhost:29400 sh -c "start_member; exit"; exit'
    counts 2
    # The address of an outer job is not the inner one's.
    exits 1 covey run -n 1 bash -c 'each 2 PMI_RANK PMI_SIZE=2 start_member; exit'
    has err 'without PMIx'

    exits 0 env "${step[@]}" SLURM_PROCID=2 RANK=0 WORLD_SIZE=1 start_member
    counts 1
    has err 'a job of its own, though srun started 3'
}

test_pmix_declarations_match_its_header() {
    pkg-config --exists pmix || skip 'libpmix-dev is not installed'
    # shellcheck disable=SC2046 # a list of flags
    "$CC" -D_GNU_SOURCE -I"$SOURCE/include" -I"$SOURCE/src" $(pkg-config --cflags pmix) \
        "$SOURCE/tests/start/pmix_abi.c" -o abi
    exits 0 ./abi
}

# agent [FAULT]: starts the mock, and leaves a rank's variables in `torchrun`.
agent() {
    rm -f port
    mock_torch "$@" >port 2>requests &
    eventually test -s port
    torchrun=(WORLD_SIZE=3 LOCAL_WORLD_SIZE=3 MASTER_ADDR=localhost "MASTER_PORT=$(cat port)"
        TORCHELASTIC_USE_AGENT_STORE=True TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0)
}

test_torch_store_serves_again_and_again() {
    for manner in plain dribbling; do
        agent "$manner"
        exits 0 each 3 RANK "${torchrun[@]}" start_member join pair
        counts 3 3
        has err 'started by torchrun'
        exits 0 each 3 RANK "${torchrun[@]}" LOCAL_WORLD_SIZE=1 MASTER_ADDR=10.77.0.1 start_member
        counts 3
    done
}

has_offered() { [ "$(grep -c '^query 1$' requests)" -ge 2 ]; }

test_torch_job_on_one_node_stays_off_the_network() {
    for here in 3 1; do
        agent
        env "${torchrun[@]}" LOCAL_WORLD_SIZE=$here RANK=0 start_member 2>err &
        eventually has_offered
        ss -Hltnp >listeners
        if [ $here = 3 ]; then lacks listeners start_member; else has listeners start_member; fi
    done
}

test_torch_restart_skips_what_the_last_attempt_left() {
    agent
    exits 1 env "${torchrun[@]}" RANK=0 COVEY_SLICE=thin start_member
    exits 1 env "${torchrun[@]}" RANK=1 start_member
    has err 'ERR_ARGUMENT: rank 0 failed: .*COVEY_SLICE'
    exits 1 env "${torchrun[@]}" RANK=2 TORCHELASTIC_RESTART_COUNT=1 COVEY_TIMEOUT=300ms start_member
    has err 'ERR_TIMEOUT: .*rank 0 has not arrived'
    has requests '^cancel'
    exits 0 each 3 RANK "${torchrun[@]}" TORCHELASTIC_RESTART_COUNT=1 start_member
    counts 3
}

# fails FAULT PATTERN
fails() {
    agent "$1"
    exits 1 env "${torchrun[@]}" RANK=1 COVEY_TIMEOUT=500ms start_member
    has err "$2"
    has err "torchrun's store at localhost:$(cat port)"
}

test_torch_store_faults_are_named() {
    fails http "ERR_MISMATCH: .*not a TCPStore's.*export COVEY_ADDR="
    fails tls 'ERR_UNSUPPORTED: .*TLS.*export COVEY_ADDR='
    fails silent 'ERR_TIMEOUT: .*did not answer'
    fails hangup 'ERR_PEER_LOST: .*.get. of .*hung up'
    fails huge 'ERR_MISMATCH: .*the limit is 4096'
    exits 1 env "${torchrun[@]}" RANK=1 MASTER_PORT=9 COVEY_TIMEOUT=300ms start_member
    has err 'ERR_TIMEOUT: .*tried 127.0.0.1:9 \(Connection refused\)'
}

run_isolated "$1"
