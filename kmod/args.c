// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Moving ioctl structs, which state their size, to and from user space. */
#include <linux/minmax.h>
#include <linux/uaccess.h>

#include "args.h"

struct tm_header {
	u32 size;
	u32 flags;
};

int tm_read_args(void *args, size_t size, size_t first_size, u32 flags, const void __user *from)
{
	struct tm_header *header = args;
	u32 given;
	int err;

	if (get_user(given, (const u32 __user *)from))
		return -EFAULT;
	if (given < first_size)
		return -EINVAL;
	if (given > PAGE_SIZE)
		return -E2BIG;
	err = copy_struct_from_user(args, size, from, given);
	if (err)
		return err;
	/* Another thread may have changed the size between the two reads. */
	header->size = given;
	return header->flags & ~flags ? -EINVAL : 0;
}

int tm_write_args(void __user *to, const void *args, size_t size)
{
	const struct tm_header *header = args;

	return copy_to_user(to, args, min_t(size_t, size, header->size)) ? -EFAULT : 0;
}
