// SPDX-License-Identifier: GPL-2.0 OR MIT
/* /dev/tensormem, where buffers are made. */
#include <linux/dma-buf.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/seq_file.h>

#include "args.h"
#include "buffer.h"
#include "module.h"

static long tm_ioctl_info(void __user *user)
{
	unsigned long limit = tm_memlock_limit();
	struct tensormem_info args;
	int err = tm_read(args, max_contiguous_bytes, 0, user);

	if (err || args.reserved)
		return err ?: -EINVAL;
	args.abi_version = TENSORMEM_ABI_VERSION;
	args.locked_bytes = (u64)atomic_long_read(&current_user()->locked_vm) << PAGE_SHIFT;
	args.limit_bytes = limit == ULONG_MAX ? U64_MAX : (u64)limit << PAGE_SHIFT;
	args.max_contiguous_bytes = TM_MAX_CONTIGUOUS_BYTES;
	return tm_write(user, args);
}

static long tm_ioctl_pin(void __user *user)
{
	struct tensormem_pin args;
	struct tm_buffer *buffer;
	int err = tm_read(args, length, TENSORMEM_PIN_READ_ONLY, user);

	if (err)
		return err;
	buffer = tm_pin(args.address, args.length, args.flags & TENSORMEM_PIN_READ_ONLY);
	return IS_ERR(buffer) ? PTR_ERR(buffer) : tm_export(buffer);
}

static long tm_ioctl_allocate(void __user *user)
{
	struct tensormem_allocate args;
	struct tm_buffer *buffer;
	int err = tm_read(args, reserved, TENSORMEM_ALLOCATE_CONTIGUOUS, user);

	if (err || args.reserved)
		return err ?: -EINVAL;
	buffer = tm_allocate(args.length, args.node, args.flags & TENSORMEM_ALLOCATE_CONTIGUOUS);
	return IS_ERR(buffer) ? PTR_ERR(buffer) : tm_export(buffer);
}

static long tm_ioctl_query(void __user *user)
{
	struct tensormem_query args;
	struct tm_buffer *buffer;
	struct dma_buf *dmabuf;
	int err = tm_read(args, reserved, 0, user);

	if (err || args.reserved)
		return err ?: -EINVAL;
	dmabuf = dma_buf_get(args.fd);
	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	buffer = tm_buffer_of(dmabuf);
	if (buffer) {
		args.node = buffer->node;
		args.length = tm_buffer_length(buffer);
		args.properties = buffer->properties;
		if (tm_is_detached(buffer))
			args.properties |= TENSORMEM_BUFFER_DETACHED;
	}
	dma_buf_put(dmabuf);
	return buffer ? tm_write(user, args) : -EINVAL;
}

static long tm_control_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	void __user *user = (void __user *)argument;

	switch (request) {
	case TENSORMEM_INFO:
		return tm_ioctl_info(user);
	case TENSORMEM_PIN:
		return tm_ioctl_pin(user);
	case TENSORMEM_ALLOCATE:
		return tm_ioctl_allocate(user);
	case TENSORMEM_QUERY:
		return tm_ioctl_query(user);
	case TENSORMEM_COUNT_OPENERS:
		return tm_ioctl_count_openers(user);
	default:
		return -ENOTTY;
	}
}

/* The reader of the fdinfo file sees its own user's buffers; an administrator sees all. */
static void tm_control_show_fdinfo(struct seq_file *out, struct file *file)
{
	tm_buffer_list(out, file_ns_capable(out->file, &init_user_ns, CAP_SYS_ADMIN));
}

static const struct file_operations tm_control_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = tm_control_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.show_fdinfo = tm_control_show_fdinfo,
};

static ssize_t buffers_show(struct device *dev, struct device_attribute *attribute, char *text)
{
	unsigned long buffers;
	u64 bytes;

	tm_buffer_totals(&buffers, &bytes);
	return sysfs_emit(text, "%lu\n", buffers);
}
static DEVICE_ATTR_RO(buffers);

static ssize_t bytes_show(struct device *dev, struct device_attribute *attribute, char *text)
{
	unsigned long buffers;
	u64 bytes;

	tm_buffer_totals(&buffers, &bytes);
	return sysfs_emit(text, "%llu\n", bytes);
}
static DEVICE_ATTR_RO(bytes);

static struct attribute *tm_control_attrs[] = {
	&dev_attr_buffers.attr,
	&dev_attr_bytes.attr,
	NULL
};
ATTRIBUTE_GROUPS(tm_control);

struct miscdevice tm_control = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &tm_control_fops,
	.groups = tm_control_groups,
};
