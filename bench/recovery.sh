#!/usr/bin/env bash
# Runs the benchmarks of "Recovery" in docs/performance.md. Let nothing else run meanwhile.
#
#     bench/recovery.sh build/bin [killed] [frozen] [successors]
#
# LIBRARIES="covey gloo mpi ulfm" picks those that are harmed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Every library is told to use loopback. Where it can be had, an empty namespace makes sure.
if [ "${1:-}" = --inside ]; then
    ip link set lo up
    shift
elif unshare --map-root-user --net ip link set lo up 2>/dev/null; then
    exec unshare --map-root-user --net bash "$0" --inside "$@"
fi

bin=$(realpath "${1:?give the folder of the programs}")
shift
(($#)) || set -- killed frozen successors
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

covey_run=("$bin/covey" run -n 8 --no-prefix --grace never --)
mpi_run=(mpirun --allow-run-as-root --oversubscribe --bind-to none -n 8 --mca pml ob1
    --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo)
if (($(nproc) < 8)); then mpi_run+=(--mca mpi_yield_when_idle 1); fi
# What a killed Open MPI leaves behind goes with the work folder.
export TMPDIR=$work OMPI_MCA_btl_vader_backing_directory=$work OMPI_MCA_btl_sm_backing_directory=$work

heading() {
    local times='  n median    25%    75%  worst'
    echo "== $1"
    printf '%35s | %-31s | %-10s | %s\n' '' 'all have an error' errors 'all have gone on' \
        trials "$times" 'naming it' "$times"
}

# row LABEL FAULT TRIALS COMMAND...
row() {
    local line
    "$bin/harm" "$@" || { tail -n 20 trial-*/log; exit 1; }
    # Why a survivor could not go on, if one says so.
    while read -r line; do
        case $line in *recover_*': rank '*) echo "    $line" && break ;; esac
    done < <(cat trial-*/log)
    rm -rf trial-*
}

skipped() { printf '%-28s skipped: %s\n' "$@"; }

# Whether the program was built, and finds its libraries.
runs() { [[ -x $bin/$1 && $(LD_TRACE_LOADED_OBJECTS=1 "$bin/$1") != *'not found'* ]]; }

wanted() { [[ " ${LIBRARIES:-covey gloo mpi ulfm} " == *" $1 "* ]]; }

# covey_rows FAULT TRIALS
covey_rows() {
    wanted covey || return 0
    COVEY_LINKS=shm row 'Covey, shared memory' "$@" "${covey_run[@]}" "$bin/recover_covey"
    COVEY_LINKS=tcp row 'Covey, TCP' "$@" "${covey_run[@]}" "$bin/recover_covey"
}

# gloo_row FAULT TRIALS
gloo_row() {
    wanted gloo || return 0
    if runs recover_gloo; then
        row 'Gloo, TCP, timeout 1 s' "$@" "${covey_run[@]}" "$bin/recover_gloo" 1000
    else
        skipped Gloo 'it is not installed'
    fi
}

# mpi_rows FAULT TRIALS ULFM_TRIALS. A trial in which nothing happens takes 5 s, so there are few.
mpi_rows() {
    wanted mpi || wanted ulfm || return 0
    if ! runs recover_mpi || ! command -v mpirun >/dev/null; then
        skipped 'Open MPI' 'it is not installed'
        return
    fi
    local name shm=(--mca btl 'self,vader' "$bin/recover_mpi") tcp=(--mca btl 'self,tcp' "$bin/recover_mpi")
    [[ $(mpirun --version) =~ [0-9]+\.[0-9.]+ ]]
    name="Open MPI ${BASH_REMATCH[0]}"
    if wanted mpi; then
        row "$name, shared" "$1" "$2" "${mpi_run[@]}" "${shm[@]}"
        row "$name, TCP" "$1" "$2" "${mpi_run[@]}" "${tcp[@]}"
    fi
    if ! "$bin/recover_mpi" --can-shrink; then
        if [ "$1" = kill ] && wanted mpi; then
            row '  --enable-recovery, TCP' "$1" 1 "${mpi_run[@]}" --enable-recovery "${tcp[@]}"
        fi
        skipped '  ULFM' "$name has none"
    elif wanted ulfm; then
        local ulfm=(--with-ft ulfm)
        if [ "$1" = stop ]; then # its heartbeat is off by default
            ulfm+=(--mca mpi_ft_detector 1 --mca mpi_ft_detector_period 0.25
                --mca mpi_ft_detector_timeout 1)
        fi
        row "$name ULFM, shared" "$1" "$3" "${mpi_run[@]}" "${ulfm[@]}" "${shm[@]}"
        row "$name ULFM, TCP" "$1" "$3" "${mpi_run[@]}" "${ulfm[@]}" "${tcp[@]}"
    fi
}

part_killed() {
    heading "SIGKILL for one of 8 ranks on $(nproc) cores; ms, watched for 5 s"
    covey_rows kill 41
    gloo_row kill 21
    mpi_rows kill 3 9
}

part_frozen() {
    heading "SIGSTOP, with COVEY_SILENCE=1s and COVEY_TIMEOUT=10s"
    COVEY_SILENCE=1s COVEY_TIMEOUT=10s covey_rows stop 3
    gloo_row stop 3
    mpi_rows stop 1 2
}

part_successors() {
    for links in shm tcp; do
        echo "== Allreduce on a successor and on a new communicator, COVEY_LINKS=$links"
        COVEY_LINKS=$links timeout 60 "$bin/covey" run -n 8 --no-prefix -- "$bin/successors"
    done
}

for part; do
    if ! declare -F "part_$part" >/dev/null; then
        echo "there is no part \"$part\": name killed, frozen or successors" >&2
        exit 2
    fi
    "part_$part"
done
