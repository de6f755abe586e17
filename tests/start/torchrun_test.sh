#!/bin/bash
# Jobs under the real torchrun.
# shellcheck source=common.sh
. "$SOURCE/tests/start/common.sh"

needs torchrun
torchrun=(timeout 100 torchrun --no-python)

test_starts_a_job() {
    name_hosts
    exits 0 "${torchrun[@]}" --nproc-per-node 3 start_member join pair
    counts 3 3
    has err 'started by torchrun'
    has err 'link shm'
    exits 0 env COVEY_LINKS=tcp "${torchrun[@]}" --standalone --nproc-per-node 3 start_member
    counts 3
    has err 'link tcp'
    exits 0 covey run -n 1 "${torchrun[@]}" --standalone --nproc-per-node 2 start_member
    counts 2
    has err 'started by torchrun'
}

# At first rank 1 fails before it joins, and rank 0 is killed with its offer out. Then it is late.
write_flaky() {
    cat >flaky <<'END'
#!/bin/sh
if mkdir "first-$RANK" 2>/dev/null; then
    [ "$RANK" = 0 ] || { sleep 2; exit 1; }
else
    echo "$TORCHELASTIC_RESTART_COUNT" >>restarts
    [ "$RANK" != 0 ] || sleep 2
fi
exec start_member
END
    chmod +x flaky
}

test_restarts_a_job() {
    name_hosts
    write_flaky
    exits 0 "${torchrun[@]}" --standalone --nproc-per-node 2 --max-restarts 1 ./flaky
    counts 2
}

# on_both ARGUMENT...: torchrun on two machines. NODE stands for the machine's number.
on_both() {
    ./on-node2 "${torchrun[@]}" --nnodes 2 "${@/NODE/1}" >out2 2>err2 &
    local second=$!
    exits 0 "${torchrun[@]}" --nnodes 2 "${@/NODE/0}"
    ends "$second" 0
    cat out2 >>out
    has err '2 hosts'
}

test_spans_two_machines() {
    name_hosts
    add_node
    on_both --node-rank NODE --master-addr node1 --nproc-per-node 2 start_member join join
    counts 4 2
    has err 'links shm and tcp'
}

# Only the agent whose rank failed counts this restart.
test_restarts_across_machines() {
    name_hosts
    add_node
    write_flaky
    COVEY_SECRET=sesame on_both --rdzv-backend c10d --rdzv-endpoint node1:29400 --rdzv-id job \
        --max-restarts 1 ./flaky
    counts 2
    same "$(sort restarts | xargs)" '0 1'
}

run_isolated "$1"
