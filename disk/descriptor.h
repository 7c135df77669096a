/* SPDX-License-Identifier: MIT */
/* Opening a file or a block device for transfers. */
#ifndef LT_DISK_DESCRIPTOR_H
#define LT_DISK_DESCRIPTOR_H

#include <sys/stat.h>

#include "disk/base.h"

/* Returns a descriptor and fills `facts`, or returns -1. `flags` are those of open(). */
int descriptor_open(const char *op, const char *path, int flags, struct stat *facts);

/* Turns O_DIRECT on, and returns whether the file system allows that. */
bool descriptor_bypass_cache(int fd);

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

#endif
