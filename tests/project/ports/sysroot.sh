#!/usr/bin/env bash
# Unpacks Debian's arm64 libraries into FOLDER, for a cross build. apt works from lists of its own,
# so this needs no root, and the machine's packages stay as they are.
set -euo pipefail

root=$(realpath -m "${1:?usage: sysroot.sh FOLDER}")
wanted=(check libarchive-dev libjansson-dev libutf8proc-dev libhdf5-dev libmpich-dev
    libhwloc-dev libopenblas-pthread-dev libprotobuf-c-dev libyaml-dev zlib1g-dev)
# The cross compiler brings its own.
unwanted='^lib(c6?-dev|c-dev-bin|(gcc|gfortran|stdc\+\+)-[0-9]+-dev|[a-z]*san[0-9]+|perl.*)$'

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache
touch status
apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work/cache" "$@"
}

apt update || true # an unrelated source may be broken
apt install --simulate --no-install-recommends "${wanted[@]}" |
    awk '$1 == "Inst" && $2 ~ /^(z?lib|check$)/ { print $2 }' | grep -Ev "$unwanted" >names
mapfile -t names <names
apt download "${names[@]}"
for package in *.deb; do dpkg-deb --extract "$package" unpacked; done

# Links must stay inside, and those that the packages' scripts would make are missing.
cd unpacked
find . -type l -lname '/*' | while read -r link; do ln -sfnr ".$(readlink "$link")" "$link"; done
libraries=usr/lib/aarch64-linux-gnu
ln -sr $libraries/openblas-pthread/libopenblas.so.0 $libraries/
ln -sr $libraries/openblas-pthread/pkgconfig/openblas.pc $libraries/pkgconfig/
ln -s hdf5-serial.pc $libraries/pkgconfig/hdf5.pc
mkdir -p "$(dirname "$root")"
mv -T "$work/unpacked" "$root"
