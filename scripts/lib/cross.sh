# shellcheck shell=bash
# The tools that build for Arm on another machine. Needs common.sh and install.sh.
# shellcheck disable=SC2154

# shellcheck source=scripts/lib/debian.sh
. "$repository/scripts/lib/debian.sh"

# Debian's cross compilers cannot be installed beside gcc-multilib, which the i386 tests need.
# So only their libraries are installed, and they themselves are unpacked into the cache.
unpack_cross_compiler() (
    local directory=$1 triple=$2 version=$3 tool
    say "unpacking gcc for $triple into $directory"
    mkdir -p "$directory/apt" "$directory/usr/lib/gcc-cross" "$directory/bin"
    cd "$directory/apt" || exit
    cp -rs "/usr/$triple" ../usr
    cp -rs "/usr/lib/gcc-cross/$triple" ../usr/lib/gcc-cross
    in_turn apt-get -qq -o APT::Sandbox::User="$(id -un)" download {cpp,gcc,g++}"-$version-$triple" >&2
    unpack_downloads ..
    for tool in gcc g++; do ln -s "../usr/bin/$triple-$tool-$version" "../bin/$tool"; done
    rm -rf "$directory/apt"
)

# Makes sure of $cache/gcc-ARCHITECTURE/bin/gcc, for arm64 or armhf.
need_cross_compiler() {
    local architecture=$1 triple=aarch64-linux-gnu version
    [[ $architecture == armhf ]] && triple=arm-linux-gnueabihf
    have apt-get || die "building for $architecture on this machine needs Debian's cross compilers"
    version=$(gcc -dumpversion)
    need_packages "binutils-$triple" "libc6-dev-$architecture-cross" "libstdc++-$version-dev-$architecture-cross"
    [[ -e $cache/gcc-$architecture/ready ]] || update_package_lists
    fill_once "$cache/gcc-$architecture" unpack_cross_compiler "$triple" "$version"
}

# Unpacks libelf and zlib for arm64. They come from this machine's release, as the cross compiler's libc does.
unpack_arm64_libraries() {
    local directory=$1 release link
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    say "unpacking libelf and zlib for arm64 into $directory"
    unpack_packages "$directory" "$release" arm64 libelf-dev '^libelf1(t64)?$' zlib1g-dev zlib1g libzstd-dev libzstd1
    for link in "$directory"/usr/lib/aarch64-linux-gnu/*.so; do
        if [[ $(readlink "$link") == /* ]]; then ln -sfr "$directory$(readlink "$link")" "$link"; fi
    done
}

# Builds Rust's standard library for arm64 from conda-forge's copy of its source, into a sysroot.
build_arm64_standard_library() {
    local directory=$1 version=$2 source libraries=$1/lib/rustlib/$arm64_triple/lib
    from_conda_forge "rust-src-$version" --no-deps "rust-src=$version" ||
        die "Rust has no standard library for arm64 here; run 'rustup target add $arm64_triple'"
    source=$cache/rust-src-$version/lib/rustlib/src/rust/library
    say "building Rust's standard library for arm64 into $directory"
    mkdir -p "$directory/empty/src" "$libraries"
    cd "$directory/empty" || exit
    printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >Cargo.toml
    touch src/lib.rs
    export RUSTC_BOOTSTRAP=1
    __CARGO_TESTS_ONLY_SRC_ROOT=$source RUSTFLAGS="-Cembed-bitcode=yes --remap-path-prefix=$source=library" \
        cargo build --quiet --release --target "$arm64_triple" --target-dir target -Zbuild-std=std,panic_abort,panic_unwind,test
    cp "target/$arm64_triple"/release/deps/*.rlib "$libraries"
    rm "$libraries"/lib{empty,panic_abort}-*
    # Cargo builds every crate to unwind, and this one has to abort.
    rustc --crate-name panic_abort --crate-type rlib --edition 2024 --target "$arm64_triple" --sysroot "$directory" \
        -O -Cpanic=abort -Cembed-bitcode=yes -Cextra-filename=-abort -Zforce-unstable-if-unmarked --out-dir "$libraries" \
        "$source/panic_abort/src/lib.rs"
    rm -rf "$directory/empty"
}

# Installs what `cargo build --target $arm64_triple` needs, and sets the variables that lead cargo to it.
need_arm64_toolchain() {
    local gcc=$cache/gcc-arm64/bin libraries=$cache/libraries-arm64 name=${arm64_triple//-/_} version flags linker
    need_cross_compiler arm64
    fill_once "$libraries" unpack_arm64_libraries
    flags="-L $libraries/usr/lib/aarch64-linux-gnu"
    version=$(rustc --version | cut -d' ' -f2)
    local sysroot=$cache/rust-std-$version-arm64
    if [[ ! -d $(rustc --print target-libdir --target "$arm64_triple") ]] &&
        { [[ -e $sysroot/ready ]] || ! in_turn rustup target add "$arm64_triple" &>/dev/null; }; then
        fill_once "$sysroot" build_arm64_standard_library "$version"
        flags+=" --sysroot $sysroot"
    fi
    # Rust's own linker is several times as fast as that of binutils.
    linker=$(rustc --print target-libdir)/../bin/gcc-ld
    [[ ! -d $linker ]] || flags+=" -Clink-arg=-B$linker -Clink-arg=-fuse-ld=lld"
    export "CARGO_TARGET_${name^^}_LINKER=$gcc/gcc" "CARGO_TARGET_${name^^}_RUSTFLAGS=$flags" \
        "CC_$name=$gcc/gcc" "CXX_$name=$gcc/g++" "AR_$name=aarch64-linux-gnu-ar" "CFLAGS_$name=-I$libraries/usr/include" \
        "PKG_CONFIG_SYSROOT_DIR_$name=$libraries" "PKG_CONFIG_LIBDIR_$name=$libraries/usr/lib/aarch64-linux-gnu/pkgconfig" \
        "BINDGEN_EXTRA_CLANG_ARGS_$name=-isystem /usr/aarch64-linux-gnu/include"
}

# Installs all that the live tests need to be built for a guest such as 6.12-arm64, and to run in it.
need_arm64_guest() {
    need_arm64_toolchain
    need_cross_compiler armhf
    need_packages qemu-system-arm busybox-static kmod zstd xz-utils
    [[ -e $cache/linux-$1/ready && -e $cache/root-arm64/ready ]] || update_package_lists
    "$repository/scripts/guest" "$1" --path >/dev/null
}
