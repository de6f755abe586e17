# shellcheck shell=bash
# What a user does with an installed Covey. `prefix` has its bin/, and `libdir` its libraries.
# Programs are compiled by `cc`, and run under `emulator` if that is set.
# shellcheck disable=SC2154 # the caller sets those

# job RANKS [OPTION...] PROGRAM [ARGUMENT...], with the options as one word each.
job() {
    local options=(-n "$1")
    shift
    while [[ $1 = --* ]]; do options+=("$1") && shift; done
    exits 0 timeout 120 ${emulator:+"$emulator"} "$prefix/bin/covey" run "${options[@]}" -- \
        ${emulator:+"$emulator"} "$@"
}

allreduces() {
    job 2 "$@"
    same "$(sort out)" $'[0] 42\n[1] 42'
}

# links PROGRAM shared|static
links() {
    readelf -d "$1" >needed
    if [ "$2" = shared ]; then has needed '\[libcovey\.so\.1\]'; else lacks needed libcovey; fi
}

# The program is built against a library that does nothing, which only the preload can replace.
runs_a_program_for_nccl() {
    mkdir nvidia
    printf 'int nccl%s(void) { return 1; }\n' GetUniqueId Group{Start,End} Comm{InitRank,Destroy} \
        AllReduce | "$cc" -shared -Wl,-soname,libnccl.so.2 -o nvidia/libnccl.so.2 -x c -
    "$cc" -I"$SOURCE/adapters" "$here/nccl_user.c" nvidia/libnccl.so.2 -Wl,-rpath,"$PWD/nvidia" -o nccl_user
    job 1 --nccl --no-prefix ./nccl_user
    same "$(cat out)" '42 42'
}

loads_the_plugin() {
    "$cc" -I"$SOURCE/adapters" "$here/plugin_user.c" -ldl -o plugin_user
    exits 0 ${emulator:+"$emulator"} ./plugin_user "$libdir/libnccl-net-covey.so"
    has out '^Covey covey-lo$'
}

# find_package STATUS FOLDER VERSION [COMPONENTS]: configures a user's project in ./user.
find_package() {
    rm -rf user
    exits "$1" cmake -S "$here/user" -B user -DCMAKE_PREFIX_PATH="$2" -DVERSION="$3" -DCOMPONENTS="${4:-}"
}

# builds_with_cmake FOLDER [static]
builds_with_cmake() {
    find_package 0 "$1" 1.0 "${2:-}"
    grep -qxF "covey_DIR:PATH=$libdir/cmake/covey" user/CMakeCache.txt || fail 'found another Covey'
    exits 0 cmake --build user
    for kind in shared ${2:+"$2"}; do
        links "user/$kind" "$kind"
        allreduces "user/$kind"
    done
}

# builds_with_pkg_config shared|static
builds_with_pkg_config() {
    local flags
    flags=$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config "--$1" --cflags --libs covey)
    if [ "$1" = static ]; then flags=${flags/-lcovey/-l:libcovey.a}; fi
    eval "\"\$cc\" \"\$SOURCE/tests/project/user.c\" $flags -Wl,-rpath,\"\$libdir\" -o $1"
    links "$1" "$1"
    allreduces "./$1"
}

holds_the_wheels_files() {
    local version site=${libdir%/covey/lib}
    same "$(cd "$libdir" && find . -name 'lib*' | sort | xargs)" \
        './covey/libnccl.so.2 ./libcovey.so.1 ./libnccl-net-covey.so'
    same "$(find "$site/covey" -maxdepth 1 -name '*.[ch]')" ''
    ls "$site"/_covey_autoload.py "$site"/covey/{py.typed,include/covey_device.cuh,torch/shim/*.{cc,h}} >out
    readelf -h "$prefix/bin/covey" >out

    exits 0 "$prefix/bin/python" - <<'END'
import covey, importlib.metadata as metadata
package = metadata.distribution("covey")
print(package.version, covey.__version__, package.requires)
for entry in package.entry_points:
    print(entry.group, entry.name, entry.value)
END
    version=$("$prefix/bin/covey" --version | cut -d' ' -f2)
    same "$(sort out)" "$version $version None
torch.backends covey _covey_autoload:register
torch.distributed.backends covey _covey_autoload:register"
}

# All that a wheel in the virtual environment `prefix` is good for.
uses_the_wheel() {
    libdir=$(echo "$prefix"/lib/python*/site-packages/covey/lib)
    holds_the_wheels_files
    allreduces "$prefix/bin/python" "$here/user.py"
    runs_a_program_for_nccl
    loads_the_plugin
    builds_with_cmake "${libdir%/lib}"
    find_package 1 "${libdir%/lib}" 1.0 static
    has err 'no static library'
}
