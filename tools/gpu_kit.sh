#!/bin/bash
# SPDX-License-Identifier: MIT
# Gathers what the GPU's tests and benchmark need into one folder, for a machine with no network.
# That machine brings the C library, the CUDA libraries, and a Python with PyTorch and pytest.
set -euo pipefail

build=$1 kit=$2 data=$3
shift 3

rm -rf "${kit:?}"/{bin,data,lib,python,tests}
mkdir -p "$kit"/{bin,lib,python,tests}
cp "$@" "$kit/tests"
cp "$build"/bin/{fashion_mnist,load_client,tensor_server,tensorctl} "$kit/bin"
cp -r "$build/python/libtensor" "$kit/python"
[[ ! -d $data ]] || cp -r "$data" "$kit/data"

ldd "$@" "$build/bin/fashion_mnist" |
	awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|rt)\.so/ && !seen[$1]++ { print $3 }' |
	xargs -d '\n' cp --dereference --target-directory "$kit/lib"
strip --strip-debug "$kit"/{bin,lib,tests}/* "$kit"/python/libtensor/*.so
echo "The kit is in $kit."
