# shellcheck shell=bash
# Writes the copyright file of the static binary. Needs common.sh.
# shellcheck disable=SC2154

heading() { printf '\n========================================================================\n%s\n\n' "$*"; }

# Prints a licence file. Debian has the long common licences already, and asks packages not to repeat them.
quote_licence() {
    if grep -qE '^\s*TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION' "$1"; then
        sed '/limitations under the License/q' "$1" | grep -E '^\s*Copyright .*[0-9]{4}' || true
        echo 'The Apache License 2.0 is in /usr/share/common-licenses/Apache-2.0.'
        # Some files go on with exceptions, or with further licences.
        sed '0,/limitations under the License/d' "$1"
    else
        tr -d '\r' <"$1"
    fi
    echo
}

# Prints "NAME VERSION", licence, authors and directory, with tabs between, for each crate that is linked in.
linked_crates() {
    local triple=$1 manifest=$repository/Cargo.toml linked
    linked=$(cargo tree --manifest-path "$manifest" --locked --package rtrace --target "$triple" \
        --edges normal,no-proc-macro --prefix none --format '{p}')
    cargo metadata --manifest-path "$manifest" --locked --format-version 1 --filter-platform "$triple" |
        jq -r --arg linked "$linked" '
            ($linked | split("\n") | map(split(" ")[:2] | join(" "))) as $names
            | .packages[] | select(.source) | "\(.name) v\(.version)" as $name | select($names | index($name))
            | [$name, .license // error("\($name) names no licence"),
               (.authors | if length > 0 then join(", ") else "its contributors" end),
               (.manifest_path | rtrimstr("/Cargo.toml"))] | @tsv'
}

# The C libraries that crates build from their own copies, with the licence under which rtrace uses each.
declare -A bundled_licences=(
    ['libbpf-sys']=libbpf/LICENSE.BSD-2-Clause
    ['libipt-sys']=libipt/LICENSE
    ['ring']=third_party/fiat/LICENSE
    ['zstd-sys']=zstd/LICENSE
)

describe_crates() {
    local triple=$1 crates name licence authors directory files file bundled
    crates=$(linked_crates "$triple")
    while IFS=$'\t' read -r name licence authors directory; do
        heading "The crate $name"
        printf 'Authors: %s\nLicense: %s\n\n' "$authors" "$licence"
        mapfile -t files < <(find "$directory" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|copyright\|notice\)[^/]*' | sort)
        for file in "${files[@]}"; do quote_licence "$file"; done
        if ((${#files[@]} == 0)); then
            [[ $licence == *MIT* && $licence != *AND* ]] || die "$name has no licence file, and is not under the MIT licence"
            echo "The crate has no licence file. The terms of the MIT licence are at the top of this file."
        fi
        bundled=${bundled_licences[${name% *}]-}
        if [[ $bundled ]]; then
            heading "The C library $(basename "${bundled%/*}"), as $name holds it"
            quote_licence "$directory/$bundled"
        elif [[ $(find "$directory" -name '*.c' -not -path '*/tests/*' -print -quit) ]] &&
            grep -q '^links = ' "$directory/Cargo.toml"; then
            die "$name holds a C library; add its licence to bundled_licences in scripts/lib/copyright.sh"
        fi
    done <<<"$crates"
}

# usage: write_copyright TRIPLE [LIBRARY ITS_COPYRIGHT_FILE]...
write_copyright() {
    local triple=$1
    shift
    cat <<END
rtrace is linked statically. This file covers rtrace and all that is linked into it.

rtrace itself is under the MIT licence or the Apache License 2.0, as you choose.

END
    quote_licence "$repository/LICENSE-MIT"
    quote_licence "$repository/LICENSE-APACHE"
    heading "The standard library of $(rustc --version)"
    cat <<END
Copyright: The Rust Project Developers
License: (MIT OR Apache-2.0) AND Unicode-3.0

The notices of its parts, and of the crates that it holds, are in
/usr/share/doc/rtrace/copyright-rust.html.
END
    while (($#)); do
        heading "The C library $1, as Debian describes it"
        cat "$2"
        shift 2
    done
    describe_crates "$triple"
}
