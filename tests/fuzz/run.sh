#!/usr/bin/env bash
# usage: run.sh [NAME|all] [SECONDS]
# Builds the fuzz targets with libFuzzer, AddressSanitizer and UBSan, and runs one or each of them.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
build=$(dirname "$(dirname "$here")")/build-fuzz
seconds=${2:-60}
mapfile -t names < <(ls "$here/corpus")
if [[ ! $seconds =~ ^[1-9][0-9]*$ || ! " all ${names[*]} " == *" ${1:-all} "* ]]; then
    echo "usage: ./dev fuzz [NAME] [SECONDS], where NAME is one of: all ${names[*]}" >&2
    exit 2
fi
[[ ${1:-all} == all ]] || names=("$1")

cmake -S "$here/../.." -B "$build" -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
    -DTIERCE_DEVELOPER=ON -DTIERCE_FUZZ=ON -DTIERCE_SANITIZE=address,undefined \
    -DCMAKE_C_FLAGS="-O1 -fsanitize=fuzzer-no-link -fsanitize-coverage-ignorelist=$here/unguided.txt" \
    >/dev/null
ninja -C "$build" "${names[@]/#/fuzz-}"

for name in "${names[@]}"; do
    mkdir -p "$build/corpus/$name"
    log=$build/$name.log
    if ! "$build/tests/fuzz-$name" -max_total_time="$seconds" -max_len=4096 -timeout=60 \
        -entropic_scale_per_exec_time=1 -artifact_prefix="$build/$name-" \
        "$build/corpus/$name" "$here/corpus/$name" 2>"$log"; then
        tail -n 60 "$log" >&2
        echo "Fix it, and copy that input to tests/fuzz/corpus/$name/ under a telling name." >&2
        exit 1
    fi
    echo "$name: $(tail -n 1 "$log")"
done
