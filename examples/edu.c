// SPDX-License-Identifier: MIT
/*
 * DMA with nothing but the ioctls: QEMU's edu device takes a message from one half of a pinned
 * page, and puts it into the other.
 *
 *	tensorctl bind 0000:00:04.0 && edu 0000:00:04.0
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <tensormem.h>

/* These are the device's 64-bit registers, the bits of COMMAND, and the address of its memory. */
enum { SOURCE = 0x80 / 8, DESTINATION, COUNT, COMMAND };
enum { RUN = 1, TO_HOST = 2, THEN_INTERRUPT = 4 };
enum { DEVICE_MEMORY = 0x40000, DMA_BITS = 28 };

enum { PAGE = 4096, HALF = PAGE / 2 };

static _Alignas(PAGE) char page[PAGE] = "There and back again";

static int check(int result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void transfer(volatile uint64_t *registers, int interrupt, uint64_t from, uint64_t to)
{
	eventfd_t count;

	registers[SOURCE] = from;
	registers[DESTINATION] = to;
	registers[COUNT] = HALF;
	registers[COMMAND] = RUN | THEN_INTERRUPT | (from == DEVICE_MEMORY ? TO_HOST : 0);
	check(eventfd_read(interrupt, &count), "wait for the interrupt");
}

int main(int argc, char **argv)
{
	char node[64];

	if (argc != 2)
		errx(2, "usage: edu PCI-ADDRESS");
	snprintf(node, sizeof(node), "/dev/tensormem-%s", argv[1]);
	int control = check(open("/dev/tensormem", O_RDWR), "/dev/tensormem");
	int device = check(open(node, O_RDWR), node);

	struct tensormem_device_info info = { sizeof(info) };
	check(ioctl(device, TENSORMEM_DEVICE_INFO, &info), "describe the device");
	if (info.vendor_id != 0x1234 || info.device_id != 0x11e8)
		errx(1, "%s is not an edu device", argv[1]);

	volatile uint64_t *registers = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, device,
					    TENSORMEM_BAR_UNCACHED(0));
	if (registers == MAP_FAILED)
		err(1, "map the registers");
	/* edu cannot be reset, so it may still be busy with its last user's transfer. */
	while (registers[COMMAND] & RUN)
		usleep(1000);

	/* The pinned page is a dma-buf, which the device sees at a bus address. */
	struct tensormem_pin pin = { sizeof(pin), .address = (uintptr_t)page, .length = PAGE };
	int buffer = check(ioctl(control, TENSORMEM_PIN, &pin), "pin");

	struct tensormem_dma_mask mask = { sizeof(mask), .bits = DMA_BITS };
	check(ioctl(device, TENSORMEM_SET_DMA_MASK, &mask), "set the DMA mask");

	struct tensormem_segment segment = { 0 };
	struct tensormem_map map = { sizeof(map), .fd = buffer, .segment_count = 1,
				     .segments = (uintptr_t)&segment };
	check(ioctl(device, TENSORMEM_MAP, &map), "map");

	int interrupt = check(eventfd(0, 0), "eventfd");
	struct tensormem_irqs irqs = { sizeof(irqs), .eventfds = (uintptr_t)&interrupt,
				       .count = 1 };
	check(ioctl(device, TENSORMEM_SET_IRQS, &irqs), "set up the interrupt");

	transfer(registers, interrupt, segment.bus_address, DEVICE_MEMORY);
	transfer(registers, interrupt, DEVICE_MEMORY, segment.bus_address + HALF);

	/* Where caches are coherent, as on x86, this does nothing. */
	struct tensormem_mapping sync = { sizeof(sync), TENSORMEM_SYNC_FOR_CPU, .id = map.id };
	check(ioctl(device, TENSORMEM_SYNC, &sync), "sync");

	/* Exiting stops the device, unmaps the page and unpins it. */
	puts(page + HALF);
	return 0;
}
