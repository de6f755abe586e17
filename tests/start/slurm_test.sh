#!/bin/bash
# Jobs under a Slurm of one node, which each test starts for itself.
# shellcheck source=common.sh
. "$SOURCE/tests/start/common.sh"

node_is_idle() { [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; }

start_slurm() {
    needs slurmctld slurmd srun
    [ "$(awk '{ print $3; exit }' /proc/self/uid_map)" != 1 ] || skip 'slurmd needs the real root'
    name_hosts
    mkdir state spool
    export SLURM_CONF=$PWD/slurm.conf
    cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
TmpFS=$PWD
NodeName=node1 CPUs=8
PartitionName=all Nodes=ALL Default=YES
END
    echo CgroupPlugin=cgroup/v1 >cgroup.conf
    slurmctld -D >slurmctld.log 2>&1 &
    slurmd -D >slurmd.log 2>&1 &
    disown -a
    eventually node_is_idle
}

test_srun_starts_a_job_through_pmix() {
    start_slurm
    exits 0 srun --mpi=pmix -n 4 start_member join fork pair
    counts 4 3
    has err 'started by srun; the ranks meet through PMIx'
    lacks err '^(srun|slurmstepd): error'
    exits 0 env COVEY_LINKS=tcp srun --mpi=pmix -n 3 start_member
    counts 3
    has err 'link tcp'
    exits 0 srun --mpi=pmix -n 3 covey run -n 2 start_member
    counts 2 3
}

test_srun_without_pmix_needs_an_address() {
    start_slurm
    for mpi in none pmi2; do
        exits 1 srun --mpi=$mpi -n 3 start_member
        has err 'started 3 ranks without PMIx.*srun --mpi=pmix.*export COVEY_ADDR='
        exits 0 env COVEY_ADDR=node1:29400 COVEY_SECRET=s srun --mpi=$mpi -n 3 start_member
        counts 3
    done
}

test_torchrun_wins_inside_srun() {
    needs torchrun
    start_slurm
    exits 0 srun --mpi=pmix -n 2 torchrun --no-python --standalone --nproc-per-node 3 start_member
    counts 3 2
}

test_a_batch_script_is_not_a_step() {
    start_slurm
    exits 0 sbatch -n 4 -o alone --wrap 'start_member; srun --mpi=pmix -n 2 start_member >step; touch ended'
    eventually test -e ended
    mv alone out
    counts 1
    mv step out
    counts 2
}

run_isolated "$1"
