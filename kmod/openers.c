// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Counting who has a device file open. /proc shows only the processes of one PID namespace. */
#include <linux/blkdev.h>
#include <linux/fdtable.h>
#include <linux/file.h>
#include <linux/sched/signal.h>

#include "args.h"
#include "module.h"

static int tm_is_same_device(const void *wanted, struct file *file, unsigned int fd)
{
	const struct inode *inode = file_inode(file);

	return S_ISCHR(inode->i_mode) && inode->i_rdev == *(const dev_t *)wanted &&
	       !(file->f_mode & FMODE_PATH);
}

/* A thread may have a table of descriptors that is its own. */
static bool tm_has_open(struct task_struct *process, dev_t number)
{
	struct task_struct *thread;
	bool found = false;

	for_each_thread(process, thread) {
		task_lock(thread);
		found = iterate_fd(thread->files, 0, tm_is_same_device, &number);
		task_unlock(thread);
		if (found)
			break;
	}
	return found;
}

/* The kernel keeps no count for a character device. */
static int tm_count_processes(dev_t number)
{
	struct task_struct *process;
	int count = 0;

	rcu_read_lock();
	for_each_process(process)
		count += !same_thread_group(process, current) && tm_has_open(process, number);
	rcu_read_unlock();
	return count;
}

static int tm_count_openers(struct file *file)
{
	const struct inode *inode = file_inode(file);

	if (S_ISCHR(inode->i_mode))
		return tm_count_processes(inode->i_rdev);
#ifdef CONFIG_BLOCK
	/* Only an open block device has the mapping of its disk. */
	if (S_ISBLK(inode->i_mode) && !(file->f_mode & FMODE_PATH))
		return disk_openers(I_BDEV(file->f_mapping->host)->bd_disk) - 1;
#endif
	return -EINVAL;
}

long tm_ioctl_count_openers(void __user *user)
{
	struct tensormem_openers args;
	struct file *file;
	int count, err = tm_read(args, count, 0, user);

	if (err)
		return err;
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	file = fget_raw(args.fd);
	if (!file)
		return -EBADF;
	count = tm_count_openers(file);
	fput(file);
	if (count < 0)
		return count;
	args.count = count;
	return tm_write(user, args);
}
