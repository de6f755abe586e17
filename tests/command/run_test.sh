#!/bin/bash
# `covey run`. Ranks that would wait for ever sleep for a minute, so none outlasts a failed test.
# shellcheck disable=SC2016 # the ranks expand what is in single quotes
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

# A rank with a child, and a grandchild that has left its session and lost its parent.
family='sleep 60 & echo $! >>pids; (setsid sleep 60 & echo $! >>pids); echo $$ >>pids'

has_lines() { [ -e "$1" ] && [ "$(wc -l <"$1")" = "$2" ]; }
is_in_state() { grep -qs "^State:.$2" "/proc/$1/status"; }

all_gone() {
    local pid
    while read -r pid; do
        if is_in_state "$pid" '[^Z]'; then return 1; fi
    done <pids
}

test_environment() {
    exits 0 covey run -n 2 -- sh -c 'echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE'
    same "$(sort out)" $'[0] 0 0 2 2\n[1] 1 1 2 2'
    exits 0 covey run -n 2 --no-prefix sh -c 'echo $COVEY_ADDR $COVEY_SECRET'
    has out '^127\.0\.0\.1:[0-9]+ [0-9a-f]{64}$'
    same "$(sort -u out | wc -l)" 1
}

test_jobs_share_no_port_or_secret() {
    local show='echo $COVEY_ADDR; echo $COVEY_SECRET'
    exits 0 covey run -n 1 --no-prefix sh -c "$show; covey run -n 1 --no-prefix sh -c '$show'"
    same "$(sort -u out | wc -l)" 4
}

test_arguments_are_the_programs() {
    exits 0 covey run -n 1 printf '<%s>' -n 3 --help '' 'a b'
    same "$(cat out)" '[0] <-n><3><--help><><a b>'
}

test_lines_stay_whole() {
    exits 0 covey run -n 4 sh -c 'printf "a$RANK"; echo "e$RANK" >&2; sleep 0.4; seq 20000; printf z'
    for rank in 0 1 2 3; do
        sed -n "s/^\[$rank\] //p" out | cmp - <(printf 'a%s' $rank && seq 20000 && echo z)
    done
    same "$(sort err | tr -d '\n')" '[0] e0[1] e1[2] e2[3] e3'
}

test_any_bytes_and_long_lines() {
    exits 0 covey run -n 1 printf 'a\0\377%%s\r\n\n'
    printf '[0] a\0\377%%s\r\n[0] \n' | cmp - out
    exits 0 covey run -n 2 sh -c 'head -c 5000000 /dev/zero | tr "\0" $RANK'
    same "$(wc -c <out)" 10000010
    same "$(tr -s 01 <out | sort)" $'[0] 0\n[1] 1'
    exits 0 covey run -n 1 --no-prefix printf 'a\0b'
    printf 'a\0b' | cmp - out
}

test_input_goes_to_rank_zero() {
    exits 0 covey run -n 3 sh -c '[ $RANK != 0 ] || sleep 0.2; cat' <<<hello
    same "$(cat out)" '[0] hello'
    exits 0 sh -c 'covey run -n 2 sh -c "cat; echo x" <&- >&-'
}

test_first_failure_ends_the_job() {
    exits 7 covey run -n 3 --grace 3s --kill-after 1s sh -c "$family"'
        case $RANK in
        0) sleep 60 ;;
        1) until [ "$(wc -l <pids)" = 9 ]; do sleep 0.05; done; echo $$ >first; exit 7 ;;
        2) until [ -s first ] && ! kill -0 $(cat first) 2>/dev/null; do sleep 0.05; done
           echo last words; exit 9 ;;
        esac'
    has err 'rank 1 \(pid [0-9]+\) exited with status 7'
    has err 'ending the 1 other rank'
    has out '^\[2\] last words$'
    eventually all_gone
}

test_killed_rank() {
    exits 137 covey run -n 2 --grace 0 sh -c '[ $RANK = 0 ] || kill -KILL $$; sleep 60'
    has err 'rank 1 \(pid [0-9]+\) was killed by signal 9'
}

test_signals_arrive_once() {
    for name in INT TERM HUP; do
        : >pids && : >seen
        env --default-signal covey run -n 2 --kill-after 1s sh -c \
            "trap 'echo $name >>seen' $name; echo \$\$ >>pids"'
             i=0; while [ $((i += 1)) -le 600 ]; do sleep 0.1 & wait; done' >out 2>err &
        eventually has_lines pids 2
        kill -s $name $! $!
        ends $! $((128 + $(kill -l $name)))
        same "$(cat seen)" "$name"$'\n'"$name"
        has err 'killing 2 ranks that did not stop'
        all_gone
    done
}

