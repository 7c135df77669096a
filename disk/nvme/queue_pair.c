/* SPDX-License-Identifier: MIT */
/* A submission queue and its completion queue. */
#include "disk/nvme/queue_pair.h"

lt_status dma_memory_init(struct dma_memory *memory, lt_pci *pci, size_t bytes, bool device_writes)
{
	lt_buffer *buffer = lt_buffer_new(bytes, NULL);

	if (!buffer)
		return failed();
	memory->mapping = lt_pci_map_buffer(pci, buffer, LT_MAPPING(.read_only = !device_writes));
	memory->data = lt_buffer_data(buffer);
	lt_buffer_release(buffer); /* the mapping keeps it alive */
	return memory->mapping ? LT_OK : failed();
}

lt_status queue_pair_init(struct queue_pair *pair, lt_pci *pci, int entries)
{
	pair->entries = entries;
	TRY(dma_memory_init(&pair->submissions, pci, NVME_PAGE, false));
	return dma_memory_init(&pair->completions, pci, NVME_PAGE, true);
}

void queue_pair_free(struct queue_pair *pair)
{
	lt_mapping_free(pair->submissions.mapping);
	lt_mapping_free(pair->completions.mapping);
}

void queue_pair_clear(struct queue_pair *pair)
{
	pair->tail = pair->head = 0;
	pair->phase = true;
	memset(pair->completions.data, 0, NVME_PAGE);
	lt_mapping_sync_for_device(pair->completions.mapping);
}

void queue_pair_push(struct queue_pair *pair, const struct submission *command)
{
	((struct submission *)pair->submissions.data)[pair->tail] = *command;
	pair->tail = (pair->tail + 1) % pair->entries;
}

void queue_pair_ring(struct queue_pair *pair)
{
	lt_mapping_sync_for_device(pair->submissions.mapping);
	*pair->tail_doorbell = pair->tail;
}

bool queue_pair_pop(struct queue_pair *pair, struct completion *completion)
{
	volatile struct completion *next = (struct completion *)pair->completions.data + pair->head;

	lt_mapping_sync_for_cpu(pair->completions.mapping);
	if ((next->status & 1) != pair->phase)
		return false;
	/* The controller writes the phase last, so the other fields must be read after it. */
	lt_mapping_sync_for_cpu(pair->completions.mapping);
	*completion = *next;
	pair->head = (pair->head + 1) % pair->entries;
	pair->phase ^= !pair->head;
	*pair->head_doorbell = pair->head;
	return true;
}
