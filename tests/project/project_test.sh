#!/bin/bash
# What the project hands to its users, and the rules of its source tree.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"
# shellcheck source=planting.sh
. "$SOURCE/tests/project/planting.sh"

user=$SOURCE/tests/project/user.c

declared() { "$CC" -E -P "$SOURCE/include/covey.h" | grep -oE '\bcovey_[a-z_]+\(' | tr -d '(' | sort; }
exported() { nm --defined-only "$@" | awk 'NF == 3 && $2 != "A" { sub(/@.*/, ""); print $3 }' | sort; }

test_libraries_export_what_the_header_declares() {
    declared >wanted
    has wanted '^covey_allreduce$'
    exported -D "$BUILT/lib/libcovey.so" | diff wanted -
    exported -g "$BUILT/lib/libcovey.a" | diff wanted -
}

need_abigail() { command -v abidiff >/dev/null || skip 'libabigail is missing'; }

test_abi_holds() {
    need_abigail
    "$SOURCE/scripts/abi" check "$BUILT/lib/libcovey.so" "$SOURCE/include" "$SOURCE/tests/project/abi"
}

test_abi_check_finds_breaks() {
    need_abigail
    local grow='s/^\} covey_opts;/uint64_t novelty; &/'
    breaks 'Removed function' covey.h '/^int covey_rank\(/d'
    breaks 'covey_size' covey.h 's/^int (covey_size\()/long \1/'
    breaks 'covey_allreduce' covey.h '/ covey_allreduce\(/s/size_t count/int count/'
    breaks 'COVEY_ERR_SYSTEM' covey.h 's/(COVEY_ERR_SYSTEM = )/\1100 + /'
    breaks 'COVEY_NO_COLOR' covey.h 's/^(#define COVEY_NO_COLOR) .*/\1 (-2)/'
    breaks 'COVEY_CUDA\(0\)' covey.h 's/\(0x100 \+/(0x200 +/'
    breaks 'COVEY_OPTS_INIT' covey.h '/^#define COVEY_OPTS_INIT/d'
    breaks 'covey_opts.seed' covey.h 's/uint64_t seed;/uint64_t salt;/'
    breaks 'offset changed' covey.h 's/uint64_t seed;/uint64_t novelty; &/'
    breaks 'seed' covey.h "s/uint64_t seed;/double seed;/; $grow"
    breaks 'covey_box' covey.h 's/^\} covey_box;/size_t novelty; &/'
    breaks 'covey_device_part' covey_device.cuh 's/^struct covey_device_part \{/& long novelty;/'
    judged 1 breaks renew
}

test_abi_check_allows_growth() {
    need_abigail
    holds covey.h 's/^\} covey_(opts|config|record);/uint64_t novelty; &/'
    holds covey.h 's/^\} covey_status;/, COVEY_ERR_NOVELTY &\n#define COVEY_NOVELTY 1/'
    holds covey_device.cuh '/^struct covey_device_window \{/,/^\};/s/^\};/long novelty; &/'
    holds covey_device.cuh 's/unused2/novelty/'

    plant covey.h 's/^int covey_rank\(/int covey_novelty(void); &/'
    judged 1 'covey_novelty is new'
    echo 'COVEY_1.99 { global: covey_novelty; } COVEY_1.0;' >>covey.map
    judged 0 Wrote renew
    breaks 'covey_novelty' covey.h 's/^(#define COVEY_VERSION_PATCH) .*/\1 99/'
}

test_header_is_pedantic_c_and_cxx() {
    local flags=(-pedantic-errors -Wall -Wextra -Werror -I"$SOURCE/include" "$user" -L"$BUILT/lib" -lcovey)
    "$CC" -std=c11 "${flags[@]}"
    "${CXX:-c++}" -std=c++17 -x c++ "${flags[@]}"
}

# builds_and_runs [--static]
builds_and_runs() {
    eval "\"\$CC\" \"\$user\" $(pkg-config "$@" --cflags --libs covey) -o user"
    exits 0 "$prefix/bin/covey" run -n 2 ./user
    same "$(sort out)" $'[0] 42\n[1] 42'
    readelf -d user >needed
}

