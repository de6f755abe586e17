#!/bin/bash
# Each way to install Covey. A test builds from a copy of the checkout, deletes the copy, and then
# uses what it has installed. Each build also varies the compiler, its options, the user or
# the processor.
# shellcheck source=../harness.sh
. "$SOURCE/tests/harness.sh"
here=$SOURCE/tests/package
# shellcheck source=installed.sh
. "$here/installed.sh"
# shellcheck source=arm64.sh
. "$here/arm64.sh"

unset CC LD_LIBRARY_PATH LD_PRELOAD PYTHONPATH MAKEFLAGS MAKELEVEL
export COVEY_IFNAME=lo CUDA_VISIBLE_DEVICES='' PIP_DISABLE_PIP_VERSION_CHECK=1
export CMAKE_ARGS=-DCOVEY_WERROR=on # for pip's builds
cc=cc

need() {
    for tool; do command -v "$tool" >/dev/null || skip "$tool is missing"; done
}

# Makes ./copy, a repository of the checkout's files as they are now.
copy_checkout() {
    [ -e "$SOURCE/.git" ] || skip 'this is not a git checkout'
    mkdir copy
    git -C "$SOURCE" ls-files -z --cached --others --exclude-standard |
        tar -C "$SOURCE" --null --ignore-failed-read -cT - | tar -C copy -x --no-same-owner
    git -C copy init -q
    git -C copy add -A
    git -C copy -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm copy
}

# Makes the virtual environment `prefix`, with NumPy.
make_venv() {
    prefix=$PWD/venv
    python3 -c 'import ensurepip' || skip "python3 lacks venv for $(id -un)"
    python3 -m venv "$prefix"
    pip_install numpy "$@"
}

pip_install() { "$prefix/bin/pip" install --quiet --no-compile "$@"; }

lacks_kernels() { [[ $("$prefix/bin/covey" info) = *"no CUDA kernels"* ]]; }

test_wheel_from_the_sdist() {
    copy_checkout
    make_venv build
    mkdir copy/stray && touch copy/stray/file copy/stray.txt
    exits 0 "$prefix/bin/python" -m build --sdist --outdir dist copy
    same "$(tar -tf dist/covey-*.tar.gz | cut -d/ -f2- | grep -vx PKG-INFO | sort)" \
        "$(git -C copy ls-files | grep -v '^\.' | sort)"
    rm -rf copy

    COVEY_CUDA_ARCHS=90 "$prefix/bin/pip" wheel --quiet --no-cache-dir --wheel-dir dist dist/covey-*.tar.gz
    pip_install dist/covey-*.whl
    rm -rf dist
    if command -v nvcc >/dev/null && lacks_kernels; then fail 'the wheel has no CUDA kernels'; fi
    uses_the_wheel
}

# Runs the test that calls it again as `nobody`, from a copy that this user can read.
leave_root() {
    [ "$(id -u)" = 0 ] || return 0
    need setpriv
    copy_checkout
    mv copy checkout
    chown -R nobody .
    local status=0
    HOME=$PWD TMPDIR=$PWD SOURCE=$PWD/checkout \
        setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
        bash checkout/tests/package/package_test.sh "${FUNCNAME[1]#test_}" || status=$?
    exit $status
}

test_git_url_as_an_ordinary_user_without_cuda() {
    leave_root
    copy_checkout
    make_venv
    # Unoptimised too: no result may rest on what the compiler folds.
    COVEY_CUDA=off SKBUILD_CMAKE_BUILD_TYPE=Debug pip_install --no-cache-dir "git+file://$PWD/copy"
    rm -rf copy
    lacks_kernels || fail 'COVEY_CUDA=off was ignored'
    uses_the_wheel
}

test_make_install_with_clang() {
    need clang pkg-config
    copy_checkout
    prefix="$PWD/a prefix"
    CC=clang exits 0 make -C copy install PREFIX="$prefix" CUDA=off WERROR=on
    rm -rf copy
    libdir=$(dirname "$(find "$prefix" -name libcovey.a)")
    readelf -p .comment "$libdir/libcovey.so" >out
    has out clang
    builds_with_pkg_config shared
    builds_with_pkg_config static

    # All but covey.pc may move.
    mv "$prefix" moved
    libdir=$PWD/moved${libdir#"$prefix"} prefix=$PWD/moved
    builds_with_cmake "$prefix" static
    for version in 0.1 1.99 2; do
        find_package 1 "$prefix" $version
        has err 'requested version'
    done
    runs_a_program_for_nccl
    loads_the_plugin
}

test_cross_build_for_aarch64() {
    local root=$BUILT/arm64 triple=aarch64-linux-gnu
    cc=$triple-gcc emulator=qemu-aarch64 prefix=$PWD/prefix libdir=$PWD/prefix/lib
    need "$cc" apt-get
    unpack_arm64 "$root" || skip "apt cannot get OpenSSL for arm64"
    copy_checkout
    exits 0 cmake -S copy -B copy/build -DCOVEY_TESTS=off -DCOVEY_CUDA=off -DCOVEY_WERROR=on \
        -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER="$cc" \
        -DCMAKE_FIND_ROOT_PATH="$root" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY}=ONLY \
        -DCMAKE_C_FLAGS="-isystem '$root/usr/include/$triple'" -DCMAKE_INSTALL_LIBDIR=lib \
        -DCMAKE_EXE_LINKER_FLAGS="'-Wl,-rpath-link,$root/usr/lib/$triple'"
    lacks out 'was not found'
    exits 0 cmake --build copy/build --target product
    exits 0 cmake --install copy/build --prefix "$prefix"
    rm -rf copy

    "$cc" -I"$prefix/include" "$SOURCE/tests/project/user.c" -L"$libdir" -lcovey \
        -Wl,-rpath,"$libdir" -Wl,-rpath-link,"$root/usr/lib/$triple" -o user
    command -v $emulator >/dev/null || skip "it builds, but $emulator is missing to run it"
    export QEMU_LD_PREFIX=/usr/$triple QEMU_SET_ENV=LD_LIBRARY_PATH=$root/usr/lib/$triple
    allreduces ./user
    loads_the_plugin
}

# compiles_pedantically C_COMPILER CXX_COMPILER
compiles_pedantically() {
    local flags=(-fsyntax-only -pedantic-errors -Wall -Wextra -Wundef -Wconversion -Wshadow -Werror
        -I"$SOURCE/include" "$SOURCE/tests/project/user.c")
    need "$@"
    "$1" -std=c11 -Wstrict-prototypes "${flags[@]}"
    "$2" -std=c++17 -x c++ -Wold-style-cast "${flags[@]}"
}

test_header_with_gcc() {
    compiles_pedantically gcc g++
}

test_header_with_clang() {
    compiles_pedantically clang clang++
}

run_test "$1"
