/* SPDX-License-Identifier: MIT */
/* The public functions that make buffers, which take a device's name to choose the NUMA node. */
#include "memory/buffer.h"

#include <unistd.h>

#include "core/error.h"
#include "core/options.h"
#include "memory/drm.h"
#include "stream/open.h"

static lt_status read_buffer_options(const char *op, const lt_buffer_options *given,
				     lt_buffer_options *options, int *node)
{
	struct device *device;

	TRY(READ_OPTIONS(op, options, given));
	device = device_named(op, options->device ? options->device : "cpu");
	if (!device)
		return failed();
	*node = device->node;
	return LT_OK;
}

/* The memory layer does not know which function was called, so its errors are named here. */
static lt_buffer *name_failure(const char *op, lt_buffer *buffer)
{
	if (!buffer)
		rename_error(op);
	return buffer;
}

static lt_buffer *new_buffer(const char *op, __typeof__(buffer_new) *make, size_t bytes,
			     const lt_buffer_options *options)
{
	lt_buffer_options known = { 0 };
	int node = ANY_NODE;

	if (bytes > INT64_MAX / 16)
		return fail_null(LT_ERR_MEMORY, op, "`bytes` is %zu, more than any machine has",
				 bytes);
	if (read_buffer_options(op, options, &known, &node))
		return NULL;
	return name_failure(op, make(bytes, node, &known));
}

lt_buffer *lt_buffer_new(size_t bytes, const lt_buffer_options *options)
{
	return new_buffer("buffer_new", buffer_new, bytes, options);
}

lt_buffer *lt_buffer_new_best_effort(size_t bytes, const lt_buffer_options *options)
{
	return new_buffer("buffer_new_best_effort", buffer_new_best_effort, bytes, options);
}

lt_buffer *lt_buffer_import(int fd, const lt_buffer_options *options)
{
	const char *op = "buffer_import";
	lt_buffer_options known = { 0 };
	int node = ANY_NODE;

	if (read_buffer_options(op, options, &known, &node))
		return NULL;
	return name_failure(op, buffer_import(fd, node, &known));
}

lt_buffer *lt_drm_export_buffer(int drm_fd, uint32_t handle, const lt_buffer_options *options)
{
	const char *op = "drm_export_buffer";
	lt_buffer_options known = { 0 };
	int node = ANY_NODE, dmabuf;
	lt_buffer *buffer;

	if (read_buffer_options(op, options, &known, &node))
		return NULL;
	dmabuf = drm_export_dmabuf(op, drm_fd, handle);
	if (dmabuf < 0)
		return NULL;
	buffer = name_failure(op, buffer_import(dmabuf, node, &known));
	close(dmabuf);
	return buffer;
}
