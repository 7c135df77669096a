/* SPDX-License-Identifier: MIT */
/*
 * An NVMe controller, which the readers of one process share. Names in capitals are those of the
 * NVMe base specification.
 */
#ifndef LT_DISK_NVME_CONTROLLER_H
#define LT_DISK_NVME_CONTROLLER_H

#include <pthread.h>
#include <sys/queue.h>

#include "disk/nvme/queue_pair.h"

#define MAX_IO_QUEUES 63

struct controller {
	lt_pci *pci;
	lt_pci_info info;
	int entries;	   /* of each queue */
	int64_t max_bytes; /* that one command may read */

	/*
	 * A reader holds this for reading while it uses its queue pair. The functions below hold it
	 * for writing, since they use the admin queue or change the next two fields.
	 */
	pthread_rwlock_t lock;
	unsigned resets; /* each one destroys the I/O queues */
	bool is_lost;	 /* it could not be reset, and takes no more commands */

	/* The remaining fields are private to controller.c. */
	lt_buffer *registers;
	size_t doorbell_stride;
	int64_t ready_timeout_ms;
	struct queue_pair admin;
	struct dma_memory identity;
	int io_queue_count;
	uint64_t used_queue_ids;
	int references;
	unsigned fork_depth;
	LIST_ENTRY(controller) link;
};

struct namespace
{
	uint32_t id;
	int block_shift;
	int64_t blocks;
};

/* Opens the controller, or shares it if the process has done so already. */
struct controller *controller_open(const char *address);
void controller_close(struct controller *controller);
bool controller_has_address(const struct controller *controller, const char *address);

lt_status controller_identify(struct controller *controller, uint32_t id,
			      struct namespace *namespace);

/*
 * Makes the controller serve a queue pair, which starts empty. After a reset this must be done
 * again. `resets` receives the count for which the pair is valid.
 */
lt_status controller_add_queue(struct controller *controller, struct queue_pair *pair,
			       unsigned *resets);
void controller_remove_queue(struct controller *controller, struct queue_pair *pair,
			     unsigned resets);

/* Returns false if the controller has reported a fatal error, or has been disabled or stopped. */
bool controller_is_running(const struct controller *controller);

/* Aborts every command, unless another reader has done that since the count was `resets`. */
void controller_reset(struct controller *controller, unsigned resets);

#endif
