#!/usr/bin/env bash
# in-debian.sh FOLDER COMMAND FILE...
#
# Runs COMMAND in a fresh, minimal Debian of this machine's release, in a folder with copies of the
# files. FOLDER keeps debootstrap's result for the next time. DEBIAN_MIRROR may name a mirror.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Mounts and processes are in namespaces of their own, so none outlasts the command.
if [[ ${1:-} == --enter ]]; then
    mount --bind "$2" "$2"
    cd "$2"
    mount -t proc proc proc
    mount --rbind /sys sys
    mount --rbind /dev dev
    mount -t tmpfs tmpfs dev/shm
    pivot_root . mnt
    cd /srv
    hash -r
    umount --lazy /mnt
    env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
        ${http_proxy:+"http_proxy=$http_proxy"} bash -ec "$3"
    exit
fi

[[ $(id -u) == 0 ]] || { echo "$0 needs root" >&2 && exit 1; }
folder=$(realpath --canonicalize-missing "$1")
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
base=$folder/$release.tar
mkdir -p "$folder"
root=$(mktemp -d "$folder/root.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

if [[ -e $base ]]; then
    tar -xpf "$base" --numeric-owner -C "$root"
else
    echo "Bootstrapping Debian $release"
    unshare --mount debootstrap --variant=minbase "$release" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} \
        >"$folder/debootstrap.log" || { tail "$folder/debootstrap.log" >&2 && exit 1; }
    rm -f "$root"/var/cache/apt/archives/*.deb
    tar -cf "$base.partial" --numeric-owner -C "$root" .
    mv "$base.partial" "$base"
fi

cp /etc/hosts /etc/resolv.conf "$root/etc"
cp "${@:3}" "$root/srv"
unshare --mount --pid --kill-child "$0" --enter "$root" "$2"