# Builds ./client, whose DT_RPATH leads to an NCCL of version 1.
build_nccl_client() {
    mkdir nvidia
    "$CC" -shared -Wl,-soname,libnccl.so.2 -o nvidia/libnccl.so.2 -x c - \
        <<<'int ncclGetVersion(int *version) { *version = 1; return 0; }'
    "$CC" "$SOURCE/tests/project/nccl_client.c" nvidia/libnccl.so.2 -o client \
        -Wl,--disable-new-dtags,-rpath,"$PWD/nvidia"
}

# replaces_nccl COMMAND LIBDIR
replaces_nccl() {
    exits 0 "$1" run -n 1 --nccl --no-prefix ./client
    has out '^2[0-9]{4}$'
    exits 0 "$1" run -n 1 --nccl cat /proc/self/maps
    for library in covey/libnccl.so.2 libcovey.so.1; do
        grep -qF "$(realpath "$2/$library")" out || fail "$2/$library was not loaded"
    done
}

test_plugin_exports_its_tables_alone() {
    same "$(exported -D "$BUILT/lib/libnccl-net-covey.so" | xargs)" \
        "$(echo ncclNetPlugin_v{10,11,12} ncclRmaPlugin_v{14,15} ncclTunerPlugin_v{4,5})"
}

test_nccl_wins_against_an_rpath() {
    build_nccl_client
    same "$(LD_LIBRARY_PATH=$BUILT/lib/covey ./client)" 1
    replaces_nccl covey "$BUILT/lib"
}

test_install() {
    local prefix="$PWD/a prefix" libdir
    cmake --install "$BUILT" --prefix "$prefix"
    libdir=$(dirname "$(find "$prefix" -name libcovey.a)")
    export PKG_CONFIG_PATH=$libdir/pkgconfig:${PKG_CONFIG_PATH:-}
    same "covey $(pkg-config --modversion covey)" "$(covey --version)"
    cmp "$libdir/libnccl-net-covey.so" "$BUILT/lib/libnccl-net-covey.so"
    build_nccl_client
    replaces_nccl "$prefix/bin/covey" "$libdir"

    LD_LIBRARY_PATH=$libdir builds_and_runs
    has needed '\[libcovey\.so\.[0-9]+\]'
    rm "$libdir"/libcovey.so*
    builds_and_runs --static
    lacks needed libcovey

    DESTDIR=$PWD/stage cmake --install "$BUILT" --prefix /opt/covey
    has "$(find stage/opt/covey -name covey.pc)" '^prefix=/opt/covey$'
}

test_folders_include_only_from_above() {
    local allowed='' layer
    cd "$SOURCE"
    for layer in base trace reduce device net topo rail plan algo member start link exec stream window witness comm; do
        allowed+="$layer|"
        [ -d "src/$layer" ] || continue
        if grep -rnE '^#\s*include "[^"]*/' "src/$layer" | grep -vE "include \"(${allowed%|})/"; then
            fail "src/$layer includes from a later layer"
        fi
    done
    for layer in src/*; do
        [[ "|$allowed" = *"|${layer#src/}|"* ]] || fail "$layer has no place among the layers"
    done
    # The system has a folder net too.
    if grep -rnE "^#\s*include <(\.\.|${allowed%|})/" src | grep -vF '<net/if.h>'; then
        fail 'these need quotes, so that their layer is checked'
    fi
    if grep -rnE "^#\s*include [\"<](\.\.|${allowed%|})/" adapters/nccl examples bench python; then
        fail 'the drop-in library, the Python package, examples and benchmarks use only the public header'
    fi
}

test_only_its_own_folder_knows_the_gpus_vendor() {
    cd "$SOURCE"
    # The exceptions are the name of a page, and hwloc's names for its sources of all vendors.
    if grep -rniE 'cuda|nvidia|nvcc|\bptx' src --exclude-dir=cuda | grep -vE 'docs/cuda\.md|"nvml"'; then
        fail 'these belong in src/device/cuda'
    fi
}

test_summary_counts_as_ctest_does() {
    cat >CTestTestfile.cmake <<'END'
add_test(passes true)
add_test(fails false)
add_test(is_missing no-such-program)
add_test(hangs sleep 60)
add_test(skips sh -c "exit 77")
set_tests_properties(hangs PROPERTIES TIMEOUT 0.2)
set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
END
    "$SOURCE/scripts/run-tests" . >out 2>err && fail 'failures went unnoticed'
    same "$(tail -n 1 out)" '1 passed, 3 failed, 1 skipped'
    exits 0 "$SOURCE/scripts/run-tests" . -R passes
}

run_test "$1"
