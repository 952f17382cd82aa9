#!/usr/bin/env bash
# usage: sysroot.sh FOLDER PACKAGE... Unpacks Debian's arm64 packages, and all that they depend on,
# into FOLDER. apt keeps its state in a scratch folder, so this machine's packages are not touched.
set -euo pipefail

sysroot=$1
wanted=${*:2}
[[ $(cat "$sysroot/packages" 2>/dev/null) != "$wanted" ]] || exit 0
echo "Unpacking arm64 packages into $sysroot" >&2

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch"/{lists,archives}/partial
touch "$scratch/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64
    -o Dir::State="$scratch" -o Dir::State::status="$scratch/status" -o Dir::Cache="$scratch"
    -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true)
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends "${@:2}"

rm -rf "$sysroot"
mkdir -p "$sysroot"
for package in "$scratch"/archives/*.deb; do
    dpkg-deb --extract "$package" "$sysroot"
done
# An absolute link would lead to this machine's own file.
find "$sysroot" -type l -lname '/*' -printf '%p\0%l\0' |
    while read -rd '' link && read -rd '' target; do
        ln -sfnr "$sysroot$target" "$link"
    done
echo "$wanted" >"$sysroot/packages"
