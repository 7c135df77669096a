/* SPDX-License-Identifier: MIT */
/*
 * The sort command. It brings its operands into the form of dense lines of 4 or 8 bytes an element.
 */
#include "core/error.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/temporary.h"
#include "cpu/sort/lines.h"

static struct keyed keyed_as(lt_dtype dtype, bool descending)
{
	const struct dtype_info *info = &dtypes[dtype];
	const int64_t magnitude = (int64_t)(UINT64_MAX >> (65 - 8 * info->size));
	struct keyed keyed = { .size = info->size == 8 ? 8 : 4, .flip = descending ? -1 : 0 };

	if (is_float(dtype)) {
		keyed.magnitude = magnitude;
		keyed.infinity = magnitude & -((int64_t)1 << (info->precision - 1));
		keyed.nan = keyed.infinity | (int64_t)1 << (info->precision - 2);
	} else if (!info->is_signed && info->size == keyed.size) {
		keyed.flip ^= ~magnitude;
	}
	return keyed;
}

/* Moves `axis` to the end. A half type becomes i16, so that widening it keeps its bits. */
static struct view as_lines(const struct view *view, int axis)
{
	struct view lines = *view;

	for (; axis + 1 < lines.shape.ndim; axis++)
		view_swap_axes(&lines, axis, axis + 1);
	if (lines.dtype == LT_F16 || lines.dtype == LT_BF16)
		lines.dtype = LT_I16;
	return lines;
}

/* Makes room for a dense and wide copy of the view, unless it is such already. */
static lt_status allocate_if_needed(struct temporary *copy, const struct device *device,
				    const struct view *view)
{
	bool is_narrow = dtypes[view->dtype].size < 4;

	if (view_is_contiguous(view) && !is_narrow)
		return LT_OK;
	copy->view =
		(struct view){ .dtype = is_narrow ? LT_I32 : view->dtype, .shape = view->shape };
	row_major_strides(&view->shape, copy->view.strides);
	return temporary_allocate(copy, device);
}

static lt_status sort_through(const struct device *device, const struct command *command,
			      struct temporary *in_copy, struct temporary *out_copy)
{
	const int axis = command->sort.axis;
	const struct view in = as_lines(command->in[0], axis),
			  out = as_lines(command->out[0], axis);
	struct lines lines = { device, keyed_as(command->in[0]->dtype, command->sort.descending),
			       .length = command->in[0]->shape.dims[axis],
			       .wanted = command->out[0]->shape.dims[axis] };

	TRY(allocate_if_needed(in_copy, device, &in));
	TRY(allocate_if_needed(out_copy, device, &out));
	if (in_copy->storage.base)
		TRY(cpu_copy(device, &in_copy->view, &in));
	lines.count = view_numel(&in) / lines.length;
	lines.keyed.elements = in_copy->storage.base ?: view_data(&in);
	lines.out = out_copy->storage.base ?: view_data(&out);
	if (command->sort.gives_elements)
		sort_elements(&lines);
	else
		TRY(sort_positions(&lines));
	return out_copy->storage.base ? cpu_copy(device, &out, &out_copy->view) : LT_OK;
}

lt_status cpu_sort(const struct device *device, const struct command *command)
{
	struct temporary in_copy = { 0 }, out_copy = { 0 };
	lt_status status = sort_through(device, command, &in_copy, &out_copy);

	temporary_free(&out_copy, device);
	temporary_free(&in_copy, device);
	return status;
}
