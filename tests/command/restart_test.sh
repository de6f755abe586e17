#!/bin/bash
# `covey run --restart`. Ranks that would wait for ever sleep for a minute, so none outlasts a failed
# test.
# shellcheck disable=SC2016 # the ranks expand what is in single quotes
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

# What the ranks' scripts begin with. `role` is old0, old1, ... for the first processes, which have
# joined by then, and new0, new1, ... for replacements. `taken_in` joins a communicator of one, which
# the launcher cannot tell from the job's. `said` waits for a line of the launcher's.
cast='
    taken_in() { COVEY_NEWCOMER=0 RANK=0 WORLD_SIZE=1 joiner; }
    said() { for _ in $(seq 1200); do grep -q "$1" err && return; sleep 0.05; done; exit 99; }
    if [ "$COVEY_NEWCOMER" ]; then role=new$RANK; else role=old$RANK; joiner; fi
    echo $$ >>pids'

all_gone() {
    local pid
    while read -r pid; do
        if grep -qs '^State:.[^Z]' "/proc/$pid/status"; then return 1; fi
    done <pids
}

test_replacement_takes_the_place() {
    for victim in 0 1; do
        COVEY_NEWCOMER=1 exits 0 covey run -n 2 --restart --bind sh -c "$cast"'
            echo "$role $LOCAL_RANK $WORLD_SIZE $COVEY_ADDR $(grep Cpus_allowed: /proc/self/status)"
            case $role in
            old'$victim') kill -KILL $$ ;;
            new*) taken_in; printf "$COVEY_NEWCOMER" >&2 ;;
            *) said "has joined" ;;
            esac'
        has out "^\[$victim\] new$victim $victim 2 127"
        same "$(sed -n "s/new$victim/old$victim/p" out)" "$(grep "old$victim" out)"
        has err "^\[$victim\] 1$"
        has err "rank $victim \(pid [0-9]+\) was killed by signal 9"
        has err "started a new rank $victim \(pid [0-9]+\), restart 1 of at most 10"
        has err 'the job finished after 1 restart$'
        lacks err ending
    done
}

test_first_processes_are_no_newcomers() {
    COVEY_NEWCOMER=1 COVEY_TICKET=outer exits 0 covey run -n 1 env
    has out RANK=0
    lacks out 'COVEY_(NEWCOMER|TICKET)'
}

test_success_is_not_replaced() {
    exits 0 covey run -n 2 --restart sh -c "$cast"'; [ $RANK = 0 ] || sleep 0.3; echo $role'
    same "$(sort out err)" $'[0] old0\n[1] old1'
}

test_waiting_replacement_is_no_failure() {
    exits 0 covey run -n 3 --restart --no-prefix sh -c "$cast"'
        case $role in
        old1) exit 3 ;;
        new1) echo waiting >&2; sleep 60 ;;
        *) said waiting ;;
        esac'
    has err 'ending 1 replacement that the job did not take in'
    all_gone
}

test_joined_replacement_outlives_the_first_processes() {
    exits 0 covey run -n 2 --restart --grace 0 sh -c "$cast"'
        case $role in
        old0) exit 3 ;;
        old1) said "rank 0 has joined"; exit 4 ;;
        new0) taken_in; said "rank 1 has joined" ;;
        new1) taken_in; sleep 1; echo checkpoint ;;
        esac'
    same "$(cat out)" '[1] checkpoint'
    has err 'finished after 2 restarts'
}

test_all_ranks_dead() {
    exits 3 covey run -n 2 --restart --grace never sh -c "$cast"'
        case $role in
        old0) exit 3 ;;
        old1) said "started a new"; exit 4 ;;
        new*) sleep 60 ;;
        esac'
    has err 'rank 1 is not replaced: no rank is left'
    has err 'ending 1 replacement'
    all_gone
}

