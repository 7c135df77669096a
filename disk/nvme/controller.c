/* SPDX-License-Identifier: MIT */
/*
 * Starting and resetting a controller, and its admin commands. They only identify it and manage its
 * queues, so none can change what the disk holds.
 */
#include "disk/nvme/controller.h"

#include <strings.h>

#include "disk/engine/engine.h"

#define NVME_CLASS 0x010802
#define DOORBELLS 0x1000
#define ADMIN_TIMEOUT_MS 30000
#define QUEUE_IS_CONTIGUOUS 1
#define SUBMISSION_SIZE_SHIFT 6
#define COMPLETION_SIZE_SHIFT 4
#define MIN_BLOCK_SHIFT 9
#define MAX_BLOCK_SHIFT 12

static pthread_mutex_t controllers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, controller) controllers;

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

/* Returns CSTS, or all ones for a device that has gone, or that the kernel has stopped. */
static uint32_t read_status(const struct controller *controller)
{
	uint32_t status = *reg(controller, NVME_REG_CSTS);

	return lt_pci_check(controller->pci) ? UINT32_MAX : status;
}

bool controller_is_running(const struct controller *controller)
{
	uint32_t status = read_status(controller);

	return NVME_CSTS_RDY(status) && !NVME_CSTS_CFS(status);
}

static bool set_enabled(const struct controller *controller, bool enabled)
{
	int64_t deadline = disk_clock_ms() + controller->ready_timeout_ms;
	uint32_t configuration = NVME_SET(1, CC_EN) | NVME_SET(SUBMISSION_SIZE_SHIFT, CC_IOSQES) |
				 NVME_SET(COMPLETION_SIZE_SHIFT, CC_IOCQES);

	*reg(controller, NVME_REG_CC) = enabled ? configuration : 0;
	for (;;) {
		bool is_late = disk_clock_ms() > deadline;
		uint32_t status = read_status(controller);

		if (status == UINT32_MAX || (enabled && NVME_CSTS_CFS(status)))
			return false;
		if (NVME_CSTS_RDY(status) == enabled)
			return true;
		if (is_late)
			return false;
	}
}

/* After a time-out the command may still complete, so the admin queue is not used again. */
static lt_status run_admin(struct controller *controller, const char *what,
			   struct submission command, uint32_t *result)
{
	int64_t deadline = disk_clock_ms() + ADMIN_TIMEOUT_MS;
	struct completion completion;

	if (!controller->is_lost) {
		queue_pair_push(&controller->admin, &command);
		queue_pair_ring(&controller->admin);
	}
	while (!controller->is_lost) {
		bool is_hopeless = disk_clock_ms() > deadline || !controller_is_running(controller);

		if (queue_pair_pop(&controller->admin, &completion)) {
			if (result)
				*result = completion.result;
			return status_of(&completion) ?
				       lt_error_set(LT_ERR_DEVICE,
						    "%s: the controller reports status %#x", what,
						    status_of(&completion)) :
				       LT_OK;
		}
		controller->is_lost = is_hopeless;
	}
	return lt_error_set(LT_ERR_DEVICE,
			    "%s: the controller has stopped (free its readers first)", what);
}

static void find_doorbells(const struct controller *controller, struct queue_pair *pair)
{
	size_t offset = DOORBELLS + 2 * (size_t)pair->id * controller->doorbell_stride;

	pair->tail_doorbell = reg(controller, offset);
	pair->head_doorbell = reg(controller, offset + controller->doorbell_stride);
}

/* The counts in this command and its result start from 0, so 0 means one queue. */
static lt_status ask_for_queues(struct controller *controller)
{
	size_t doorbell_pairs = (lt_buffer_size(controller->registers) - DOORBELLS) /
				(2 * controller->doorbell_stride);
	uint32_t wanted = MIN(doorbell_pairs - 1, MAX_IO_QUEUES) - 1, granted = 0;

	TRY(run_admin(controller, "ask for queues",
		      (struct submission){ nvme_admin_set_features,
					   .cdw10 = NVME_FEAT_FID_NUM_QUEUES,
					   .cdw11 = wanted << 16 | wanted },
		      &granted));
	controller->io_queue_count = (int)MIN(MIN(granted & 0xffff, granted >> 16), wanted) + 1;
	return LT_OK;
}

/* Disabling a controller aborts its commands. One that ignores that gets a PCI reset. */
static lt_status restart(struct controller *controller)
{
	uint32_t last = controller->entries - 1;

	if (!set_enabled(controller, false))
		TRY(lt_pci_reset(controller->pci));
	queue_pair_clear(&controller->admin);
	*reg(controller, NVME_REG_AQA) = NVME_SET(last, AQA_ASQS) | NVME_SET(last, AQA_ACQS);
	write_address(controller, NVME_REG_ASQ, bus_address(&controller->admin.submissions, 0));
	write_address(controller, NVME_REG_ACQ, bus_address(&controller->admin.completions, 0));
	if (!set_enabled(controller, true))
		return lt_error_set(LT_ERR_DEVICE, "the controller does not start");
	return ask_for_queues(controller);
}

