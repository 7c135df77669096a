#!/bin/sh
# SPDX-License-Identifier: MIT
# The guest's first process: makes the host's files the root, and hands over to guest.sh.
set -e

for module in /modules/*; do
	[ ! -f "$module" ] || insmod "$module"
done
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs devtmpfs /host/dev
mount -t tmpfs -o mode=755 tmpfs /host/run
cp -a /vm /host/run
exec switch_root /host /bin/bash /run/vm/guest.sh
