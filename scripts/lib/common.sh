# shellcheck shell=bash
# What every script needs: where things are, and how to speak and to get root.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${RTRACE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rtrace}
target=${CARGO_TARGET_DIR:-$repository/target}
PATH=$PATH:/usr/sbin:/sbin:${CARGO_HOME:-$HOME/.cargo}/bin
# This machine's architecture, by Debian's name for it.
case $(uname -m) in
x86_64) host_architecture=amd64 ;;
aarch64) host_architecture=arm64 ;;
*) host_architecture=$(uname -m) ;;
esac
arm64_triple=aarch64-unknown-linux-gnu
export repository cache target host_architecture arm64_triple

say() { echo "${0##*/}: $*" >&2; }

die() {
    say "$@"
    exit 125
}

have() { command -v "$1" >/dev/null; }

# Runs `FUNCTION DIRECTORY [ARG...]` to fill a directory of the cache, unless that has been done.
# The caller must not test its status, which would turn `set -e` off for the function.
fill_once() {
    local directory=$1
    [[ -e $directory/ready ]] && return
    mkdir -p "$cache"
    (
        flock 9
        [[ -e $directory/ready ]] && exit
        rm -rf "$directory"
        mkdir "$directory"
        "$2" "$directory" "${@:3}"
        touch "$directory/ready"
    ) 9>"$directory.lock"
}

# Runs a command as root, keeping the variables that rtrace and its tests read.
as_root() {
    if ((EUID == 0)); then
        "$@"
        return
    fi
    have sudo || die "'$1' needs root, and there is no sudo"
    local settings
    mapfile -d '' settings < <(project_environment)
    sudo env "${settings[@]}" "$@"
}

# NAME=VALUE, ended by NUL, for each variable that crosses into sudo and into guests.
project_environment() {
    printf 'RTRACE_CACHE=%s\0' "$cache"
    env -0 | grep -zE '^(PATH|LANG|CI|NO_COLOR|STRACE|RTRACE_\w+|RUST_\w+)='
}

# Points STRACE at the copy that scripts/test installs, unless it is set.
if [[ -z ${STRACE-} && -x $cache/strace/bin/strace ]]; then
    export STRACE=$cache/strace/bin/strace
fi

# Builds the live tests, with these further cargo flags, and prints the path of their binary.
build_live_tests() {
    cargo test --manifest-path "$repository/Cargo.toml" --workspace --test live --no-run \
        --message-format json-render-diagnostics "$@" |
        grep -oP '"executable":"\K[^"]*/deps/live-[^"]*'
}

# Builds rtrace in a cargo profile, and prints its path.
build_rtrace() {
    cargo build --manifest-path "$repository/Cargo.toml" --locked --bin rtrace --profile "$1" "${@:2}" >&2 &&
        echo "$target/$1/rtrace"
}
