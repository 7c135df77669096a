/* SPDX-License-Identifier: MIT */
/*
 * The driver submits one command at a time, and polls for its completion. Names in capitals are
 * those of the NVMe base specification.
 */
#include "nvme.h"

#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define NVME_CLASS 0x010802
#define PAGE ((size_t)4096) /* the controller's page size when CC.MPS is 0 */
#define NAMESPACE 1
#define COMMAND_TIMEOUT_MS 30000

#define FIELD(value, low, bits) ((value) >> (low) & ((1u << (bits)) - 1))

enum { CAP = 0x00, CC = 0x14, CSTS = 0x1c, AQA = 0x24, ASQ = 0x28, ACQ = 0x30, DOORBELLS = 0x1000 };
enum { CC_EN = 1, CC_IOSQES_64 = 6 << 16, CC_IOCQES_16 = 4 << 20 };
enum { CSTS_RDY = 1, CSTS_CFS = 2 };

/* The driver uses only these commands, none of which can change what the disk holds. */
enum { CREATE_SQ = 0x01, CREATE_CQ = 0x05, IDENTIFY = 0x06, SET_FEATURES = 0x09 };
enum { READ = 0x02 };

enum { CNS_NAMESPACE = 0, CNS_CONTROLLER = 1 };
enum { FEATURE_NUMBER_OF_QUEUES = 7 };
enum { QUEUE_IS_CONTIGUOUS = 1 };

/* These are byte offsets in the data that Identify returns. */
enum { CONTROLLER_MN = 24, CONTROLLER_MDTS = 77 };
enum { NAMESPACE_NSZE = 0, NAMESPACE_FLBAS = 26, NAMESPACE_LBAF = 128 };

struct command {
	uint8_t opcode, flags;
	uint16_t id;
	uint32_t nsid;
	uint64_t reserved, metadata, prp1, prp2;
	uint32_t cdw10, cdw11, cdw12, unused[3];
};

struct completion {
	uint32_t result, reserved;
	uint16_t sq_head, sq_id, command_id;
	uint16_t status; /* bit 0 is the phase */
};

_Static_assert(sizeof(struct command) == 64 && sizeof(struct completion) == 16, "as CC says");
_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "NVMe is little-endian, and nothing here is swapped");

/* Each page is a buffer of its own, because a sync acts on a whole buffer. */
struct page {
	lt_mapping *mapping;
	void *data;
	uint64_t bus_address;
};

/*
 * Only one command is in flight, so `next` is both the tail of the submission queue and the head of
 * the completion queue.
 */
struct queue {
	struct page commands, completions;
	unsigned id, next;
	bool phase;
};

struct controller {
	lt_pci_info info;
	lt_buffer *registers;
	unsigned depth, doorbell_stride, ready_timeout_ms;
	struct queue admin, io;
	struct page identity, prp_list;
};

static volatile uint32_t *reg(const struct controller *controller, size_t offset)
{
	return (volatile uint32_t *)((char *)lt_buffer_data(controller->registers) + offset);
}

/* Writes two halves, because not every bus can write 64 bits at once. */
static void write_address(const struct controller *controller, size_t offset, uint64_t address)
{
	*reg(controller, offset) = (uint32_t)address;
	*reg(controller, offset + 4) = address >> 32;
}

/* The coarse clock is read without a system call, whatever the kernel's clock source. */
static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool set_enabled(const struct controller *controller, bool enabled)
{
	int64_t deadline = now_ms() + controller->ready_timeout_ms;

	*reg(controller, CC) = enabled ? CC_EN | CC_IOSQES_64 | CC_IOCQES_16 : 0;
	for (;;) {
		bool is_late = now_ms() > deadline;
		uint32_t status = *reg(controller, CSTS);

		if (enabled && status & CSTS_CFS)
			return false;
		if ((status & CSTS_RDY) == enabled)
			return true;
		if (is_late)
			return false;
	}
}

static struct page new_page(lt_pci *pci, bool device_writes)
{
	lt_buffer *buffer = lt_buffer_new(PAGE, NULL);
	lt_mapping *mapping =
		lt_pci_map_buffer(pci, buffer, LT_MAPPING(.read_only = !device_writes));
	struct page page = { mapping, lt_buffer_data(buffer), lt_mapping_bus_address(mapping, 0) };

	lt_buffer_release(buffer); /* the mapping keeps the buffer alive */
	return page;
}

static struct queue new_queue(lt_pci *pci, unsigned id)
{
	return (struct queue){ new_page(pci, false), new_page(pci, true), .id = id, .phase = true };
}

