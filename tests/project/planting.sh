# shellcheck shell=bash
# Changes to the interface, planted in a copy of the headers, to see what scripts/abi makes of them.

# Builds ./stub.so, with an empty function for each that ./include/covey.h declares.
build_stub() {
    "$CC" -E -P include/covey.h | grep -v '^#' | tr '\n' ' ' |
        grep -oE '[^;{}]*\bcovey_[a-z_]+\([^;]*\)' | sed 's/$/ { return 0; }/' >stub.c
    "$CC" -g -w -shared -fPIC -include include/covey.h stub.c -Wl,--version-script=covey.map -o stub.so
}

# plant FILE SED_SCRIPT: starts again from the project's files, and changes one of the headers.
plant() {
    cp -r "$SOURCE/include" "$SOURCE/cmake/covey.map" .
    if [ ! -e baseline ]; then
        build_stub
        exits 0 "$SOURCE/scripts/abi" renew stub.so include baseline
    fi
    sed -Ei "$2" "include/$1"
    ! cmp -s "include/$1" "$SOURCE/include/$1" || fail "$2 changes nothing in $1"
}

# judged STATUS REPORT [ACTION]
judged() {
    build_stub
    exits "$1" "$SOURCE/scripts/abi" "${3:-check}" stub.so include baseline
    has out "$2"
}

# breaks REPORT FILE SED_SCRIPT
breaks() {
    plant "$2" "$3"
    judged 1 "$1"
}

# holds FILE SED_SCRIPT
holds() {
    plant "$1" "$2"
    judged 0 holds
}
