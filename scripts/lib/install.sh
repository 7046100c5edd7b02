# shellcheck shell=bash
# Installs what is missing, and says so. Needs common.sh.
# shellcheck disable=SC2154

# Runs an installer. Scripts may run side by side, but apt and rustup may not.
in_turn() {
    mkdir -p "$cache"
    { flock 8 && "$@" 8>&-; } 8>"$cache/install.lock"
}

# Makes sure of these Debian packages. Elsewhere it can only name them.
need_packages() {
    if ! have apt-get || ! have dpkg-query; then
        say "this is not Debian; if a step fails, install the equivalents of: $*"
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    update_package_lists
    in_turn as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends install "${missing[@]}" \
        </dev/null >/dev/null || die "cannot install ${missing[*]}"
}

update_package_lists() {
    [[ -z ${lists_are_fresh-} ]] || return 0
    lists_are_fresh=yes
    # One unreachable third-party source should not stop us.
    in_turn as_root apt-get -qq update </dev/null >&2 || true
}

need_rust() {
    local wanted found
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$repository/Cargo.toml")
    found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
    if printf '%s\n' "$wanted" "$found" | sort -VC; then
        return
    fi
    if ! have rustup; then
        say "installing rustup from https://sh.rustup.rs, as rtrace needs Rust $wanted"
        need_packages curl ca-certificates
        curl --proto =https -sSf https://sh.rustup.rs | in_turn sh -s -- -qy --no-modify-path --default-toolchain none >&2
    fi
    # rustup's programs have to come before the distribution's.
    PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    export RUSTUP_TOOLCHAIN=$wanted
    if ! rustup toolchain list | grep -q "^$wanted"; then
        say "installing Rust $wanted"
        in_turn rustup toolchain install "$wanted" >&2 || die "rtrace needs Rust $wanted or later"
    fi
}

have_build_tools() {
    have c++ && have make && have clang && have cmake && have pkg-config && pkg-config libelf zlib
}

have_libclang() { [[ ${LIBCLANG_PATH-} || $(ldconfig -p) == *libclang[-.][0-9s]* ]]; }

need_build_tools() {
    if have apt-get; then
        # Tools that came by another way will do, and save asking for root.
        { have_build_tools && have_libclang; } ||
            need_packages build-essential clang libclang-dev libelf-dev zlib1g-dev pkg-config cmake
    elif ! have_build_tools; then
        die "install a C and C++ compiler, make, clang with libclang, cmake, pkg-config, libelf and zlib:
  Fedora: dnf install gcc-c++ make clang clang-devel cmake pkgconf elfutils-libelf-devel zlib-devel
  Arch:   pacman -S base-devel clang cmake libelf zlib"
    fi
    need_rust
}

# Installs a conda-forge package into the cache, under `name`. Fails where there is no micromamba.
# Flags for micromamba may come between the name and the package.
from_conda_forge() {
    local prefix=$cache/$1 package=${*: -1}
    [[ -e $prefix/.complete ]] && return
    have micromamba || return
    say "installing $package from conda-forge into $prefix"
    rm -rf "$prefix"
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge "${@:2}" </dev/null >&2 &&
        touch "$prefix/.complete"
}

# Debian's strace is too old to be the reference.
need_strace() {
    [[ ${STRACE-} ]] && return
    if from_conda_forge strace strace=7.2; then
        export STRACE=$cache/strace/bin/strace
    else
        say "no strace 7.2: name one in STRACE, or install micromamba to have it fetched"
    fi
}

# Programs that run strace or read its output.
need_strace_clients() {
    need_packages devscripts
    [[ ${RTRACE_PROCESS_TREE-} ]] && return
    local prefix=$cache/strace-process-tree
    if [[ ! -e $prefix/strace_process_tree.py ]]; then
        python3 -m pip --version &>/dev/null || need_packages python3-pip
        say "installing strace-process-tree from PyPI into $prefix"
        python3 -m pip install --quiet --no-deps --target "$prefix" strace-process-tree==1.5.3 </dev/null >&2 ||
            say "no strace-process-tree: name its strace_process_tree.py in RTRACE_PROCESS_TREE"
    fi
    export RTRACE_PROCESS_TREE=$prefix/strace_process_tree.py
}

need_pythons() {
    [[ ${RTRACE_PYTHONS-} ]] && return
    local version package found=''
    for version in 3.{8..15} 3.{13,14}t; do
        package=python=$version
        [[ $version == *t ]] && package=python-freethreading=${version%t}
        if from_conda_forge "python-$version" "$package"; then
            found+=:$cache/python-$version/bin/python$version
        else
            say "no Python $version: list interpreters in RTRACE_PYTHONS, or install micromamba to have them fetched"
        fi
    done
    export RTRACE_PYTHONS=${found#:}
}

# Go 1.20 changed the table that names a program's functions, and Debian 12 has Go 1.19.
need_gos() {
    have go || need_packages golang-go
    [[ ${RTRACE_RECENT_GO-} ]] && return
    if from_conda_forge go go-nocgo=1.26; then
        export RTRACE_RECENT_GO=$cache/go/bin/go
    else
        say "no recent Go: name one in RTRACE_RECENT_GO, or install micromamba to have it fetched"
    fi
}

# Debian's server package would make a cluster and start it. The tests make their own.
need_postgresql() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null && return
    local settings=/etc/postgresql-common/createcluster.d
    if have apt-get; then
        need_packages postgresql-common
        as_root mkdir -p "$settings"
        as_root tee "$settings/rtrace-tests.conf" <<<'create_main_cluster = false' >/dev/null
    fi
    need_packages postgresql
    [[ ! -e $settings/rtrace-tests.conf ]] || as_root rm "$settings/rtrace-tests.conf"
}

# The kernels that the tests boot, with the longest runs first.
guest_series=(6.1 6.12 7.3 6.1-rt 6.18 5.10)

need_guests() {
    local series emulator='qemu-system-x86'
    [[ $host_architecture == arm64 ]] && emulator='qemu-system-arm'
    need_packages "$emulator" busybox-static kmod zstd xz-utils
    for series in "${guest_series[@]}"; do
        [[ -e $cache/linux-$series/ready ]] && continue
        have apt-get && update_package_lists
        "$repository/scripts/guest" "$series" --path >/dev/null || say "the tests that need Linux $series will fail"
    done
}

need_test_tools() {
    need_build_tools
    # These compile 32-bit programs.
    if [[ $host_architecture == arm64 ]]; then need_packages gcc-arm-linux-gnueabihf; else need_packages gcc-multilib; fi
    need_packages git python3-dev perl procps iputils-ping libcap2-bin linux-perf bpftool time jq e2fsprogs \
        python3-jsonschema
    # The tests compare the headers of all these architectures.
    need_packages libc6-dev-{amd64,i386,arm64,armhf}-cross
    have node || need_packages nodejs
    have javac || need_packages default-jdk-headless
    need_packages musl-tools python3-flask iproute2 fio curl liburing-dev
    need_strace
    need_strace_clients
    need_pythons
    need_gos
    need_postgresql
    need_packages debuginfod dwz openssl
    # No test may ask the servers that this machine is set up for.
    unset DEBUGINFOD_URLS
    need_guests
}
