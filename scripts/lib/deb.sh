# shellcheck shell=bash
# Puts a static rtrace into a Debian package. Needs common.sh.
# shellcheck disable=SC2154

# shellcheck source=scripts/lib/copyright.sh
. "$repository/scripts/lib/copyright.sh"

put() { install -Dm644 /dev/stdin "$root/$1"; }

put_copyright() {
    local architecture=$1 triple=$2 documents=/usr/share/doc cross=''
    if [[ $architecture != "$host_architecture" ]]; then
        documents=$cache/libraries-$architecture/usr/share/doc cross=-$architecture-cross
    fi
    write_copyright "$triple" \
        glibc "/usr/share/doc/libc6-dev$cross/copyright" \
        libelf "$documents/libelf-dev/copyright" \
        zlib "$documents/zlib1g-dev/copyright" \
        libgcc "/usr/share/doc/libgcc-$(gcc -dumpversion)-dev$cross/copyright" >"$root/usr/share/doc/rtrace/copyright"
    put usr/share/doc/rtrace/copyright-rust.html <"$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html"
}

# usage: build_deb BINARY ARCHITECTURE TRIPLE DIRECTORY
build_deb() (
    local binary=$1 architecture=$2 triple=$3 run=("$1") version maintainer root
    [[ $architecture == "$host_architecture" ]] || run=(qemu-aarch64 "$binary")
    version=$("${run[@]}" --version | cut -d' ' -f2)
    maintainer="${DEBFULLNAME:-rtrace developers} <${DEBEMAIL:-rtrace@localhost}>"
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    chmod 755 "$root"
    umask 022
    cd "$repository" || exit

    install -D "$binary" "$root/usr/bin/rtrace"
    ln -s rtrace "$root/usr/bin/rstrace"
    "${run[@]}" --man | gzip -9n | put usr/share/man/man1/rtrace.1.gz
    ln -s rtrace.1.gz "$root/usr/share/man/man1/rstrace.1.gz"
    "${run[@]}" --completions bash | put usr/share/bash-completion/completions/rtrace
    "${run[@]}" --completions zsh | put usr/share/zsh/vendor-completions/_rtrace
    "${run[@]}" --completions fish | put usr/share/fish/vendor_completions.d/rtrace.fish
    install -Dm644 -t "$root/usr/share/doc/rtrace" README.md
    install -Dm644 -t "$root/usr/share/doc/rtrace/docs" docs/*.*
    install -Dm644 -t "$root/usr/share/doc/rtrace/docs/internals" docs/internals/*
    put_copyright "$architecture" "$triple"
    gzip -9n <<END | put usr/share/doc/rtrace/changelog.gz
rtrace ($version) unstable; urgency=medium

  * Built by scripts/package. The project's git log lists the changes.

 -- $maintainer  $(git log -1 --format=%cD 2>/dev/null || date -R)
END
    put usr/share/lintian/overrides/rtrace <<END
# The binary is static so that one file runs on any distribution.
rtrace: embedded-library
rtrace: shared-library-lacks-prerequisites
rtrace: statically-linked-binary
END
    [[ ${DEBEMAIL-} ]] || cat >>"$root/usr/share/lintian/overrides/rtrace" <<END
# The project has no mail address. Whoever publishes this package sets DEBEMAIL.
rtrace: bogus-mail-host
rtrace: bogus-mail-host-in-debian-changelog
END
    put DEBIAN/control <<END
Package: rtrace
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Section: devel
Priority: optional
Description: syscall tracer built on eBPF
 rtrace prints the system calls of programs with their arguments decoded,
 at a small cost to the programs. Without root, or before Linux 6.1, it uses
 ptrace, which is slower.
END
    (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) | put DEBIAN/md5sums
    dpkg-deb --root-owner-group --build "$root" "$4" >&2
)