static void reset_locked(struct controller *controller)
{
	controller->resets++;
	if (!controller->is_lost && restart(controller))
		controller->is_lost = true;
}

void controller_reset(struct controller *controller, unsigned resets)
{
	pthread_rwlock_wrlock(&controller->lock);
	if (controller->resets == resets)
		reset_locked(controller);
	pthread_rwlock_unlock(&controller->lock);
}

static lt_status identify(struct controller *controller, uint32_t cns, uint32_t nsid)
{
	TRY(lt_mapping_sync_for_device(controller->identity.mapping));
	TRY(run_admin(controller, "identify",
		      (struct submission){ nvme_admin_identify, .nsid = nsid,
					   .prp1 = bus_address(&controller->identity, 0),
					   .cdw10 = cns },
		      NULL));
	return lt_mapping_sync_for_cpu(controller->identity.mapping);
}

static lt_status describe_namespace(const struct nvme_id_ns *data, uint32_t id,
				    struct namespace *namespace)
{
	unsigned index = (data->flbas & NVME_NS_FLBAS_HIGHER_MASK) >> 1 |
			 (data->flbas & NVME_NS_FLBAS_LOWER_MASK);
	const struct nvme_lbaf *format = &data->lbaf[index];

	if (!data->nsze)
		return lt_error_set(LT_ERR_ARGUMENT, "the controller has no namespace %" PRIu32,
				    id);
	if (format->ms || format->ds < MIN_BLOCK_SHIFT || format->ds > MAX_BLOCK_SHIFT)
		return lt_error_set(
			LT_ERR_UNAVAILABLE,
			"the namespace has blocks of 2^%u bytes with %u of metadata (format it "
			"with 512 to 4096, and none)",
			format->ds, format->ms);
	*namespace =
		(struct namespace){ id, format->ds,
				    (int64_t)MIN(data->nsze, (uint64_t)MAX_BYTES >> format->ds) };
	return LT_OK;
}

lt_status controller_identify(struct controller *controller, uint32_t id,
			      struct namespace *namespace)
{
	lt_status status;

	pthread_rwlock_wrlock(&controller->lock);
	status = identify(controller, NVME_IDENTIFY_CNS_NS, id) ?:
			 describe_namespace(controller->identity.data, id, namespace);
	pthread_rwlock_unlock(&controller->lock);
	return status;
}

static lt_status choose_queue_id(struct controller *controller, struct queue_pair *pair)
{
	for (int id = 1; !pair->id && id <= controller->io_queue_count; id++)
		if (!(controller->used_queue_ids >> id & 1))
			pair->id = id;
	if (!pair->id)
		return lt_error_set(LT_ERR_LIMIT, "each of the controller's %d queues has a reader",
				    controller->io_queue_count);
	controller->used_queue_ids |= UINT64_C(1) << pair->id;
	return LT_OK;
}

static lt_status create_queues(struct controller *controller, struct queue_pair *pair)
{
	uint32_t size_and_id = (pair->entries - 1) << 16 | pair->id;

	find_doorbells(controller, pair);
	queue_pair_clear(pair);
	TRY(run_admin(controller, "create a completion queue",
		      (struct submission){ nvme_admin_create_cq,
					   .prp1 = bus_address(&pair->completions, 0),
					   .cdw10 = size_and_id, .cdw11 = QUEUE_IS_CONTIGUOUS },
		      NULL));
	return run_admin(controller, "create a submission queue",
			 (struct submission){ nvme_admin_create_sq,
					      .prp1 = bus_address(&pair->submissions, 0),
					      .cdw10 = size_and_id,
					      .cdw11 = pair->id << 16 | QUEUE_IS_CONTIGUOUS },
			 NULL);
}

lt_status controller_add_queue(struct controller *controller, struct queue_pair *pair,
			       unsigned *resets)
{
	lt_status status;

	pthread_rwlock_wrlock(&controller->lock);
	*resets = controller->resets;
	status = choose_queue_id(controller, pair) ?: create_queues(controller, pair);
	pthread_rwlock_unlock(&controller->lock);
	return status;
}

static lt_status delete_queues(struct controller *controller, uint32_t id)
{
	TRY(run_admin(controller, "delete a submission queue",
		      (struct submission){ nvme_admin_delete_sq, .cdw10 = id }, NULL));
	return run_admin(controller, "delete a completion queue",
			 (struct submission){ nvme_admin_delete_cq, .cdw10 = id }, NULL);
}

