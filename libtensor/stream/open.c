/* SPDX-License-Identifier: MIT */
/* The devices, by name. */
#include "stream/open.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/stack.h"
#include "core/util.h"
#include "stream/exit.h"
#include "stream/trace.h"

struct slot {
	atomic_bool is_open;
	struct device device;
};

static const struct backend fake_backend;
static struct slot cpu_slots[1 + MAX_NODES], reference_slot, fake_slot;
static struct slot cuda_slots[1 + MAX_GPUS], vulkan_slots[1 + MAX_GPUS];

static const struct family {
	const char *name, *description;
	/* This is NULL for a name that is reserved, but has no back end. */
	const struct backend *backend;
	/* The first slot is for the name without a number, and the rest are for each number. */
	struct slot *slots;
	int numbers;
} families[] = {
	{ "cpu", "the host's processors and memory", &cpu_backend, cpu_slots, MAX_NODES },
	{ "reference", "plain scalar loops", &reference_backend, &reference_slot },
	{ "fake", "shapes without storage", &fake_backend, &fake_slot },
	{ "cuda", "", &cuda_backend, cuda_slots, MAX_GPUS },
	{ "vulkan", "", &vulkan_backend, vulkan_slots, MAX_GPUS },
	{ "webgpu" },
	{ "metal" },
};

/*
 * The lock is recursive, because an error handler that runs under it may call back into the
 * library.
 */
static pthread_mutex_t opening = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

/*
 * In a forked child, the thread that held the lock is gone. The device that it was opening simply
 * stays closed.
 */
static void unlock_in_child(void)
{
	opening = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, unlock_in_child);
}

static lt_status open_backend(void *context)
{
	struct device *device = context;

	return device->backend->open(device);
}

static lt_status set_up(struct device *device, const struct family *family, int number)
{
	*device = (struct device){ .backend = family->backend,
				   .number = number,
				   .node = family->backend->memory ? ANY_NODE : number,
				   .default_stream = { device } };
	snprintf(device->name, sizeof(device->name), number < 0 ? "%s" : "%s:%d", family->name,
		 number);
	snprintf(device->description, sizeof(device->description), "%s", family->description);
	if (device->backend == &fake_backend)
		return LT_OK;
	TRY(trace_open());
	if (device->backend->open)
		TRY(call_with_stack(device->name, GPU_STACK_BYTES, open_backend, device));
	device->pool = pool_of_node(device->backend->memory ? ANY_NODE : number);
	if (!device->pool)
		return failed();
	if (device->backend->memory)
		exit_watch_gpu(device);
	return LT_OK;
}

/*
 * A GPU's name without a number means number 0. Other families open their unnumbered device first,
 * since that sets up the back end.
 */
static struct device *open_slot(const struct family *family, int number)
{
	struct slot *slot = &family->slots[1 + number];

	if (likely(slot->is_open))
		return &slot->device;
	if (family->backend->memory && number < 0)
		return open_slot(family, 0);
	if (!family->backend->memory && number >= 0 && !open_slot(family, -1))
		return NULL;
	pthread_mutex_lock(&opening);
	if (!slot->is_open)
		slot->is_open = !set_up(&slot->device, family, number);
	pthread_mutex_unlock(&opening);
	return slot->is_open ? &slot->device : NULL;
}

struct device *cpu_device(int node)
{
	return open_slot(&families[0], node);
}

static struct device *open_for(const char *op, const struct family *family, int number)
{
	struct device *device = open_slot(family, number);

	if (!device)
		rename_error(op);
	return device;
}

/* A back end that was left out of the build can only say so when it is opened, and runs nothing. */
static bool is_built(const struct family *family)
{
	return family->backend == &fake_backend ||
	       (family->backend && family->backend->run[COMMAND_MAP]);
}

static struct device *refuse_device(const char *op, const char *device)
{
	char list[ARRAY_SIZE(families) * 32], *end = list;

	for (const struct family *family = families; family < families + ARRAY_SIZE(families);
	     family++) {
		if (!is_built(family))
			continue;
		end += sprintf(end, ", %s", family->name);
		if (family->numbers)
			end += sprintf(end, ", %s:N", family->name);
	}
	return fail_null_on("device", LT_ERR_ARGUMENT, op,
			    "there is no device \"%.40s\" (this build has %s)", device,
			    list + strlen(", "));
}

struct device *device_named(const char *op, const char *device)
{
	size_t length;

	if (INVALID_ARG(op, device))
		return NULL;
	length = strcspn(device, ":");
	for (const struct family *family = families; family < families + ARRAY_SIZE(families);
	     family++) {
		char *end;
		long number;

		if (strncmp(device, family->name, length) != 0 || family->name[length])
			continue;
		if (!family->backend)
			return fail_null(LT_ERR_UNAVAILABLE, op,
					 "device \"%.40s\" is not available in this build", device);
		if (!device[length])
			return open_for(op, family, -1);
		number = strtol(device + length + 1, &end, 10);
		if (isdigit((unsigned char)device[length + 1]) && !*end && number < family->numbers)
			return open_for(op, family, (int)number);
	}
	return refuse_device(op, device);
}

const char *lt_device_description(const char *device)
{
	struct device *found = device_named("device_description", device);

	return found ? found->description : NULL;
}

lt_status lt_allow_tf32(const char *device, bool allowed)
{
	struct device *found = device_named("allow_tf32", device);

	if (!found)
		return failed();
	found->allows_tf32 = allowed;
	return LT_OK;
}

const char *lt_cpu_isa(void)
{
	return cpu_device(ANY_NODE) ? cpu_isa_name() : NULL;
}

int lt_cpu_threads(void)
{
	return cpu_device(ANY_NODE) ? cpu_thread_count() : -1;
}

lt_status lt_limit_cpu_threads(int64_t count)
{
	if (count < 1)
		return fail(LT_ERR_ARGUMENT, "limit_cpu_threads", "`count` must be at least 1");
	cpu_limit_threads(count);
	return LT_OK;
}

int lt_cpu_nodes(void)
{
	return cpu_device(ANY_NODE) ? topology_node_count() : -1;
}
