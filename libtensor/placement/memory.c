/* SPDX-License-Identifier: MIT */
/* The public functions that report and limit a device's cache of memory. */
#include "core/error.h"
#include "core/options.h"
#include "device/device.h"
#include "stream/open.h"

static lt_status manage_cache(const char *op, const char *name, enum cache_request request,
			      lt_memory_stats *stats)
{
	struct device *device = device_named(op, name);

	if (!device)
		return failed();
	if (is_fake(device))
		return fail(LT_ERR_DEVICE, op, "the fake device has no memory");
	if (device_memory_of(device))
		return device_memory_of(device)->manage_cache(op, device, request, stats);
	if (request == CACHE_TRIM)
		pool_trim(device->pool);
	else if (request == CACHE_SET_LIMIT)
		pool_set_cache_limit(device->pool, stats->cache_limit_bytes);
	pool_get_stats(device->pool, stats);
	return LT_OK;
}

lt_status lt_memory_get_stats(const char *device, lt_memory_stats *stats)
{
	const char *op = "memory_get_stats";
	lt_memory_stats known = { .size = sizeof(known) };

	TRY(manage_cache(op, device, CACHE_GET_STATS, &known));
	return WRITE_ANSWER(op, stats, &known);
}

lt_status lt_memory_trim(const char *device)
{
	return manage_cache("memory_trim", device, CACHE_TRIM, &(lt_memory_stats){ 0 });
}

lt_status lt_memory_set_cache_limit(const char *device, size_t bytes)
{
	return manage_cache("memory_set_cache_limit", device, CACHE_SET_LIMIT,
			    &(lt_memory_stats){ .cache_limit_bytes = bytes });
}