void controller_remove_queue(struct controller *controller, struct queue_pair *pair,
			     unsigned resets)
{
	if (!pair->id || controller->fork_depth != disk_fork_depth())
		return;
	pthread_rwlock_wrlock(&controller->lock);
	if (resets == controller->resets && !controller->is_lost &&
	    controller_is_running(controller) && delete_queues(controller, pair->id))
		reset_locked(controller);
	controller->used_queue_ids &= ~(UINT64_C(1) << pair->id);
	pthread_rwlock_unlock(&controller->lock);
}

static lt_status read_capabilities(struct controller *controller)
{
	uint64_t cap = *reg(controller, NVME_REG_CAP) | (uint64_t)*reg(controller, NVME_REG_CAP + 4)
								<< 32;

	controller->entries = MIN((int)NVME_CAP_MQES(cap) + 1, MAX_QUEUE_ENTRIES);
	controller->ready_timeout_ms = 500 * ((int64_t)NVME_CAP_TO(cap) + 1);
	controller->doorbell_stride = (size_t)4 << NVME_CAP_DSTRD(cap);
	if (!(NVME_CAP_CSS(cap) & NVME_CAP_CSS_NVM) || NVME_CAP_MPSMIN(cap) ||
	    controller->entries < 2 ||
	    DOORBELLS + 4 * controller->doorbell_stride > lt_buffer_size(controller->registers))
		return lt_error_set(
			LT_ERR_UNAVAILABLE,
			"the controller lacks the NVM command set, 4 KiB pages or room for queues "
			"(CAP is %#" PRIx64 ")",
			cap);
	return LT_OK;
}

static lt_status map_registers(struct controller *controller, const char *address)
{
	controller->pci = lt_pci_open(address, LT_PCI(.dma_bits = 64));
	controller->info.size = sizeof(controller->info);
	TRY(lt_pci_get_info(controller->pci, &controller->info));
	if (controller->info.class_code != NVME_CLASS)
		return lt_error_set(LT_ERR_ARGUMENT, "not an NVMe controller (its class is %06x)",
				    controller->info.class_code);
	TRY(lt_pci_disable_sigbus(controller->pci, 0));
	controller->registers = lt_pci_map_bar(controller->pci, 0, NULL);
	return controller->registers ? read_capabilities(controller) : failed();
}

static lt_status start(struct controller *controller, const char *address)
{
	unsigned mdts;

	TRY(map_registers(controller, address));
	TRY(dma_memory_init(&controller->identity, controller->pci, NVME_IDENTIFY_DATA_SIZE, true));
	TRY(queue_pair_init(&controller->admin, controller->pci, controller->entries));
	find_doorbells(controller, &controller->admin);
	TRY(restart(controller));
	TRY(identify(controller, NVME_IDENTIFY_CNS_CTRL, 0));
	mdts = ((const struct nvme_id_ctrl *)controller->identity.data)->mdts; /* 0 is no limit */
	controller->max_bytes =
		mdts && mdts < 32 ? MIN(NVME_PAGE << mdts, MAX_REQUEST_BYTES) : MAX_REQUEST_BYTES;
	return LT_OK;
}

/* Should the controller not stop, the IOMMU keeps it from the memory that is unmapped here. */
static void destroy(struct controller *controller)
{
	if (controller->admin.tail_doorbell && controller->fork_depth == disk_fork_depth())
		set_enabled(controller, false);
	queue_pair_free(&controller->admin);
	lt_mapping_free(controller->identity.mapping);
	lt_buffer_release(controller->registers);
	lt_pci_close(controller->pci);
	free(controller);
}

static struct controller *controller_new(const char *address)
{
	struct controller *controller = disk_allocate("nvme", 1, sizeof(*controller));

	if (!controller)
		return NULL;
	/* Readers that poll take the lock all the time, and must not starve a reset. */
	controller->lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	controller->fork_depth = disk_fork_depth();
	if (start(controller, address)) {
		destroy(controller);
		return NULL;
	}
	LIST_INSERT_HEAD(&controllers, controller, link);
	return controller;
}

bool controller_has_address(const struct controller *controller, const char *address)
{
	const char *own = controller->info.address, *domain = "0000:";

	return !strcasecmp(own, address) || (!strncmp(own, domain, strlen(domain)) &&
					     !strcasecmp(own + strlen(domain), address));
}

struct controller *controller_open(const char *address)
{
	struct controller *controller;

	pthread_mutex_lock(&controllers_lock);
	LIST_FOREACH(controller, &controllers, link)
		if (controller->fork_depth == disk_fork_depth() &&
		    controller_has_address(controller, address))
			break;
	if (!controller)
		controller = controller_new(address);
	if (controller)
		controller->references++;
	pthread_mutex_unlock(&controllers_lock);
	return controller;
}

void controller_close(struct controller *controller)
{
	pthread_mutex_lock(&controllers_lock);
	if (controller && !--controller->references) {
		LIST_REMOVE(controller, link);
		destroy(controller);
	}
	pthread_mutex_unlock(&controllers_lock);
}
