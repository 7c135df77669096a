/* SPDX-License-Identifier: MIT */
/* Pinned buffers, placed by the name of a device. */
#include "memory/buffer.h"

#include "core/error.h"
#include "core/options.h"
#include "stream/device.h"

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

lt_buffer *lt_buffer_new(size_t bytes, const lt_buffer_options *options)
{
	lt_buffer_options known = { 0 };
	int node = ANY_NODE;

	return read_buffer_options("buffer_new", options, &known, &node) ?
		       NULL :
		       buffer_new(bytes, node, &known);
}

lt_buffer *lt_buffer_import(int fd, const lt_buffer_options *options)
{
	lt_buffer_options known = { 0 };
	int node = ANY_NODE;

	return read_buffer_options("buffer_import", options, &known, &node) ?
		       NULL :
		       buffer_import(fd, node, &known);
}