test_second_interrupt_kills() {
    covey run -n 1 --kill-after never sh -c 'trap "" INT; echo $$ >pids; sleep 60; : >slept' &
    eventually has_lines pids 1
    kill -INT $! && sleep 1 && kill -INT $!
    ends $! 130
    [ ! -e slept ]
}

test_suspend_and_resume() {
    covey run -n 1 sh -c 'echo $$ >pids; exec sleep 60' &
    eventually has_lines pids 1
    kill -TSTP $!
    eventually is_in_state "$(cat pids)" T
    eventually is_in_state $! T
    kill -CONT $!
    eventually is_in_state "$(cat pids)" S
}

test_no_orphan_after_success() {
    exits 0 covey run -n 2 sh -c "$family"
    has_lines pids 6
    all_gone
}

test_no_orphan_after_sigkill() {
    covey run -n 2 sh -c "$family; wait" &
    eventually has_lines pids 6
    kill -KILL $!
    eventually all_gone
}

test_no_orphan_without_the_supervisor() {
    covey run -n 2 sh -c "echo \$PPID >supervisor; $family; wait" 2>err &
    eventually has_lines pids 6
    kill -KILL "$(cat supervisor)"
    ends $! 137
    all_gone
}

test_closed_output_ends_the_job() {
    exits 141 bash -o pipefail -c "covey run -n 1 --kill-after 1s sh -c '$family; yes' | head -n 1"
    same "$(cat out err)" '[0] y'
    all_gone
    exits 141 sh -c 'covey run -n 1 echo lost >/dev/full'
    has err 'cannot write the output: No space left'
}

test_stalled_reader_holds_up_no_signal() {
    mkfifo stalled
    exec 3<>stalled
    covey run -n 2 sh -c 'seq 12000; echo $$ >>pids; exec yes' >stalled &
    eventually has_lines pids 2
    kill -TERM $!
    ends $! 143
    all_gone
}

test_missing_program_is_one_error() {
    exits 127 covey run -n 8 no-such-program
    same "$(cat err)" 'covey run: cannot run "no-such-program": there is no such program on the PATH'
    : >plain
    exits 126 covey run -n 8 ./plain
    has_lines err 1
}

test_bad_command_lines() {
    exits 2 covey run true
    has err 'how many ranks'
    exits 2 covey run -n 2
    has err 'name the program'
    exits 2 covey run -n
    has err '-n needs a value'
    exits 2 covey run -n 1025 true
    has err 'from 1 to 1024'
    exits 2 covey run -n 2 --grace 5 true
    has err '--grace is "5": add a unit'
    exits 2 covey run --rank-count 2 true
    has err 'no option --rank-count'
}

test_binding() {
    local show='grep Cpus_allowed_list /proc/self/status'
    exits 0 covey run -n 2 --no-prefix sh -c "$show"
    same "$(sort -u out)" "$(sh -c "$show")"
    grep -q '[-,]' out || skip 'there is only one processor'
    exits 0 covey run -n 2 --bind --no-prefix sh -c "$show"
    same "$(sort -u out | wc -l)" 2
}

test_most_ranks_with_few_descriptors() {
    ulimit -n 1024
    exits 0 covey run -n 1024 printenv RANK
    same "$(sort -k2n out)" "$(seq 0 1023 | sed 's/.*/[&] &/')"
}

test_nccl_is_preloaded_before_the_users_libraries() {
    local library show='echo "$LD_PRELOAD|$VLLM_NCCL_SO_PATH"'
    library=$(pwd -P)/tree/lib/covey/libnccl.so.2
    copy_command tree
    ln -s tree/bin/covey link
    LD_PRELOAD='' VLLM_NCCL_SO_PATH=other exits 0 ./link run -n 2 --nccl sh -c "$show"
    same "$(sort out)" "[0] $library|$library"$'\n'"[1] $library|$library"
    same "$(cat err)" "covey run: NCCL's calls go to Covey, through $library"
    ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD='libm.so.6 libc.so.6' \
        exits 0 ./link run -n 1 --nccl sh -c "$show"
    same "$(cat out)" "[0] $library:libm.so.6 libc.so.6|$library"
    exits 0 ./link run -n 1 sh -c "$show"
    lacks out libnccl
}

test_nccl_under_any_path() {
    local tree
    for tree in 'a b' a:b '$LIB' '[a]*\b'; do
        copy_command "$tree"
        exits 0 "./$tree/bin/covey" run -n 1 --nccl cat /proc/self/maps <&-
        grep -qF "/$tree/lib/covey/libnccl.so.2" out || fail "nothing was loaded from $tree"
    done
}

test_nccl_is_missing() {
    mkdir bin
    cp "$BUILT/bin/covey" bin
    exits 1 bin/covey run -n 2 --nccl touch started
    has err '^covey run: --nccl needs covey/libnccl.so.2, which is not in \.\./lib '
    [ ! -e started ] || fail 'a rank started'
}

run_test "$1"
