# shellcheck shell=bash
# Fetches Debian's kernels for guests. Needs common.sh and debian.sh.
# shellcheck disable=SC2154

# The suite that has the kernels of a series.
kernel_suite() {
    case $1 in
    5.10*) echo bullseye ;;
    6.1 | 6.1-rt | 6.12 | 6.12-rt) echo bookworm-security ;;
    *) echo trixie-backports ;;
    esac
}

# Unpacks the newest kernel of a series into the current directory, and prints its release.
download_kernel() (
    local series=$1 architecture=$2 version=${1%-rt} flavour=$2 release packages
    [[ $series == *-rt ]] && flavour=rt-$architecture
    mkdir apt && cd apt || exit
    open_suite "$(kernel_suite "$series")" "$architecture" || exit
    release=$(private_apt apt-cache pkgnames linux-image- |
        sed -nE "s/^linux-image-(${version/./\\.}\.[0-9]+[-+](deb)?[0-9]+-$flavour)$/\1/p" | sort -V | tail -n1)
    [[ $release ]] || die "Debian's archive has no Linux $series for $architecture"
    say "fetching Linux $release"
    # Newer kernels come in several packages, and linux-image only depends on them.
    mapfile -t packages < <(private_apt apt-cache pkgnames linux- |
        grep -xE "linux-(image|base|binary|modules)-${release/+/\\+}")
    private_apt apt-get -qq download "${packages[@]}" >&2 || exit
    unpack_downloads .. || exit
    cd .. && rm -rf apt
    echo "$release"
)

decompress_part() { dd if="$1" iflag=skip_bytes,count_bytes skip="$2" count="$3" bs=1M status=none | zstd -dc; }

# Unpacks the ELF kernel from a bzImage: emulating its decompressor would double the time to boot.
extract_amd64_kernel() {
    local image=$1 sectors offset length
    read -r sectors < <(od -An -tu1 -j $((0x1f1)) -N1 "$image")
    read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
    # The payload's last four bytes are its unpacked size.
    decompress_part "$image" $(((sectors + 1) * 512 + offset)) $((length - 4))
}

# An arm64 kernel is either plain, or packed into an EFI program that QEMU 7.2 cannot start.
extract_arm64_kernel() {
    local image=$1 offset length
    if [[ $(od -An -c -j4 -N4 "$image" | tr -d ' ') == zimg ]]; then
        read -r offset length < <(od -An -tu4 -j8 -N8 "$image")
        decompress_part "$image" "$offset" "$length"
    else
        zstd -dcf "$image"
    fi
}

# Fills a directory with a series' kernel, its modules, and those that a guest needs to reach the host's files.
fetch_kernel() {
    local directory=$1 series=$2 architecture=$3 release image module index=10
    mkdir -p "$directory/initramfs/modules"
    cd "$directory" || exit
    release=$(download_kernel "$series" "$architecture")
    [[ -e lib ]] || ln -s usr/lib lib
    # No guest has such hardware, and indexing its modules would take most of the time.
    rm -rf "lib/modules/$release/kernel/"{sound,drivers/{gpu,media,net/{ethernet,wireless},iio,infiniband,scsi,staging,usb}}
    depmod -b . "$release"
    image=boot/vmlinuz-$release
    [[ -e $image ]] || image=lib/modules/$release/vmlinuz
    "extract_${architecture}_kernel" "$image" >vmlinux
    while read -r module; do
        xz -dcf "$module" >"initramfs/modules/$index.ko"
        index=$((index + 1))
    done < <(modprobe -d "$directory" -S "$release" --show-depends -a virtio_pci virtio_console 9pnet_virtio 9p |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }')
}
