// SPDX-License-Identifier: MIT
/* Finding out whether anything is using a device, before it is taken from its driver. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <tensormem.h>
#include <unistd.h>

#include "tensorctl.h"

#define PCI_BASE_CLASS_BRIDGE 0x06

struct search {
	const char *address;
	struct text device;    /* its folder in sysfs */
	struct text subsystem; /* with NVMe multipath, its disks are in this folder instead */
	struct claims *claims;
};

/* A node is a device file that belongs to the device. */
struct node {
	struct text path;
	mode_t type;
	dev_t number;
};

static bool is_under(const char *path, const char *folder)
{
	size_t length = strlen(folder);

	return length && !strncmp(path, folder, length) && path[length] == '/';
}

static struct text find_nvme_subsystem(const char *device)
{
	glob_t controllers = find_paths("/sys/class/nvme-subsystem/*/nvme*");
	struct text subsystem = { "" };

	for (size_t i = 0; i < controllers.gl_pathc; i++) {
		char *link = controllers.gl_pathv[i];

		if (is_under(real_path("%s", link).s, device))
			subsystem = real_path("%.*s", (int)(strrchr(link, '/') - link), link);
	}
	globfree(&controllers);
	return subsystem;
}

/* This does not ask a network file system's server, which may never answer. */
static bool is_node(const char *path, const struct node *node)
{
	struct statx status;

	return !statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) &&
	       (status.stx_mode & S_IFMT) == node->type &&
	       makedev(status.stx_rdev_major, status.stx_rdev_minor) == node->number;
}

static bool has_no_opener(const struct search *search, const struct node *node)
{
	glob_t files = find_paths("/proc/[0-9]*/{fd,map_files}/*");
	bool idle = true;

	for (size_t i = 0; idle && i < files.gl_pathc; i++) {
		long pid = strtol(files.gl_pathv[i] + strlen("/proc/"), NULL, 10);

		if (pid != getpid() && is_node(files.gl_pathv[i], node))
			idle = complain("%s is in use: process %ld (%s) has %s open",
					search->address, pid, read_line("/proc/%ld/comm", pid).s,
					node->path.s);
	}
	globfree(&files);
	return idle;
}

/*
 * /proc can name the process, but shows only one PID namespace, and no file that the kernel holds.
 * The module counts them all. `fd` is our own descriptor of the node.
 */
static bool has_no_hidden_opener(const struct search *search, const struct node *node, int fd)
{
	struct tensormem_openers openers = { .size = sizeof(openers), .fd = fd };
	int control = fd < 0 ? -1 : open(CONTROL_NODE, O_RDONLY | O_CLOEXEC);
	int error = control < 0 || ioctl(control, TENSORMEM_COUNT_OPENERS, &openers) ? errno : 0;

	if (control >= 0)
		close(control);
	if (error)
		return complain("cannot tell whether %s is in use: ask " CONTROL_NODE
				" about %s: %s",
				search->address, node->path.s,
				error == ENOTTY ? "the loaded module is too old" : strerror(error));
	return !openers.count ||
	       complain("%s is in use: %s is open in another namespace or in the kernel",
			search->address, node->path.s);
}

/* These users in the kernel do not open a disk exclusively, but each names it in a file. */
static bool backs_nothing(const struct search *search, const struct node *node)
{
	static const struct {
		const char *files, *what;
	} users[] = {
		{ "/sys/block/loop*/loop/backing_file", "a loop device" },
		{ "/sys/kernel/config/nvmet/subsystems/*/namespaces/*/device_path",
		  "an NVMe target" },
	};
	bool idle = true;

	for (size_t user = 0; idle && user < sizeof(users) / sizeof(*users); user++) {
		glob_t files = find_paths("%s", users[user].files);

		for (size_t i = 0; idle && i < files.gl_pathc; i++)
			if (is_node(read_line("%s", files.gl_pathv[i]).s, node))
				idle = complain("%s is in use: %s backs %s", search->address,
						node->path.s, users[user].what);
		globfree(&files);
	}
	return idle;
}

/* Opens the node exclusively, because the kernel knows of users that /proc does not show. */
static bool claim_node(const struct search *search, const struct node *node, const char *if_busy)
{
	struct claims *claims = search->claims;
	int *fds = reallocarray(claims->fds, claims->count + 1, sizeof(*fds));
	int fd;

	if (!fds)
		return complain("out of memory");
	claims->fds = fds;
	if (!is_node(node->path.s, node))
		return complain("cannot tell whether %s is in use: %s is not its device file",
				search->address, node->path.s);
	fd = open(node->path.s, O_RDONLY | O_EXCL | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 && errno == EBUSY)
		return complain("%s is in use: %s %s", search->address, node->path.s, if_busy);
	if (fd < 0)
		return complain("cannot tell whether %s is in use: open %s: %s", search->address,
				node->path.s, strerror(errno));
	fds[claims->count++] = fd;
	return true;
}

