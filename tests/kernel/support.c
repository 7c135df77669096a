// SPDX-License-Identifier: MIT
/* What the programs that run in the virtual machine share, whatever their test framework. */
#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/mempolicy.h>
#include <linux/pci_regs.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PATIENCE_MS 10000
#define POLL_MS 5

static int open_path(int flags, const char *format, va_list arguments)
{
	char path[PATH_MAX];

	vsnprintf(path, sizeof(path), format, arguments);
	return open(path, flags | O_CLOEXEC);
}

int write_text(const char *text, const char *path, ...)
{
	va_list arguments;
	ssize_t written;
	int fd;

	va_start(arguments, path);
	fd = open_path(O_WRONLY, path, arguments);
	va_end(arguments);
	if (fd < 0)
		return -1;
	written = write(fd, text, strlen(text));
	close(fd);
	return written < 0 ? -1 : 0;
}

static const char *read_path(const char *format, va_list arguments)
{
	static _Thread_local char text[1 << 14];
	int fd = open_path(O_RDONLY, format, arguments);
	size_t length = 0;
	ssize_t got;

	if (fd < 0)
		return "";
	while ((got = read(fd, text + length, sizeof(text) - 1 - length)) > 0)
		length += got;
	close(fd);
	if (length && text[length - 1] == '\n')
		length--;
	text[length] = '\0';
	return text;
}

const char *read_text(const char *path, ...)
{
	va_list arguments;
	const char *text;

	va_start(arguments, path);
	text = read_path(path, arguments);
	va_end(arguments);
	return text;
}

long long read_number(const char *key, const char *path, ...)
{
	va_list arguments;
	const char *found;

	va_start(arguments, path);
	found = strstr(read_path(path, arguments), key);
	va_end(arguments);
	return found && *found ? strtoll(found + strlen(key), NULL, 0) : -1;
}

static int detach_driver(const char *address)
{
	return write_text(address, PCI_DEVICE "/driver/unbind", address) && errno != ENOENT ? -1 :
											      0;
}

int bind_device(const char *address, const char *domain)
{
	if (detach_driver(address) ||
	    (domain && write_text(domain, PCI_DEVICE "/iommu_group/type", address)) ||
	    write_text("tensormem", PCI_DEVICE "/driver_override", address))
		return -1;
	return write_text(address, "/sys/bus/pci/drivers/tensormem/bind");
}

int unbind_device(const char *address)
{
	/* As in tools/vm/guest.sh, the nvme driver is kept from the controllers without a disk. */
	bool is_kept_unbound = !strcmp(address, PEER_NVME) || !strcmp(address, CARD_NVME);

	if (detach_driver(address) ||
	    write_text(is_kept_unbound ? "none" : "\n", PCI_DEVICE "/driver_override", address))
		return -1;
	/* Without an IOMMU there is no group. */
	return write_text("auto", PCI_DEVICE "/iommu_group/type", address) && errno != ENOENT ? -1 :
												0;
}

int open_device(const char *address)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/dev/tensormem-%s", address);
	return open(path, O_RDWR | O_CLOEXEC);
}

bool is_bus_master(const char *address)
{
	char path[PATH_MAX];
	uint16_t command;
	int fd;

	snprintf(path, sizeof(path), PCI_DEVICE "/config", address);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (pread(fd, &command, sizeof(command), PCI_COMMAND) != sizeof(command))
		abort();
	close(fd);
	return command & PCI_COMMAND_MASTER;
}

int inject_pcie_error(const char *port, bool fatal)
{
	/* This is what /dev/aer_inject reads. By default a port takes only the first as fatal. */
	struct {
		uint8_t bus, slot, function;
		uint32_t uncorrectable, correctable, header[4], domain;
	} error = {
		.slot = strtoul(strrchr(port, ':') + 1, NULL, 16),
		.uncorrectable = fatal ? PCI_ERR_UNC_MALF_TLP : PCI_ERR_UNC_COMP_ABORT,
	};
	int fd = open("/dev/aer_inject", O_WRONLY | O_CLOEXEC);
	ssize_t written;

	if (fd < 0)
		return -1;
	written = write(fd, &error, sizeof(error));
	close(fd);
	return written < 0 ? -1 : 0;
}

int suspend_and_resume(void)
{
	if (write_text("platform", "/sys/power/pm_test") ||
	    write_text("0", "/sys/module/suspend/parameters/pm_test_delay"))
		return -1;
	return write_text("freeze", "/sys/power/state");
}

long long module_buffers(void)
{
	return read_number("", "/sys/class/misc/tensormem/buffers");
}

long long module_bytes(void)
{
	return read_number("", "/sys/class/misc/tensormem/bytes");
}

