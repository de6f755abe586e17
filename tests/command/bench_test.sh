#!/bin/bash
# `covey bench`.
# shellcheck disable=SC2016 # awk expands what is in single quotes
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"

quick=(-i 1 -w 0)

rows() { grep -v '^#' out | awk "$1"; }

# CMake's reader is the one JSON parser that the build is sure to have.
json() {
    echo "file(READ out text)
          string(JSON value $1 \"\${text}\" ${*:2})
          message(\"\${value}\")" >query.cmake
    cmake -P query.cmake 2>&1
}

test_every_operation() {
    exits 0 covey bench all -n 3 -r 2 -b 0 -e 1M -f 1024 "${quick[@]}"
    same "$(grep -c out-of-place out)" 15
    same "$(rows 'NF == 13 && $9 == 0 && ($13 == 0 || $13 == "N/A")' | wc -l)" 57
    has out 'Out of bounds values : 0 OK'
}

test_types_and_operators() {
    for pair in bf16:avg half:prod e4m3:min e5m2:sum double:premul_sum bf16:premul_sum \
        int8:avg int16:premul_sum u64:xor bool:and; do
        exits 0 covey bench allreduce -n 3 -b 20k -e 20k -d "${pair%:*}" -o "${pair#*:}" "${quick[@]}"
        same "$(rows '{ print $4, $9, $13 }')" "${pair#*:} 0 0"
    done
}

test_narrow_wires() {
    local links call dtype wire op
    for links in shm tcp; do
        for call in float32:bf16:sum float32:half:avg float32:e5m2:avg bf16:e4m3:avg bf16:e5m2:premul_sum; do
            IFS=: read -r dtype wire op <<<"$call"
            COVEY_LINKS=$links exits 0 covey bench all -n 3 -b 12 -e 48k -f 4096 -d "$dtype" \
                --wire "$wire" -o "$op" "${quick[@]}"
            same "$(grep out-of-place out | awk '{ print $2 }' | xargs)" 'allreduce reduce_scatter allgather alltoall'
            same "$(rows '$9 == 0 && $13 == 0' | wc -l)" 8
        done
    done
    COVEY_DUMP_DIR=dumps COVEY_DUMP_AT_END=1 exits 0 covey bench -n 2 -b 1k -e 1k --wire bf16 "${quick[@]}"
    has out '^# Covey .*, wire bfloat16$'
    exits 0 covey trace dumps -o -
    has out '256 x float32, sum, wire bfloat16'
}

# Runs a command as four ranks, which alternate between this namespace and a second one.
interleaved() {
    local ranks=() rank
    unshare --net sleep 100 &
    holder=$!
    trap 'kill "$holder"' EXIT
    while [ "/proc/$holder/ns/net" -ef /proc/self/ns/net ]; do sleep 0.01; done
    local there=(nsenter "--net=/proc/$holder/ns/net") setup='link set lo up\nlink set eth0 up\n'
    ip link add name eth0 index 100 type veth peer name eth0 netns "$holder"
    printf '%baddress add 10.77.0.1/24 dev eth0\n' "$setup" | ip -batch -
    printf '%baddress add 10.77.0.2/24 dev eth0\n' "$setup" | "${there[@]}" ip -batch -
    until [[ $(ip link show eth0) = *'state UP'* && $("${there[@]}" ip link show eth0) = *'state UP'* ]]; do
        sleep 0.01
    done
    for rank in 0 1 2 3; do
        "${there[@]:0:rank % 2 * 2}" env -u COVEY_IFNAME RANK=$rank WORLD_SIZE=4 COVEY_ADDR=10.77.0.1:29500 \
            COVEY_SECRET="interleaved $$" timeout 60 "$@" &
        ranks+=($!)
    done
    for rank in "${ranks[@]}"; do wait "$rank" || return; done
}

test_another_order_across_machines() {
    local alone=(unshare --net) pair
    PATH=$PATH:/usr/sbin:/sbin
    "${alone[@]}" true 2>/dev/null || alone+=(--map-root-user)
    "${alone[@]}" ip link add type veth 2>/dev/null || skip 'it cannot make a network of its own'
    export -f interleaved
    for pair in float32:sum double:prod bf16:avg; do
        COVEY_DEBUG=info exits 0 "${alone[@]}" bash -ec 'interleaved "$@"' - \
            covey bench allreduce reduce_scatter -b 64k -e 64k -d "${pair%:*}" -o "${pair#*:}" "${quick[@]}"
        has err 'between hosts'
        has out 'Out of bounds values : 0 OK'
    done
    for pair in half:avg e5m2:sum; do
        exits 0 "${alone[@]}" bash -ec 'interleaved "$@"' - \
            covey bench all -b 64k -e 64k --wire "${pair%:*}" -o "${pair#*:}" "${quick[@]}"
        has out 'Out of bounds values : 0 OK'
    done
}

test_json_under_the_launcher() {
    [[ "$(cmake --version)" != *'version 3.18'* ]] || skip 'reading JSON takes CMake 3.19'
    exits 0 covey run -n 2 --no-prefix covey bench all-gather sendrecv -b 1k -e '4 KiB' -i 3 --json
    same "$(json GET ranks) $(json GET complete) $(json LENGTH results)" '2 ON 6'
    same "$(json GET results 2 bytes) $(json GET results 2 count)" '4096 512'
    same "$(json GET version) $(json GET device) $(json GET results 2 dtype)" '1 host float32'
    same "$(json TYPE results 2 op) $(json TYPE results 2 wire) $(json TYPE results 2 root)" 'NULL NULL NULL'
    same "$(json GET results 2 in_place iterations) $(json TYPE results 5 in_place)" '3 NULL'
    awk -v time="$(json GET results 2 in_place time_us)" \
        -v bus="$(json GET results 2 in_place busbw_gb_s)" \
        'BEGIN { exit (time * bus - 2.048) ^ 2 > 1e-6 }' || fail 'the bus bandwidth is off'
}

test_device_memory_on_the_standin() {
    [ -d "$BUILT/standin" ] || skip 'built without nvcc'
    export LD_LIBRARY_PATH=$BUILT/standin
    COVEY_DEBUG=info exits 0 covey bench all -n 2 --device CUDA:1 -b 4k -e 4k "${quick[@]}"
    has out 'cuda memory'
    has err 'turns'
    same "$(rows 'NF == 13 && $9 == 0' | wc -l)" 15
    exits 0 covey info
    has out '^cuda:1 +stand-in'
}

test_wrong_values_fail() {
    exits 1 faulty_covey bench -n 2 -b 1M -e 1M "${quick[@]}"
    same "$(rows '{ print $9, $13 }')" '1 1'
    has out 'Out of bounds values : 2 FAILED'
    has err '2 elements were wrong'
    for op in sum avg; do
        exits 1 faulty_covey bench -n 2 -b 1k -e 1k --wire e5m2 -o $op "${quick[@]}"
        has err '2 elements were wrong'
    done
}

test_bad_command_lines() {
    exits 2 covey bench allreduse
    has err 'write allreduce, reduce'
    exits 2 covey bench -b 1,024
    has err 'comma'
    exits 2 covey bench -b 2k -e 1k
    has err 'above the last'
    exits 2 covey bench -o xor
    has err 'xor does not apply to float32'
    exits 2 covey bench broadcast --wire bf16
    has err '--wire: only allreduce'
    exits 2 covey bench all -d int32 --wire bf16
    has err 'int32 cannot travel on a wire of bfloat16'
    exits 2 covey bench -n 2 -r 2
    has err 'the last rank is 1'
    exits 2 covey run -n 1 covey bench -n 20
    has err 'already is one'
    exits 1 covey bench -e 4096T
    has err 'do not fit in host memory'
}

run_test "$1"
