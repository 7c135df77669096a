/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Moving ioctl structs, which state their size, to and from user space. */
#ifndef TENSORMEM_ARGS_H
#define TENSORMEM_ARGS_H

#include <linux/types.h>

#include "tensormem.h"

/*
 * @first_size is the size of the struct's first version, and @flags are the flags that are valid.
 */
int tm_read_args(void *args, size_t size, size_t first_size, u32 flags, const void __user *from);

/* Writes no more than the caller's struct holds. */
int tm_write_args(void __user *to, const void *args, size_t size);

/* @last is the last member of the struct's first version. */
#define tm_read(args, last, flags, from) \
	tm_read_args(&(args), sizeof(args), offsetofend(typeof(args), last), flags, from)
#define tm_write(to, args) tm_write_args(to, &(args), sizeof(args))

#endif