static struct node describe_node(const char *folder, mode_t type)
{
	struct text number = read_line("%s/dev", folder);
	char *minor;
	unsigned long major = strtoul(number.s, &minor, 10);

	return (struct node){
		.path = format_text("/dev/%s", read_after("DEVNAME=", "%s/uevent", folder).s),
		.type = type,
		.number = makedev(major, *minor ? strtoul(minor + 1, NULL, 10) : 0),
	};
}

static bool claim_block_node(const struct search *search, const char *folder)
{
	struct node node = describe_node(folder, S_IFBLK);
	const struct claims *claims = search->claims;
	bool is_whole = !exists("%s/partition", folder);

	/* A claim on the whole disk conflicts with one on any partition, in any namespace. */
	if (is_whole &&
	    !claim_node(search, &node,
			"or a partition of it is mounted, is swap, is part of an LVM, RAID or "
			"encrypted volume, or is open exclusively"))
		return false;
	return has_no_opener(search, &node) && backs_nothing(search, &node) &&
	       (!is_whole || has_no_hidden_opener(search, &node, claims->fds[claims->count - 1]));
}

/* Opening another driver's device might start it, which O_PATH does not. */
static bool is_unopened(const struct search *search, const struct node *node)
{
	int fd = open(node->path.s, O_PATH | O_CLOEXEC);
	bool unopened = has_no_hidden_opener(search, node, fd);

	if (fd >= 0)
		close(fd);
	return unopened;
}

static bool claim_character_node(const struct search *search, const char *folder)
{
	struct node node = describe_node(folder, S_IFCHR);

	if (!has_no_opener(search, &node))
		return false;
	/* Open only the module's isolated devices. An unisolated one would taint the kernel. */
	if (equal(read_line("%s/isolation", folder).s, "strict"))
		return claim_node(search, &node, "is still open or mapped");
	return is_unopened(search, &node);
}

static bool interface_is_down(const struct search *search, const char *folder)
{
	return !(read_number("", "%s/flags", folder) & IFF_UP) ||
	       complain("%s is in use: the network interface %s is up", search->address,
			basename(folder));
}

/* Applies `check` to each sysfs entry that matches `pattern` and belongs to the device. */
static bool check_each(const struct search *search, const char *pattern,
		       bool (*check)(const struct search *search, const char *folder))
{
	glob_t entries = find_paths("%s", pattern);
	bool passed = true;

	for (size_t i = 0; passed && i < entries.gl_pathc; i++) {
		struct text folder = real_path("%s", entries.gl_pathv[i]);

		if (is_under(folder.s, search->device.s) || is_under(folder.s, search->subsystem.s))
			passed = check(search, folder.s);
	}
	globfree(&entries);
	return passed;
}

/* sysfs hides the interfaces of other namespaces, but the folder's link count includes them. */
static bool hides_no_interface(const struct search *search, const char *folder)
{
	glob_t visible = find_paths("%s/*", folder);
	size_t count = visible.gl_pathc;
	struct stat status;

	globfree(&visible);
	return (!stat(folder, &status) && status.st_nlink <= count + 2) ||
	       complain("%s is in use: it has an interface in another network namespace",
			search->address);
}

static bool serves_no_other_device(const char *address)
{
	if (read_number("", PCI_DEVICE "/class", address) >> 16 == PCI_BASE_CLASS_BRIDGE)
		return complain("%s is a bridge, which other devices depend on", address);
	if (read_number("", PCI_DEVICE "/sriov_numvfs", address) > 0)
		return complain("%s is in use: it has virtual functions", address);
	return true;
}

/*
 * VFIO's device files are not under the device in sysfs. But VFIO enables the device only while one
 * of them is open.
 */
static bool is_not_open_in_vfio(const char *address)
{
	return !strstr(read_binding(address).driver.s, "vfio") ||
	       read_number("", PCI_DEVICE "/enable", address) == 0 ||
	       complain("%s is in use: a process has it through VFIO", address);
}

bool claim_device(const char *address, struct claims *claims)
{
	struct search search = { address, real_path(PCI_DEVICE, address), .claims = claims };

	search.subsystem = find_nvme_subsystem(search.device.s);
	return serves_no_other_device(address) && is_not_open_in_vfio(address) &&
	       check_each(&search, "/sys/class/net/*", interface_is_down) &&
	       check_each(&search, format_text(PCI_DEVICE "/{,virtio*/}net", address).s,
			  hides_no_interface) &&
	       check_each(&search, "/sys/dev/block/*", claim_block_node) &&
	       check_each(&search, "/sys/dev/char/*", claim_character_node);
}

void release_claims(struct claims *claims)
{
	for (size_t i = 0; i < claims->count; i++)
		close(claims->fds[i]);
	free(claims->fds);
	*claims = (struct claims){ 0 };
}