test_status_is_that_of_the_failure_that_was_not_mended() {
    exits 4 covey run -n 2 --max-restarts 1 --grace 0 sh -c "$cast"'
        case $role in
        old0) exit 3 ;;
        old1) said "has joined"; exit 4 ;;
        new0) taken_in; sleep 60 ;;
        esac'
    has err 'rank 1 is not replaced: the job has had its 1 restart; --max-restarts'
}

test_failure_before_the_communicator() {
    exits 5 covey run -n 2 --restart --grace 0 sh -c '[ $RANK = 0 ] || exit 5; joiner'
    has err 'rank 1 is not replaced: no rank has returned from covey_comm_from_env'
    lacks err 'started a new'
}

test_crash_loop_ends() {
    ulimit -n 64
    exits 3 covey run -n 2 --max-restarts 50 --grace 0 sh -c "$cast"'
        [ $RANK = 0 ] || { echo $role; exit 3; }
        sleep 60'
    same "$(grep -c '^\[1\] new1$' out)" 50
    same "$(grep -c 'exited with status 3' err)" 51
    has err 'the job has had its 50 restarts'
    has err 'ending the 1 other rank'
    all_gone
}

test_dead_ranks_children_go_at_once() {
    exits 0 covey run -n 2 --restart sh -c "$cast"'
        case $role in
        old1) sleep 60 & echo $! >child; exit 3 ;;
        new1) timeout 30 sh -c "while kill -0 $(cat child); do sleep 0.05; done" && echo gone >&2
              sleep 60 ;;
        old0) said "] gone" ;;
        esac'
    has err 'finished after 1 restart$'
}

test_interrupt_replaces_nobody() {
    env --default-signal covey run -n 3 --restart sh -c "$cast"'
        [ $role != old1 ] || exit 3
        echo ready $role; exec sleep 60' >out 2>err &
    for role in old0 new1 old2; do eventually grep -qs "ready $role" out; done
    kill -INT $!
    ends $! 130
    same "$(grep -c 'started a new' err)" 1
    all_gone
}

test_closed_output_replaces_nobody() {
    for prefix in --no-prefix --bind; do
        exits 141 bash -o pipefail -c "covey run -n 2 --restart $prefix sh -c 'joiner; exec yes' | head -n 1"
        lacks err 'new rank'
    done
}

test_bad_limit() {
    exits 2 covey run -n 2 --max-restarts 0 true
    has err 'from 1 to 1000000'
    exits 2 covey run -n 2 --restart=3 true
    has err 'takes no value'
}

# trains RANKS DEATH...: the example loses those ranks, and ends with all of them replaced.
trains() {
    exits 0 covey run -n "$1" --restart elastic "${@:2}"
    same "$(grep -c 'was killed by signal 9' err)" $(($# - 1))
    same "$(grep -c 'has joined the job' err)" $(($# - 1))
    lacks err 'exited with status'
    same "$(grep -c ' step  *[0-9]*00  loss ' out)" 10
    has out "the loss fell .* the same bits on $1 ranks"
}

test_example_outlives_any_rank() {
    for victim in 0 1 2; do
        trains 3 $victim@150
        has err "elastic: step 150: .*rank $victim"
        has out 'step  200 .* on 2 ranks'
        has out 'step  300 .* on 3 ranks'
    done
}

test_example_outlives_every_rank() {
    trains 3 0@50 2@50 1@450 0@650
    has out 'step  100 .* on 1 ranks'
}

test_example_over_tcp() {
    export COVEY_LINKS=tcp
    trains 3 2@150
    trains 3 0@50 1@50 2@450
}

test_example_goes_on_if_no_replacement_comes() {
    COVEY_TIMEOUT=3s exits 137 covey run -n 3 --grace never elastic 0@150
    same "$(grep -c 'going on without replacements' err)" 2
    has out 'the loss fell .* the same bits on 2 ranks'
}

test_example_with_all_ranks_dead() {
    exits 137 covey run -n 2 --restart elastic 0@50 1@50
    has err 'no rank is left'
}

run_test "$1"
