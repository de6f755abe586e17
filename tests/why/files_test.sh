#!/bin/bash
# Folders of dumps as people really have them. A forged rank's pid is 100 * ranks + its rank.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

first_line_has() {
    head -n 1 out >first
    has first "$1"
}

test_like_ranks_are_folded() {
    forge dumps 200 20 absent 77
    exits 1 covey why dumps
    first_line_has '^rank 77 \(pid 20077 on node9\) is absent.*; ranks 0-76, 78-199 have waited 59\.9 s'
    has out '^  ranks 0-76, 78-199: failed in allreduce #20 \(1024 x float32, sum\), ring over shm\+ofi'
    has out '^  rank 77: last made allreduce #19 '
    exits 1 covey why --json dumps
    first_line_has '"cause": "absent", "comm": "world", "ranks": \[77\],$'
    has out '"ranges": \[\[0, 76\], \[78, 199\]\]'
}

test_dumps_may_be_missing() {
    forge dumps 20 20 mismatch 7
    rm dumps/{3,10,11,12}-of-20.dump
    exits 1 covey why dumps
    first_line_has '^rank 7 .* differs in the count .* ranks 0-2, 4-6, 8-9, 13-19 made'
    has out '^  no dump from ranks 3, 10-12$'
    forge silent 20 20 absent 7
    rm silent/7-of-20.dump
    exits 1 covey why silent
    first_line_has '^rank 7 is the suspect: nothing is known of it'
    forge fine 20 20 none 0
    rm fine/7-of-20.dump
    exits 0 covey why fine
    first_line_has '^the job is healthy as far as 19 of its 20 ranks tell'
}

test_a_frozen_rank_that_was_killed_afterwards_is_still_frozen() {
    forge dumps 20 20 frozen 7
    exits 1 covey why dumps
    first_line_has '^rank 7 .*is frozen or cut off.*; then comm "world" was revoked'
}

test_dumps_may_be_cut_short_anywhere() {
    forge dumps 4 20 absent 2
    cp dumps/1-of-4.dump whole
    for bytes in 0 5 16 100 200 700 1500 1900 2100 3000 $(($(wc -c <whole) - 1)); do
        head -c "$bytes" whole >dumps/1-of-4.dump
        exits 1 covey why dumps
        first_line_has '^rank 2 .* is absent'
        has out '1-of-4.dump is (cut short|left out)|no dump from rank 1'
    done
}

test_other_files_and_jobs_may_lie_between() {
    forge dumps/monday/node0 4 20 mismatch 1
    forge dumps 6 20 absent 5
    cp dumps/0-of-6.dump 'dumps/copy of 0'
    echo notes >dumps/README
    echo 'no dump' >dumps/$'fake\e[2J.dump'
    mkfifo dumps/pipe.dump
    ln -s . dumps/loop
    ln -s nowhere dumps/dangling.dump
    exits 1 covey why dumps/
    first_line_has '^rank 5 .* is absent'
    has out '^  --pid 400 \(forged, 4 ranks, at .*\): rank 1 .* differs'
    has out 'fake\\u001b\[2J.dump is left out: it is no dump'
    has out '1 other file is no dump'
    exits 1 covey why dumps --pid 402
    first_line_has '^rank 1 .* differs in the count'
    exits 1 covey why dumps/*-of-6.dump
    first_line_has '^rank 5 .* is absent'
}

test_what_cannot_be_judged_is_refused() {
    mkdir empty
    exits 2 covey why empty
    has err 'empty has no dump that can be read; .* COVEY_DUMP_DIR'
    exits 2 covey why nowhere
    has err 'cannot read nowhere: No such file'
    exits 2 covey why --pid $$
    has err "neither pid $$ nor a child of it"
    forge dumps 1 2 none 0
    cp -r dumps large
    printf '\2' | dd of=dumps/0-of-1.dump bs=1 seek=8 conv=notrunc status=none
    exits 2 covey why dumps
    has err 'it has the format 2, and this Covey reads up to 1'
    truncate -s 257M large/0-of-1.dump
    exits 2 covey trace large
    has err 'more than the 256 MiB that a dump can have'
}

test_a_straggler_is_found_whatever_the_clocks_say() {
    forge dumps 64 40 late 41
    exits 1 covey why dumps
    first_line_has '^rank 41 .* is steadily late: it came (2\.9|3) ms after the others to 40 '
}

# The machines' clocks differ by up to 10 s, and each call takes 40 us.
test_a_trace_has_aligned_clocks() {
    forge dumps 64 40 none 0
    exits 0 covey trace dumps
    has out '^covey-trace.json has 5120 calls of 64 ranks'
    grep '"sequence":40,' covey-trace.json | sed 's/.*"ts":\([0-9]*\).*/\1/' | sort -n >starts
    same "$(wc -l <starts)" 64
    [ $(($(tail -n 1 starts) - $(head -n 1 starts))) -lt 40 ] || fail "the starts are $(xargs <starts)"
    exits 1 covey trace dumps -o /dev/full
    has err 'cannot write /dev/full: No space'
}

run_test "$1"
