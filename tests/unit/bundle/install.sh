#!/bin/bash
# Installs the runtime alone, then builds and runs the C example against it, outside the checkout.
set -euo pipefail
cmake=$1 source=$2 build=$3 config=$4
fail() { echo "$1" >&2; exit 1; }

# A sanitized library is larger, and loads only into a sanitized program.
[[ ${BUILT_WITH-} != *-fsanitize* ]] || exit 77

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export LANEWISE_CACHE_DIR=$scratch/cache

"$cmake" --install "$build" --prefix "$scratch/small" --component runtime --strip
library=small/lib/liblanewise-runtime.so.1
size=$(stat -c %s $library)
echo "the runtime has $size bytes"
[[ $config != Release ]] || ((size < 2000000)) || fail "the runtime is over 2 MB"
! readelf -d $library | grep -iE 'NEEDED.*(llvm|mlir|lanewise)' || fail "the runtime needs LLVM"
nm -C "$build/lib/liblanewise-runtime.so" > symbols
! grep -m1 -E '(llvm|mlir)::' symbols || fail "the runtime holds LLVM"
nm -D --defined-only $library > exports
! grep -vE ' (lw_|LANEWISE_[0-9])' exports || fail "the runtime exports more than the C ABI"
grep -q 'lw_launch@@LANEWISE_1' exports
grep -q 'lw_bundle_open@@LANEWISE_1' exports

cp -r "$source/examples/bundle" example
"$cmake" -S example -B example/build -DCMAKE_PREFIX_PATH="$scratch/small"
"$cmake" --build example/build

"$cmake" --install "$build" --prefix "$scratch/whole"
sed -i 's/"sm_90a", "sm_80", //' example/manifest.json
whole/bin/lanewise bundle example/manifest.json -o kernels.lwb
example/build/run_bundle kernels.lwb cpu

# The same program links against the whole library.
sed -i 's/Lanewise::runtime/Lanewise::lanewise/' example/CMakeLists.txt
"$cmake" -S example -B example/build -ULanewise_DIR -DCMAKE_PREFIX_PATH="$scratch/whole"
"$cmake" --build example/build
example/build/run_bundle kernels.lwb cpu
