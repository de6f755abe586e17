#!/bin/bash
# `covey tune`.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

test_writes_a_profile_that_ranks_accept() {
    exits 0 covey tune -n 3 -e 4k
    has out '^The defaults lost in [0-9]+ of 24 calls'
    has out "set COVEY_PROFILE=.*/covey.profile$"
    lacks out $'\033'
    has covey.profile '^version: 1$'
    lacks covey.profile '^latency| any,'
    exits 0 env COVEY_PROFILE=covey.profile covey bench all -n 3 -e 16k -f 8 -i 1 -w 0
    same "$(cat err)" ''
}

test_shows_a_bar_on_a_terminal() {
    command -v script >/dev/null || skip 'there is no script to make a terminal'
    exits 0 script -qec 'covey tune -n 2 -e 1k' /dev/null
    has out '\[#{40}\] 100%'
}

test_measures_the_network() {
    exits 0 env COVEY_LINKS=tcp COVEY_IFNAME=lo covey tune -n 2 -o 'my file'
    has 'my file' '^latency: [0-9.]+ us$'
    has 'my file' '^bandwidth: [0-9.]+ [MG]bit/s$'
    sed -i 's/^latency:.*/latency: 77 us/; s/^bandwidth:.*/bandwidth: 3 Gbit/' 'my file'
    exits 0 env COVEY_PROFILE='my file' covey explain allreduce --hosts 2+2
    has out 'at 77 us and 3 Gbit/s'
    exits 0 env COVEY_PROFILE='my file' COVEY_NET_LATENCY=5us covey explain allreduce --hosts 2+2
    has out 'at 5 us and 3 Gbit/s'
}

test_loses_no_file() {
    echo 'edited by hand' >covey.profile
    exits 1 covey tune -n 2 -e 1k
    has err 'covey.profile exists; give --replace'
    same "$(cat covey.profile)" 'edited by hand'
    exits 1 covey tune -n 2 -e 1k -o nowhere/p
    has err 'cannot write into .*/nowhere'
    exits 1 covey tune -n 2 -e 1k -o . --replace
    has err 'no name for a file'
    exits 1 covey tune -n 2 -e 1k -o new/
    exits 1 env COVEY_PROFILE=covey.profile covey info
    has err 'covey.profile \(COVEY_PROFILE\), line 1'
    ln -s covey.profile link
    exits 0 env COVEY_PROFILE=covey.profile covey tune -n 2 -e 1k -o link --replace
    has covey.profile '^version: 1$'
}

test_refuses_what_it_cannot_measure() {
    exits 2 covey tune -n 1
    exits 2 covey tune -n 2 -e 8
    exits 2 covey tune -n 2 some.profile
    has err '-o names the file'
    exits 2 covey run -n 1 covey tune -n 2
    has err 'already is one'
    exits 1 covey run -n 1 covey tune
    has err 'two ranks or more'
}

run_test "$1"