static uint16_t await_completion(const struct controller *controller, const struct queue *queue,
				 const char *what)
{
	volatile struct completion *entries = queue->completions.data;
	int64_t deadline = now_ms() + COMMAND_TIMEOUT_MS;

	for (;;) {
		bool is_late = now_ms() > deadline;
		uint16_t status;

		lt_mapping_sync_for_cpu(queue->completions.mapping);
		status = entries[queue->next].status;
		if ((status & 1) == queue->phase)
			return status;
		if (is_late)
			errx(EXIT_FAILURE, "%s: %s: no answer in %d s%s", controller->info.address,
			     what, COMMAND_TIMEOUT_MS / 1000,
			     *reg(controller, CSTS) & CSTS_CFS ? "; the controller has failed" :
								 "");
	}
}

static void run(const struct controller *controller, struct queue *queue, const char *what,
		struct command command)
{
	size_t doorbell = DOORBELLS + 2 * queue->id * controller->doorbell_stride;
	unsigned after = (queue->next + 1) % controller->depth;
	uint16_t status;

	command.id = queue->next;
	((struct command *)queue->commands.data)[queue->next] = command;
	lt_mapping_sync_for_device(queue->commands.mapping);
	lt_mapping_sync_for_device(queue->completions.mapping);
	*reg(controller, doorbell) = after;

	status = await_completion(controller, queue, what);
	*reg(controller, doorbell + controller->doorbell_stride) = after;
	queue->next = after;
	queue->phase ^= !after;
	if (FIELD(status, 1, 11))
		errx(EXIT_FAILURE, "%s: %s: the disk reports status %#04x of type %u",
		     controller->info.address, what, FIELD(status, 1, 8), FIELD(status, 9, 3));
}

static void read_capabilities(struct controller *controller)
{
	uint64_t cap = *reg(controller, CAP) | (uint64_t)*reg(controller, CAP + 4) << 32;
	unsigned mqes = FIELD(cap, 0, 16), to = FIELD(cap, 24, 8), dstrd = FIELD(cap, 32, 4);
	bool has_nvm_commands = FIELD(cap, 37, 1), has_small_pages = !FIELD(cap, 48, 4);

	controller->depth = MIN(mqes + 1, PAGE / sizeof(struct command));
	controller->ready_timeout_ms = 500 * (to + 1);
	controller->doorbell_stride = 4u << dstrd;
	if (!has_nvm_commands || !has_small_pages || !mqes ||
	    DOORBELLS + 4 * controller->doorbell_stride > lt_buffer_size(controller->registers))
		errx(EXIT_FAILURE,
		     "%s: the controller lacks the NVM command set, 4 KiB pages or room for queues "
		     "(CAP is %#" PRIx64 ")",
		     controller->info.address, cap);
}

static void start_controller(struct controller *controller)
{
	if (!set_enabled(controller, false))
		errx(EXIT_FAILURE, "%s: the controller does not stop", controller->info.address);
	*reg(controller, AQA) = (controller->depth - 1) << 16 | (controller->depth - 1);
	write_address(controller, ASQ, controller->admin.commands.bus_address);
	write_address(controller, ACQ, controller->admin.completions.bus_address);
	if (!set_enabled(controller, true))
		errx(EXIT_FAILURE, "%s: the controller does not start", controller->info.address);
}

static const uint8_t *identify(struct controller *controller, uint32_t cns, uint32_t nsid)
{
	lt_mapping_sync_for_device(controller->identity.mapping);
	run(controller, &controller->admin, "identify",
	    (struct command){ IDENTIFY, .nsid = nsid, .prp1 = controller->identity.bus_address,
			      .cdw10 = cns });
	lt_mapping_sync_for_cpu(controller->identity.mapping);
	return controller->identity.data;
}

static void identify_controller(struct nvme *disk)
{
	const uint8_t *data = identify(disk->controller, CNS_CONTROLLER, 0);
	size_t length = sizeof(disk->model) - 1, pages = PAGE / sizeof(uint64_t); /* one PRP list */
	unsigned mdts = data[CONTROLLER_MDTS]; /* 0 is no limit */

	while (length && data[CONTROLLER_MN + length - 1] == ' ')
		length--;
	memcpy(disk->model, data + CONTROLLER_MN, length);
	if (mdts && mdts < 16)
		pages = MIN(pages, (size_t)1 << mdts);
	disk->max_read_bytes = pages * PAGE;
}

static void identify_namespace(struct nvme *disk)
{
	const uint8_t *data = identify(disk->controller, CNS_NAMESPACE, NAMESPACE);
	unsigned flbas = data[NAMESPACE_FLBAS],
		 index = FIELD(flbas, 5, 2) << 4 | FIELD(flbas, 0, 4);
	const uint8_t *format = data + NAMESPACE_LBAF + 4 * index;
	unsigned metadata_bytes = format[0] | format[1] << 8, lbads = format[2];
	const char *address = disk->controller->info.address;

	memcpy(&disk->blocks, data + NAMESPACE_NSZE, sizeof(disk->blocks));
	if (!disk->blocks)
		errx(EXIT_FAILURE, "%s: the disk has no namespace %d", address, NAMESPACE);
	if (metadata_bytes || lbads < 9 || lbads > 31 || (size_t)1 << lbads > disk->max_read_bytes)
		errx(EXIT_FAILURE, "%s: cannot read blocks of 2^%u bytes with %u of metadata",
		     address, lbads, metadata_bytes);
	disk->block_bytes = (size_t)1 << lbads;
}

