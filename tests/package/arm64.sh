# shellcheck shell=bash
# Debian's arm64 packages of what Covey builds on, unpacked into a folder. apt gets a state of its
# own for that, so this takes no privilege and leaves the system's packages as they are.

arm64_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none \
        -o Dir::State="$PWD" -o Dir::State::status="$PWD/status" -o Dir::Cache="$PWD" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

# unpack_arm64 FOLDER: does nothing if the folder is there.
unpack_arm64() (
    [ ! -e "$1" ] || return 0
    mkdir -p apt/lists/partial apt/archives/partial
    cd apt || return
    touch status
    arm64_apt update || true # one source may fail, while the others have all that is needed
    arm64_apt install -y --download-only --no-install-recommends libssl-dev || return
    arm64_apt download libhwloc-dev libfabric-dev || return
    rm -f archives/libc6_* # the cross compiler has its own
    for package in archives/*.deb ./*.deb; do dpkg -x "$package" root || return; done
    mv root "$1"
)
