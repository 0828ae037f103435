# What the scripts that make packages share. Each fills $root, and then calls `pack`.
export LC_ALL=C
umask 022
here=$(dirname "${BASH_SOURCE[0]}")
repository=$here/../..
version=${DEB_VERSION:-$(sed -n 's/^version = "\(.*\)"$/\1/p' "$repository/Cargo.toml")}
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# From the file itself, so that programs built for a Pi can be packaged anywhere.
architecture_of() {
    case $(readelf --file-header "$1" 2>/dev/null) in
    *X86-64*) echo amd64 ;;
    *AArch64*) echo arm64 ;;
    *ARM*hard-float*) echo armhf ;;
    *ELF64*RISC-V*) echo riscv64 ;;
    *) fail "$1 is not a program for amd64, arm64, armhf or riscv64" ;;
    esac
}

# Sets $architecture, and $libraries to what those programs depend on.
examine() {
    local program found glibc
    command -v readelf >/dev/null || fail "readelf is missing; install binutils"
    architecture=
    for program; do
        [[ -f $program ]] || fail "there is no $program"
        found=$(architecture_of "$program")
        [[ ${architecture:=$found} == "$found" ]] || fail "$program is for $found, and $1 for $architecture"
    done
    glibc=$(readelf --version-info "$@" | sed -n 's/.*Name: GLIBC_\([0-9][0-9.]*\).*/\1/p' | sort -V | tail -n 1)
    # A static program needs neither.
    libraries=${glibc:+libc6 (>= $glibc), libgcc-s1}
}

# pack NAME OUTPUT_FOLDER, with the control file's other fields on standard input. It prints the package's path.
pack() {
    local size package=$2/${1}_${version}_$architecture.deb
    install -D -m 644 "$repository/LICENSE" "$root/usr/share/doc/$1/copyright"
    size=$(du -sk --apparent-size --exclude DEBIAN "$root" | cut -f 1)
    mkdir -p "$root/DEBIAN" "$2"
    (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    cat >"$root/DEBIAN/control" <<CONTROL
Package: $1
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Switchyard} <${DEBEMAIL:-root@localhost}>
Installed-Size: $size
Section: net
Priority: optional
$(sed '/^Depends: *$/d')
CONTROL
    # Ubuntu's default is zstd, which Debian 11 cannot read.
    DPKG_DEB_COMPRESSOR_TYPE=${DPKG_DEB_COMPRESSOR_TYPE:-xz} dpkg-deb --root-owner-group --build "$root" "$package" >&2
    echo "$package"
}
