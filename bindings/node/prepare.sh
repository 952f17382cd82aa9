#!/bin/sh
# usage: prepare.sh [PACKAGE BUILD], at the root of a clone, where npm runs it.
# Builds the addon, and puts it into the package with the shared libraries that it needs.
set -eu

package=${1:-$PWD}
build=${2:-build-npm}
if ! command -v cmake >/dev/null; then
    echo "Building Tierce needs cmake and a C compiler: on Debian, build-essential and cmake." >&2
    exit 1
fi
cmake -S . -B "$build" -DTIERCE_NODE=ON -DTIERCE_SQL=OFF -DTIERCE_PROGRAM=OFF \
    -DNODE_PROGRAM="${npm_node_execpath:-$(command -v node)}" >/dev/null
cmake --build "$build" --target tierce-node -j "$(nproc)"
addon=$package/bindings/node/addon
rm -rf "$addon"
cmake --install "$build" --component node --prefix "$package" --strip
ldd "$addon/tierce.node" | awk '/libevent|libhiredis/ { print $3 }' | xargs cp -L -t "$addon"
