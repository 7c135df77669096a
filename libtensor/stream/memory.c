/* SPDX-License-Identifier: MIT */
/* The public face of each device's pool. */
#include "core/error.h"
#include "core/options.h"
#include "core/util.h"
#include "stream/device.h"

static struct pool *pool_named(const char *op, const char *name)
{
	struct device *device = device_named(op, name);

	if (device && is_fake(device))
		return fail_null(LT_ERR_DEVICE, "%s: the fake device has no memory", op);
	return device ? device->pool : NULL;
}

lt_status lt_memory_get_stats(const char *device, lt_memory_stats *stats)
{
	const char *op = "memory_get_stats";
	struct pool *pool = pool_named(op, device);
	lt_memory_stats known = { .size = sizeof(known) };

	if (!pool)
		return failed();
	pool_get_stats(pool, &known);
	return WRITE_ANSWER(op, stats, &known);
}

lt_status lt_memory_trim(const char *device)
{
	struct pool *pool = pool_named("memory_trim", device);

	if (!pool)
		return failed();
	pool_trim(pool);
	return LT_OK;
}

lt_status lt_memory_set_cache_limit(const char *device, size_t bytes)
{
	struct pool *pool = pool_named("memory_set_cache_limit", device);

	if (!pool)
		return failed();
	pool_set_cache_limit(pool, bytes);
	return LT_OK;
}
