#!/bin/bash
# SPDX-License-Identifier: MIT
# Gathers what the GPU's tests and benchmark need into one folder, for a machine with no network.
# That machine brings the C and C++ libraries, the GPU's driver and, for CUDA, its libraries and a
# Python with PyTorch and pytest.
set -euo pipefail

build=$1 kit=$2 data=$3
shift 3

rm -rf "${kit:?}"/{bin,data,lib,python,tests}
mkdir -p "$kit"/{bin,lib,python,tests}
cp "$@" "$kit/tests"
cp "$build"/bin/{fashion_mnist,tensorctl} "$kit/bin"
cp -r "$build/python/libtensor" "$kit/python"
[[ ! -d $data ]] || cp -r "$data" "$kit/data"

# Vulkan's loader and shaderc are opened by name, so no program lists them.
opened=()
for name in libtensor-shaderc.so libshaderc_shared.so.1 libshaderc.so.1 libvulkan.so.1; do
	path=$build/lib/$name
	[[ -f $path ]] || path=$(${CC:-cc} -print-file-name="$name")
	[[ ! -f $path ]] || opened+=("$path")
done
((!${#opened[@]})) || cp --dereference "${opened[@]}" "$kit/lib"
rm -f "$kit/python/libtensor/libtensor-shaderc.so"

ldd "${opened[@]}" "$@" "$build/bin/fashion_mnist" |
	awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|rt|stdc\+\+|gcc_s)\.so/ && !seen[$1]++ { print $3 }' |
	xargs -d '\n' cp --dereference --target-directory "$kit/lib"
strip --strip-debug "$kit"/{bin,lib,tests}/* "$kit"/python/libtensor/*.so
echo "The kit is in $kit."