long long kernel_pins(void)
{
	/* Each processor keeps a part of the counts to itself until it is asked. */
	write_text("1", "/proc/sys/vm/stat_refresh");
	return read_number("nr_foll_pin_acquired", "/proc/vmstat") -
	       read_number("nr_foll_pin_released", "/proc/vmstat");
}

bool eventually(bool (*condition)(const void *context), const void *context)
{
	for (int waited = 0; waited < PATIENCE_MS; waited += POLL_MS) {
		if (condition(context))
			return true;
		usleep(POLL_MS * 1000);
	}
	return false;
}

static bool module_is_empty(__attribute__((unused)) const void *context)
{
	return module_buffers() == 0 && module_bytes() == 0;
}

bool module_becomes_empty(void)
{
	return eventually(module_is_empty, NULL);
}

uint64_t wait_for_event(int eventfd)
{
	struct pollfd request = { .fd = eventfd, .events = POLLIN };
	uint64_t count;

	if (poll(&request, 1, PATIENCE_MS) != 1 || read(eventfd, &count, sizeof(count)) < 0)
		return 0;
	return count;
}

int node_of(const void *address)
{
	int node = -1;

	if (syscall(SYS_get_mempolicy, &node, NULL, 0, address, MPOL_F_NODE | MPOL_F_ADDR))
		abort();
	return node;
}

uint64_t physical_address(const void *byte)
{
	const uint64_t page = getpagesize(), is_present = 1ULL << 63, frame = (1ULL << 55) - 1;
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entry = 0;

	if (pread(pagemap, &entry, 8, (uintptr_t)byte / page * 8) != 8 || !(entry & is_present) ||
	    !(entry & frame))
		abort();
	close(pagemap);
	return (entry & frame) * page + (uintptr_t)byte % page;
}

void drop_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, sets))
		abort();
	sets[CAP_TO_INDEX(capability)].effective &= ~CAP_TO_MASK(capability);
	if (syscall(SYS_capset, &header, sets))
		abort();
}

union descriptor_message {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

int send_descriptor(int socket, int fd)
{
	union descriptor_message rights = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
							.cmsg_level = SOL_SOCKET,
							.cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &rights, .msg_controllen = sizeof(rights) };

	memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
	return (int)sendmsg(socket, &message, 0);
}

int receive_descriptor(int socket)
{
	union descriptor_message rights = { 0 };
	struct msghdr message = { .msg_control = &rights, .msg_controllen = sizeof(rights) };
	int fd = -1;

	if (!recvmsg(socket, &message, 0) && CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(&rights.header), sizeof(fd));
	return fd;
}

/* Registers, and where the device's own buffer lies for a transfer. */
enum {
	EDU_RAISE = 0x60,
	EDU_SOURCE = 0x80,
	EDU_DESTINATION = 0x88,
	EDU_COUNT = 0x90,
	EDU_COMMAND = 0x98,
	EDU_BUFFER = 0x40000,
};

enum { EDU_RUN = 1, EDU_RUN_TO_MEMORY = 2, EDU_RUN_THEN_INTERRUPT = 4 };

/*
 * The edu device's bus addresses are narrow enough for 32-bit accesses, which every register takes.
 */
static volatile uint32_t *edu_register(const volatile void *bar, size_t offset)
{
	return (volatile uint32_t *)bar + offset / sizeof(uint32_t);
}

void edu_start(volatile void *bar, enum edu_direction direction, uint64_t bus_address,
	       size_t length, bool interrupt)
{
	bool to_memory = direction == EDU_TO_MEMORY;

	*edu_register(bar, EDU_SOURCE) = to_memory ? EDU_BUFFER : bus_address;
	*edu_register(bar, EDU_DESTINATION) = to_memory ? bus_address : EDU_BUFFER;
	*edu_register(bar, EDU_COUNT) = length;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	*edu_register(bar, EDU_COMMAND) = EDU_RUN | (to_memory ? EDU_RUN_TO_MEMORY : 0) |
					  (interrupt ? EDU_RUN_THEN_INTERRUPT : 0);
}

static bool edu_is_idle(const void *bar)
{
	return !(*edu_register(bar, EDU_COMMAND) & EDU_RUN);
}

int edu_drain(volatile void *bar)
{
	if (eventually(edu_is_idle, (const void *)bar))
		return 0;
	errno = ETIMEDOUT;
	return -1;
}

int edu_transfer(volatile void *bar, enum edu_direction direction, uint64_t bus_address,
		 size_t length)
{
	edu_start(bar, direction, bus_address, length, false);
	return edu_drain(bar);
}

void edu_raise_interrupt(volatile void *bar)
{
	*edu_register(bar, EDU_RAISE) = 1;
}
