/* SPDX-License-Identifier: MIT */
/*
 * The state of one Vulkan device. Its locks are taken in this order: the GPU's lock, an upload's or
 * a download's, and then any one of the others.
 */
#ifndef LT_BACKENDS_VULKAN_CONTEXT_H
#define LT_BACKENDS_VULKAN_CONTEXT_H

#include <stdatomic.h>

#include "gpu/job.h"
#include "vulkan/api.h"

struct launch;

enum extension {
	EXTENSION_HOST_MEMORY,
	EXTENSION_MEMORY_FD,
	EXTENSION_DMABUF,
	EXTENSION_FOREIGN_QUEUE,
	EXTENSION_PORTABILITY, /* it must be enabled if the device offers it */
	FIRST_QUERIED_ONLY,    /* the rest are only queried, and never enabled */
	EXTENSION_DRM = FIRST_QUERIED_ONLY,
	EXTENSION_PCI,
	EXTENSION_NVIDIA_CORES,
	EXTENSION_AMD_CORES,
	EXTENSION_COUNT
};

struct physical {
	VkPhysicalDevice handle;
	VkPhysicalDeviceProperties properties;
	VkPhysicalDeviceFloatControlsProperties floats;
	VkDriverId driver;
	VkPhysicalDeviceMemoryProperties memory;
	bool has[EXTENSION_COUNT], has_f64;
	uint32_t queue_family;
	uint64_t largest_allocation, import_alignment;
};

/*
 * A VkDeviceMemory and a VkBuffer over all of it. Mapped memory is coherent, so it is never
 * flushed.
 */
struct allocation {
	uint64_t address; /* the device address; for an import, the host address */
	size_t bytes;
	char *mapping; /* NULL unless the memory is mapped */
	VkBuffer buffer;
	VkDeviceMemory memory;
	bool is_dmabuf;
};

/* A set of allocations that do not overlap, ordered by address. */
struct allocation_set {
	pthread_mutex_t lock;
	void *tree;
};

#define BATCHES 32

struct timeline {
	pthread_mutex_t lock;
	VkQueue queue;
	VkSemaphore semaphore;
	_Atomic uint64_t issued; /* one more than `submitted` while a batch is open */
	_Atomic uint64_t submitted;
	_Atomic VkResult failure; /* the first failure; work was lost, so it is never cleared */

	VkCommandPool pool;
	VkCommandBuffer batches[BATCHES]; /* a ring, indexed by ticket */
	struct allocation arguments;	  /* each batch has a part of this */
	size_t argument_bytes;		  /* how much of its part the open batch has used */

	/*
	 * The flusher is a thread that submits the open batch when the device is about to need it.
	 */
	pthread_t flusher;
	pthread_cond_t batch_opened;
	bool has_flusher;
	uint64_t quiesced; /* the last ticket that exit() has waited for */
};

/* The GPU's lock protects these fields, except for `all`, which has its own lock. */
struct slabs {
	struct allocation_set all;
	size_t bytes;
	struct slab_class {
		LIST_HEAD(, slab) with_free_blocks;
		size_t bytes;
	} classes[CLASS_COUNT];
};

#define UPLOAD_PARTS 16

struct transfers {
	struct allocation_set imports;
	pthread_mutex_t importing;
	struct allocation bad_index_flag;

	struct {
		pthread_mutex_t lock;
		struct allocation ring;
		uint64_t tickets[UPLOAD_PARTS]; /* the ticket of the last copy out of each part */
		size_t part, used;
	} upload;

	struct {
		pthread_mutex_t lock;
		struct allocation double_buffer;
	} download;
};

struct vulkan {
	struct gpu gpu;
	struct vulkan_api api;
	struct physical physical;
	VkDevice device;

	shaderc_compiler_t compiler;
	shaderc_compile_options_t options;
	VkPipelineLayout layout;
	VkPipeline awaited; /* a pipeline whose first launch must be waited for */

	struct timeline timeline;
	struct slabs slabs;
	struct transfers transfers;
	atomic_uint allocation_count;

	struct vulkan *next_open;
};

static inline struct vulkan *vulkan_of(const struct gpu *gpu)
{
	return container_of(gpu, struct vulkan, gpu);
}

/* Turns the driver's result into a status. The caller may hold no lock except the GPU's. */
lt_status vulkan_check(const char *op, const struct vulkan *vk, VkResult result);

/* compile.c */
extern const char vulkan_dialect_template[];
lt_status vulkan_start_compiler(const char *op, struct vulkan *vk);
void vulkan_end_compiler(struct vulkan *vk);
lt_status vulkan_compile(const struct job *job, const char *source, struct binary *binary);
lt_status vulkan_load(const struct job *job, const struct binary *binary, void **function);

/* memory.c */
bool vulkan_holds(const struct device *device, uint64_t address, size_t bytes);
extern const struct device_memory vulkan_memory;

/* recording.c */
lt_status vulkan_record(const struct job *job, lt_status (*issue)(void *context), void *context,
			void **made);
lt_status vulkan_record_launch(const struct job *job, const struct launch *launch);
lt_status vulkan_play(const struct job *job, void *opaque);
void vulkan_forget(struct gpu *gpu, void *opaque);

#endif
