/* SPDX-License-Identifier: MIT */
/* A program's own tasks, on the library's threads. */
#include <inttypes.h>
#include <libtensor/extension.h>

#include "core/error.h"
#include "device/device.h"
#include "stream/open.h"

struct loop {
	lt_task *task;
	void *context;
};

static void run_task(void *context, int64_t index, int worker)
{
	const struct loop *loop = context;

	loop->task(index, loop->context);
}

lt_status lt_parallel_for(const char *device, int64_t count, lt_task *task, void *context)
{
	const char *op = "parallel_for";
	const struct device *named = device_named(op, device);

	if (!named || invalid_arg(op, "task", (void *)task))
		return failed();
	if (!named->backend->parallel_for)
		return fail(LT_ERR_DEVICE, op, "the `device` %s has no threads", named->name);
	if (count < 0 || count > INT32_MAX)
		return fail(LT_ERR_ARGUMENT, op, "`count` is %" PRId64 ", not 0 to %d", count,
			    INT32_MAX);
	named->backend->parallel_for(named->node, count, run_task, &(struct loop){ task, context });
	return LT_OK;
}
