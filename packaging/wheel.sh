#!/usr/bin/env bash
# usage: wheel.sh FOLDER. Makes a wheel that holds the shared libraries which it needs.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/tierce/wheel
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

[[ -x $tools/bin/pip ]] || /usr/bin/python3 -m venv "$tools"
# Later releases of auditwheel refuse Debian 12's patchelf.
"$tools/bin/pip" install -q 'auditwheel==6.1.*' wheel
"$tools/bin/pip" wheel -q --no-deps --wheel-dir "$scratch/plain" "$root"

# Their licences travel with them.
"$tools/bin/wheel" unpack --dest "$scratch/unpacked" "$scratch"/plain/*.whl >/dev/null
licences=$(echo "$scratch"/unpacked/*/*.dist-info/licenses)
for package in libevent-dev libhiredis-dev libssl-dev libxxhash-dev; do
    cp "/usr/share/doc/$package/copyright" "$licences/${package%-dev}"
done
cp /usr/share/common-licenses/Apache-2.0 "$licences"
"$tools/bin/wheel" pack --dest-dir "$scratch/plain" "$scratch"/unpacked/* >/dev/null

glibc=$(getconf GNU_LIBC_VERSION | sed -E 's/.* //; s/\./_/')
"$tools/bin/auditwheel" repair --plat "manylinux_${glibc}_$(uname -m)" --wheel-dir "$1" \
    "$scratch"/plain/*.whl
