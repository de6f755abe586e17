#!/bin/bash
# The command as a whole, `covey info`, `covey explain` and the example.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

commands=(run why top trace info bench tune explain)

test_help() {
    exits 0 covey --version
    has out '^covey [0-9]+\.[0-9]+\.[0-9]+$'
    same "$(covey --help | awk '/^  [a-z]/ { print $1 }' | xargs)" "${commands[*]}"
    for command in "${commands[@]}"; do
        exits 0 covey help "$command"
        has out "^Usage: covey $command "
        sed '1,/^Examples:/d' out >examples
        has examples "covey $command"
        lacks out '.{101}'
    done
    exits 2 covey
    has err '^Usage'
    exits 2 covey bnech
    has err 'did you mean .covey bench'
    exits 1 sh -c 'covey info >/dev/full'
    has err 'cannot write'
}

# The programs that they start do nothing. A benchmark is cut short, and those commands that would
# look for a job or take minutes only read their options.
test_every_example_works() {
    local program command example
    mkdir bin
    copy_command tree
    for program in train elastic bin/python bin/torchfrtrace; do echo '#!/bin/sh' >$program; done
    cat >bin/srun <<'END'
#!/bin/sh
while [ "$1" != covey ]; do shift; done
exec "$@"
END
    cat >bin/covey <<END
#!/bin/sh
case \$1 in
bench) set -- "\$@" -b 64 -e 64 -i 1 ;;
why | top | trace | tune) set -- "\$@" --help ;;
esac
exec "$PWD/tree/bin/covey" "\$@"
END
    chmod +x train elastic bin/*
    covey --help | grep '^   *covey ' >examples
    for command in "${commands[@]}"; do covey "$command" --help | sed '1,/^Examples:/d'; done >>examples
    [ "$(wc -l <examples)" -ge $((3 * ${#commands[@]})) ] || fail 'too few examples were found'
    while read -r example; do
        PATH=$PWD/bin:$PATH exits 0 bash -ec "$example" </dev/null
    done <examples
}

# -o is --op in nccl-tests and --output nearly everywhere else, and -b begins a range of --bytes.
test_options_are_alike_in_all_commands() {
    local command
    for command in "${commands[@]}"; do covey "$command" --help; done |
        grep -E '^  (-.,|   ) --' | cut -c 1-26 | sort -u >forms
    same "$(cut -c 7- forms | awk '{ print $1 }' | sort | uniq -d | xargs)" ''
    same "$(grep -o '^  -.' forms | uniq -d | xargs)" '-b -o'
}

test_long_options_are_spelt_out() {
    exits 2 covey bench --rank 3
    has err 'there is no option --rank; did you mean --ranks\?'
    exits 2 covey explain allreduce --repro
    has err 'did you mean --reproducible'
    exits 2 covey explain allreduce --dt=bf16
    has err 'no option --dt; did you mean --dtype'
    exits 2 covey run -n 1 --noprefix true
    has err 'did you mean --no-prefix'
    exits 2 covey tune --as
    lacks err as-rank
    exits 0 covey explain --ranks=5 allreduce --rank 4 --reproducible
    has out '^plan of rank 4'
}

test_info_shows_values_but_no_secret() {
    COVEY_SLICE=' "64kb" ' COVEY_DEBUG=INFO COVEY_TIMEOUT=Never COVEY_SECRET=sesame exits 0 covey info
    has out '^vector units +scalar'
    has out '^  two_shot '
    has out 'COVEY_SLICE = 64 KiB .*default 0'
    has out 'COVEY_DEBUG = info'
    has out 'COVEY_TIMEOUT = never'
    lacks out 'sesame|COVEY_TICKET'
}

test_info_names_a_bad_value() {
    COVEY_TIMEOUT=30 exits 1 covey info
    has err 'COVEY_TIMEOUT is "30": add a unit'
    COVEY_ALGO=rnig exits 1 covey info
    has err 'COVEY_ALGO is "rnig"'
}

test_info_refuses_what_would_stop_a_job() {
    local setting unit=neon
    [ "$(uname -m)" = x86_64 ] || unit=avx2
    for setting in COVEY_PORTS=50999-50000 COVEY_WHY_PORTS=many COVEY_WHY_PORTS=50000-50009 \
        COVEY_ADDR=localhost COVEY_IFNAME=nosuch COVEY_VECTOR=$unit COVEY_DEVICE=cuda:60; do
        exits 1 env "$setting" covey info
        has err "^covey info: ${setting%=*}"
    done
    COVEY_LINKS=ofi COVEY_OFI_PROVIDER=nosuch exits 1 covey info
    has err '^covey info: COVEY_LINKS is ofi, but .'
    has out '^libfabric +not usable'
    has out 'COVEY_OFI_PROVIDER = .*nosuch'
    COVEY_PORTS=50000-50999 COVEY_WHY_PORTS=51000-51009 COVEY_SECRET=sesame COVEY_VECTOR=scalar \
        COVEY_ADDR=localhost:29500 COVEY_IFNAME=lo exits 0 covey info
}

test_misspelt_variables() {
    COVEY_SECERT=sesame COVEY_TIMEOUT_MS=5 exits 0 covey info
    has err 'COVEY_SECERT .*did you mean COVEY_SECRET'
    has err 'COVEY_TIMEOUT_MS .*did you mean COVEY_TIMEOUT'
    lacks err sesame
    COVEY_SECERT=sesame COVEY_DEBUG=0 exits 0 covey info
    lacks err .
    COVEY_CUDA=off COVEY_CUDA_ARCHS=90 COVEY_TICKET=x exits 0 covey info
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
    exits 0 covey explain allgather -n 4 --bytes 4k
    has out '^call +allgather of 256 x float32$'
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
