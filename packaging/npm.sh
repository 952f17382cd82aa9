#!/usr/bin/env bash
# usage: npm.sh FOLDER. Makes a tarball for npm that needs no compiler and no system package.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$1"
folder=$(cd "$1" && pwd)
package=$folder/npm/package
rm -rf "$package"
mkdir -p "$package/bindings/node" "$package/licenses"
cd "$root"
sh bindings/node/prepare.sh "$package" "$folder/npm/build" >/dev/null
cp -r bindings/node/lib "$package/bindings/node"
cp LICENSE "$package"
cp docs/node.md "$package/README.md"
node -p 'JSON.stringify({ ...require("./package.json"), scripts: {}, cpu: [process.arch] }, null, 2)' \
    >"$package/package.json"

# The licences of the libraries in it travel with them.
for library in libevent libhiredis libssl libxxhash; do
    cp "/usr/share/doc/$library-dev/copyright" "$package/licenses/$library"
done
cp /usr/share/common-licenses/Apache-2.0 "$package/licenses"

tarball=$folder/$(node -p '["tierce", require("./package.json").version, process.arch].join("-")').tgz
tar -czf "$tarball" --owner=0 --group=0 -C "$folder/npm" package
echo "$tarball"
