# shellcheck shell=bash
# The programs of an arm64 guest, on a machine whose own are for another architecture.
# Needs common.sh, install.sh and debian.sh.
# shellcheck disable=SC2154

# Trixie is the first release whose libraries sign their return addresses.
root_suite=trixie
root_python=3.13
root_packages=(
    base-passwd bash busybox-static coreutils dash diffutils findutils gcc git grep gzip kmod libc-bin libc6-dev
    libc6:armhf libcap2-bin libelf1t64 make mawk mount perl-base procps python3 sed tar util-linux xz-utils
)

# Only sid has strace 7.2, so it runs with sid's libraries.
unpack_arm64_strace() {
    local root=$1
    unpack_packages "$root/usr/lib/sid" sid arm64 --with-dependencies strace
    install /dev/stdin "$root/usr/bin/strace" <<'END'
#!/bin/sh
libraries=/usr/lib/sid/usr/lib/aarch64-linux-gnu
exec $libraries/ld-linux-aarch64.so.1 --library-path $libraries /usr/lib/sid/usr/bin/strace "$@"
END
}

# Unpacks the packages, and does the little that is needed of their installation scripts.
fetch_arm64_root() {
    local root=$1
    say "fetching Debian $root_suite's programs for arm64 into $root"
    unpack_packages "$root" "$root_suite" arm64,armhf --with-dependencies "${root_packages[@]}"
    unpack_arm64_strace "$root"
    cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
    cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
    echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
    ln -s mawk "$root/usr/bin/awk"
    ln -s gcc "$root/usr/bin/cc"
    # Without bytecode, Python would compile its library under emulation at each start.
    if from_conda_forge "python-$root_python" "python=$root_python"; then
        "$cache/python-$root_python/bin/python" -m compileall -qq "$root/usr/lib/python$root_python"
    fi
}
