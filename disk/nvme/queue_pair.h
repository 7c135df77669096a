/* SPDX-License-Identifier: MIT */
/* A submission queue and its completion queue, which is polled and raises no interrupt. */
#ifndef LT_DISK_NVME_QUEUE_PAIR_H
#define LT_DISK_NVME_QUEUE_PAIR_H

#include <endian.h>
#include <nvme/types.h>

#include "disk/base.h"

#define NVME_PAGE (4 * KiB) /* the controller's page size when CC.MPS is 0 */

/* libnvme leaves these two entries to the kernel, and so does not declare them. */
struct submission {
	uint8_t opcode, flags;
	uint16_t id;
	uint32_t nsid;
	uint64_t reserved, metadata, prp1, prp2;
	uint32_t cdw10, cdw11, cdw12, unused[3];
};

struct completion {
	uint32_t result, reserved;
	uint16_t sq_head, sq_id, id;
	uint16_t status; /* bit 0 is the phase */
};

_Static_assert(sizeof(struct submission) == 64 && sizeof(struct completion) == 16, "as CC says");
_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "NVMe is little-endian, and nothing here is swapped");

/* A queue fills one page at most, so that it is contiguous for the controller. */
#define MAX_QUEUE_ENTRIES ((int)(NVME_PAGE / sizeof(struct submission)))

/* Each of these is a buffer of its own, because a sync acts on a whole buffer. */
struct dma_memory {
	lt_mapping *mapping;
	void *data;
};

struct queue_pair {
	struct dma_memory submissions, completions;
	int id, entries;
	int tail, head;
	bool phase;
	volatile uint32_t *tail_doorbell, *head_doorbell;
};

lt_status dma_memory_init(struct dma_memory *memory, lt_pci *pci, size_t bytes, bool device_writes);

static inline uint64_t bus_address(const struct dma_memory *memory, size_t offset)
{
	return lt_mapping_bus_address(memory->mapping, offset);
}

/* The pair must be zeroed. queue_pair_free() follows, even after a failure. */
lt_status queue_pair_init(struct queue_pair *pair, lt_pci *pci, int entries);
void queue_pair_free(struct queue_pair *pair);

/* Empties both queues. The controller must not be serving them. */
void queue_pair_clear(struct queue_pair *pair);

/* Fewer than `entries` commands may be in flight. The controller sees them after the doorbell. */
void queue_pair_push(struct queue_pair *pair, const struct submission *command);
void queue_pair_ring(struct queue_pair *pair);

/* Takes the next completion, and returns false if there is none yet. */
bool queue_pair_pop(struct queue_pair *pair, struct completion *completion);

/* Returns the status code and its type, which are 0 for success. */
static inline unsigned status_of(const struct completion *completion)
{
	return completion->status >> 1 & (NVME_SCT_MASK << NVME_SCT_SHIFT | NVME_SC_MASK);
}

#endif
