# shellcheck shell=bash
# Fetches Debian's kernels for guests. Needs common.sh.
# shellcheck disable=SC2154

# The address of the mirror that this machine uses for Debian's archive, or for its security archive.
debian_mirror() {
    local archive=$1
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 -E "/$archive(\.list)?/?$" ||
        die "apt has no source for the archive '$archive', which the guests' kernels come from"
}

# The line of sources.list that has the kernels of a series.
kernel_source() {
    local mirror
    case $1 in
    5.10*) mirror=$(debian_mirror debian) && echo "deb $mirror bullseye main" ;;
    6.1 | 6.1-rt | 6.12 | 6.12-rt) mirror=$(debian_mirror debian-security) && echo "deb $mirror bookworm-security main" ;;
    *) mirror=$(debian_mirror debian) && echo "deb $mirror trixie-backports main" ;;
    esac
}

# Runs apt-get or apt-cache on the lists in the current directory, so that the machine's own stay as they are.
private_apt() {
    "$1" -o Dir::State::Lists="$PWD/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/cache" \
        -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o APT::Architecture=amd64 -o APT::Architectures=amd64 -o Acquire::Languages=none \
        -o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# Unpacks the newest kernel of a series into the current directory, and prints its release.
download_kernel() (
    local series=$1 version=${1%-rt} flavour=amd64 release package packages
    [[ $series == *-rt ]] && flavour=rt-amd64
    mkdir -p apt/lists/partial apt/cache/archives/partial
    cd apt || exit
    kernel_source "$series" >sources.list || exit
    private_apt apt-get -qq update >&2 || exit
    release=$(private_apt apt-cache pkgnames linux-image- |
        sed -nE "s/^linux-image-(${version/./\\.}\.[0-9]+[-+](deb)?[0-9]+-$flavour)$/\1/p" | sort -V | tail -n1)
    [[ $release ]] || die "Debian's archive has no Linux $series"
    say "fetching Linux $release"
    # Newer kernels come in several packages, and linux-image only depends on them.
    mapfile -t packages < <(private_apt apt-cache pkgnames linux- |
        grep -xE "linux-(image|base|binary|modules)-${release/+/\\+}")
    private_apt apt-get -qq download "${packages[@]}" >&2 || exit
    for package in ./*.deb; do dpkg -x "$package" .. || exit; done
    cd .. && rm -rf apt
    echo "$release"
)

# Unpacks the ELF kernel from a bzImage: emulating its decompressor would double the time to boot.
extract_vmlinux() {
    local image=$1 sectors offset length
    read -r sectors < <(od -An -tu1 -j $((0x1f1)) -N1 "$image")
    read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
    # The payload's last four bytes are its unpacked size.
    dd if="$image" iflag=skip_bytes,count_bytes skip=$(((sectors + 1) * 512 + offset)) \
        count=$((length - 4)) bs=1M status=none | zstd -dc
}

# Fills a directory with a series' kernel, its modules, and those that a guest needs to reach the host's files.
fetch_kernel() {
    local series=$1 directory=$2 release image module index=10
    rm -rf "$directory"
    mkdir -p "$directory/initramfs/modules"
    cd "$directory" || exit
    release=$(download_kernel "$series")
    [[ -e lib ]] || ln -s usr/lib lib
    # No guest has such hardware, and indexing its modules would take most of the time.
    rm -rf "lib/modules/$release/kernel/"{sound,drivers/{gpu,media,net/{ethernet,wireless},iio,infiniband,scsi,staging,usb}}
    depmod -b . "$release"
    image=boot/vmlinuz-$release
    [[ -e $image ]] || image=lib/modules/$release/vmlinuz
    extract_vmlinux "$image" >vmlinux
    while read -r module; do
        xz -dcf "$module" >"initramfs/modules/$index.ko"
        index=$((index + 1))
    done < <(modprobe -d "$directory" -S "$release" --show-depends -a virtio_pci virtio_console 9pnet_virtio 9p |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
    touch ready
}
