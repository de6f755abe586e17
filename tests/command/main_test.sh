#!/bin/bash
# The command as a whole, `covey info`, `covey explain` and the example.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

test_help() {
    exits 0 covey --version
    has out '^covey [0-9]+\.[0-9]+\.[0-9]+$'
    for command in run info bench explain; do
        exits 0 covey --help
        has out "covey $command"
        exits 0 covey $command --help
        has out '^Examples:'
    done
    exits 2 covey
    has err '^Usage'
    exits 2 covey bnech
    has err 'did you mean .covey bench'
    exits 1 sh -c 'covey info >/dev/full'
    has err 'cannot write'
}

test_info_shows_values_but_no_secret() {
    COVEY_SLICE=' "64kb" ' COVEY_DEBUG=INFO COVEY_TIMEOUT=Never COVEY_SECRET=sesame exits 0 covey info
    has out '^vector units +scalar'
    has out '^  two_shot '
    has out 'COVEY_SLICE = 64 KiB .*default 0'
    has out 'COVEY_DEBUG = info'
    has out 'COVEY_TIMEOUT = never'
    lacks out sesame
}

test_info_names_a_bad_value() {
    COVEY_TIMEOUT=30 exits 1 covey info
    has err 'COVEY_TIMEOUT is "30": add a unit'
    COVEY_ALGO=rnig exits 1 covey info
    has err 'COVEY_ALGO is "rnig"'
}

test_misspelt_variables() {
    COVEY_SECERT=sesame COVEY_TIMEOUT_MS=5 exits 0 covey info
    has err 'COVEY_SECERT .*did you mean COVEY_SECRET'
    has err 'COVEY_TIMEOUT_MS .*did you mean COVEY_TIMEOUT'
    lacks err sesame
    COVEY_SECERT=sesame COVEY_DEBUG=0 exits 0 covey info
    lacks err .
}

test_page_of_parameters_is_current() {
    "$SOURCE/scripts/parameters-page" covey | diff "$SOURCE/docs/parameters.md" - ||
        fail "docs/parameters.md is out of date: run \`make docs\`"
}

test_explain() {
    COVEY_ALGO=tree exits 0 covey explain allreduce -n 5 --bytes 1MiB
    has out '^algorithm +tree'
    has out '^verifier +passed'
    exits 0 covey explain allreduce --hosts 1+1 --bytes 32MiB --wire bf16
    has out '^call .*, wire bfloat16$'
    has out ' 16 MiB +1  tree'
    exits 2 covey explain allreduce --wire bf16 --op max
    has err 'op max cannot have a narrow wire'
    exits 2 covey explain
    has err 'name an operation'
}

test_explain_on_hosts() {
    exits 0 covey explain allreduce --hosts 3+1+2 --bytes 32MiB
    has out 'ring between hosts$'
    has out '^verifier +passed'
    exits 0 covey explain allreduce --hosts 0,1,0,1 --reproducible
    has out '^verifier .*canonical$'
    COVEY_NET_LATENCY=2us COVEY_NET_BANDWIDTH='400 Gb/s' exits 0 covey explain allreduce --hosts 12500x8 -b 8
    has out '^why .*100000 ranks on 12500 hosts, at 2 us and 400 Gbit/s'
    has out '^network .* rank 0 sends 14 and receives 14 messages, with 14 peers$'
    COVEY_LINKS=tcp exits 0 covey explain allgather -n 6
    has out '^why .*6 ranks on 6 hosts, at 0.5 us'
    exits 2 covey explain barrier --hosts 3+
    has err 'lacks a number'
    exits 2 covey explain barrier --hosts 4
    exits 2 covey explain barrier --hosts 8,8
    exits 0 covey explain barrier --hosts 1x8
    exits 2 covey explain barrier --hosts 2+2 -n 5
    has err 'but --hosts has 4'
}

test_training_example() {
    exits 0 covey run -n 3 train
    has out '^\[0\] the loss fell .* the same bits on 3 ranks'
}

run_test "$1"
