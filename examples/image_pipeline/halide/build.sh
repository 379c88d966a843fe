#!/usr/bin/env bash
# Builds the programs plain, profiled and no_profiling in build/, with the library in Halide's wheel.
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)
halide=$(python3 -c 'import halide; print(halide.install_dir())')
mkdir -p build
cd build
compile=(c++ -std=c++17 -I"$halide/include")

"${compile[@]}" "$source/generate.cpp" -L"$halide/lib64" -lHalide -Wl,-rpath,"$halide/lib64" -o generate
./generate runtime
"${compile[@]}" -O2 -c "$source/main.cpp"
for build in plain profiled no_profiling; do
    ./generate "$build"
    c++ main.o "$build.a" runtime.o -pthread -ldl -o "$build"
done