/* These commands count from 0, so 0 means one. The completion queue raises no interrupt. */
static void create_io_queue(struct controller *controller)
{
	uint32_t size_and_id = (controller->depth - 1) << 16 | controller->io.id;

	run(controller, &controller->admin, "ask for one queue",
	    (struct command){ SET_FEATURES, .cdw10 = FEATURE_NUMBER_OF_QUEUES });
	run(controller, &controller->admin, "create a completion queue",
	    (struct command){ CREATE_CQ, .prp1 = controller->io.completions.bus_address,
			      .cdw10 = size_and_id, .cdw11 = QUEUE_IS_CONTIGUOUS });
	run(controller, &controller->admin, "create a submission queue",
	    (struct command){ CREATE_SQ, .prp1 = controller->io.commands.bus_address,
			      .cdw10 = size_and_id,
			      .cdw11 = controller->io.id << 16 | QUEUE_IS_CONTIGUOUS });
}

void nvme_open(struct nvme *disk, const char *address)
{
	struct controller *controller = calloc(1, sizeof(*controller));

	if (!controller)
		err(EXIT_FAILURE, "%s", address);
	*disk = (struct nvme){ .pci = lt_pci_open(address, LT_PCI(.dma_bits = 64)) };
	controller->info.size = sizeof(controller->info);
	lt_pci_get_info(disk->pci, &controller->info);
	if (controller->info.class_code != NVME_CLASS)
		errx(EXIT_FAILURE, "%s: not an NVMe controller (its class is %06x)",
		     controller->info.address, controller->info.class_code);
	controller->registers = lt_pci_map_bar(disk->pci, 0, NULL);
	read_capabilities(controller);
	controller->admin = new_queue(disk->pci, 0);
	controller->io = new_queue(disk->pci, 1);
	controller->identity = new_page(disk->pci, true);
	controller->prp_list = new_page(disk->pci, false);

	disk->controller = controller; /* from here on there is a controller to disable */
	start_controller(controller);
	identify_controller(disk);
	identify_namespace(disk);
	create_io_queue(controller);
}

/*
 * PRP1 is the address where the data starts. PRP2 is the address of its second page or, if it has
 * more than two, of a list of the remaining pages.
 */
static void set_prps(struct command *command, const struct page *list, const lt_mapping *target,
		     size_t offset, size_t bytes)
{
	uint64_t *pages = list->data;
	size_t count = 0;

	command->prp1 = lt_mapping_bus_address(target, offset);
	for (size_t done = PAGE - command->prp1 % PAGE; done < bytes; done += PAGE)
		pages[count++] = lt_mapping_bus_address(target, offset + done);
	lt_mapping_sync_for_device(list->mapping);
	if (count)
		command->prp2 = count == 1 ? pages[0] : list->bus_address;
}

void nvme_read(struct nvme *disk, uint64_t block, lt_mapping *target)
{
	size_t total = lt_mapping_size(target), bytes;
	struct controller *controller = disk->controller;

	if (total % disk->block_bytes)
		errx(EXIT_FAILURE, "%s: %zu bytes are not whole blocks", controller->info.address,
		     total);
	lt_mapping_sync_for_device(target);
	for (size_t offset = 0; offset < total; offset += bytes, disk->reads++) {
		uint64_t first = block + offset / disk->block_bytes;
		struct command command = { READ, .nsid = NAMESPACE, .cdw10 = (uint32_t)first,
					   .cdw11 = first >> 32 };

		bytes = MIN(total - offset, disk->max_read_bytes);
		command.cdw12 = bytes / disk->block_bytes - 1;
		set_prps(&command, &controller->prp_list, target, offset, bytes);
		run(controller, &controller->io, "read", command);
	}
	lt_mapping_sync_for_cpu(target);
}

static void free_queue(const struct queue *queue)
{
	lt_mapping_free(queue->commands.mapping);
	lt_mapping_free(queue->completions.mapping);
}

void nvme_close(struct nvme *disk)
{
	struct controller *controller = disk->controller;

	if (!controller)
		return;
	disk->controller = NULL;
	if (!set_enabled(controller, false)) {
		/* Keep its memory until the process ends, when the module stops its DMA. */
		warnx("%s: the controller does not stop", controller->info.address);
		free(controller);
		return;
	}
	free_queue(&controller->admin);
	free_queue(&controller->io);
	lt_mapping_free(controller->identity.mapping);
	lt_mapping_free(controller->prp_list.mapping);
	lt_buffer_release(controller->registers);
	lt_pci_close(disk->pci);
	free(controller);
}
