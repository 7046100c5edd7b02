# shellcheck shell=bash
# Fetches Debian's packages of any release and architecture, without installing them. Needs common.sh.
# shellcheck disable=SC2154

# The address of the mirror that this machine uses for Debian's archive, or for its security archive.
debian_mirror() {
    local archive=$1
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 -E "/$archive(\.list)?/?$" ||
        die "apt has no source for Debian's archive '$archive', which guests and arm64 libraries come from"
}

# The line of sources.list for a suite, such as trixie or bookworm-security.
debian_source() {
    local suite=$1 archive=debian mirror
    [[ $suite == *-security ]] && archive=debian-security
    mirror=$(debian_mirror "$archive") && echo "deb $mirror $suite main"
}

# Makes the current directory that of private_apt, for a suite and its architectures, such as arm64,armhf.
open_suite() {
    local suite=$1 architectures=$2
    mkdir -p lists/partial cache/archives/partial
    debian_source "$suite" >sources.list || return
    printf 'APT::Architecture "%s";\nAPT::Architectures "%s";\n' "${architectures%%,*}" "$architectures" >apt.conf
    private_apt apt-get -qq update >&2
}

# Runs apt-get or apt-cache on the lists in the current directory, so that the machine's own stay as they are.
private_apt() {
    "$1" -c "$PWD/apt.conf" -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/cache" \
        -o Dir::Cache::pkgcache=packages.bin -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true "${@:2}"
}

# Unpacks the packages that have been downloaded to the current directory.
unpack_downloads() {
    find . -name '*.deb' -print0 | xargs -0 -I{} dpkg -x {} "$1"
}

# usage: unpack_packages DIRECTORY SUITE ARCHITECTURES [--with-dependencies] PACKAGE...
unpack_packages() (
    local directory=$1 suite=$2 architectures=$3 fetch=(download)
    shift 3
    [[ $1 == --with-dependencies ]] && fetch=(install -y --download-only --no-install-recommends) && shift
    mkdir -p "$directory/apt" && cd "$directory/apt" && open_suite "$suite" "$architectures" &&
        private_apt apt-get -qq "${fetch[@]}" "$@" >&2 && unpack_downloads .. && rm -rf "$directory/apt"
)
