/* SPDX-License-Identifier: MIT */
/* Loading, storing and visiting the elements of one tile of a walk. */
#include "cpu/map/tile.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/runtime/walk.h"

/* The layout of one operand's tile and of its dense copy, with axes merged and innermost first. */
struct box {
	int rank, size;
	bool store, streamed;
	struct box_axis {
		int64_t extent, stride, buffer_stride;
	} axes[WALK_MAX_RANK];
};

static void describe_box(struct box *box, const struct tile *tile, int operand)
{
	const struct walk *walk = tile->walk;
	struct box_axis *axes = box->axes;
	int64_t run = 1;
	int rank = 0;

	axes[0] = axes[1] = (struct box_axis){ 1, 1, 1 };
	for (int i = walk->rank - 1; i >= 0; i--) {
		int64_t extent = tile->extents[i], stride = walk->axes[i].strides[operand];

		if (extent == 1)
			continue;
		if (rank && stride == axes[rank - 1].stride * axes[rank - 1].extent)
			axes[rank - 1].extent *= extent;
		else
			axes[rank++] = (struct box_axis){ extent, stride, run };
		run *= extent;
	}
	box->rank = rank < 2 ? 2 : rank;
	box->size = walk->operands[operand].size;
	box->streamed = walk->operands[operand].streamed;
}

/*
 * The copy kernel takes the first two axes, so this moves the best axis into second place. That is
 * the operand's dense axis, which lets the kernel transpose, or the longest if the first is dense.
 */
static void choose_plane(struct box *box)
{
	struct box_axis *axes = box->axes;
	bool by_length = llabs(axes[0].stride) <= 1;

	for (int i = 2; i < box->rank; i++) {
		struct box_axis other = axes[i];

		if (by_length ? other.extent > axes[1].extent : other.stride == 1) {
			axes[i] = axes[1];
			axes[1] = other;
		}
	}
}

static void copy_box(const struct box *box, int axis, char *data, char *buffer)
{
	const struct box_axis *along = &box->axes[axis], *columns = &box->axes[0];

	if (axis == 1) {
		struct plane strided = { data, along->stride, columns->stride };
		struct plane dense = { buffer, along->buffer_stride, 1 };

		if (!box->store)
			copy_kernels()->plane(&dense, &strided, along->extent, columns->extent,
					      box->size);
		else if (box->streamed)
			copy_kernels()->stream(&strided, &dense, along->extent, columns->extent,
					       box->size);
		else
			copy_kernels()->plane(&strided, &dense, along->extent, columns->extent,
					      box->size);
		return;
	}
	for (int64_t i = 0; i < along->extent; i++)
		copy_box(box, axis - 1, data + i * along->stride * box->size,
			 buffer + i * along->buffer_stride * box->size);
}

static void count_box(const struct box *box, int axis, int64_t offset, int64_t *buffer)
{
	struct box_axis along = box->axes[axis];

	for (int64_t i = 0; i < along.extent; i++, offset += along.stride) {
		if (axis)
			count_box(box, axis - 1, offset, buffer + i * along.buffer_stride);
		else
			buffer[i] = offset;
	}
}

static void transfer(const struct tile *tile, int operand, char *buffer, bool store)
{
	struct box box;

	describe_box(&box, tile, operand);
	choose_plane(&box);
	box.store = store;
	if (box.size)
		copy_box(&box, box.rank - 1, tile_data(tile, operand), buffer);
	else
		count_box(&box, box.rank - 1, tile->offsets[operand], (int64_t *)buffer);
}

void tile_load(const struct tile *tile, int operand, char *buffer)
{
	transfer(tile, operand, buffer, false);
}

void tile_store(const struct tile *tile, int operand, const char *buffer)
{
	transfer(tile, operand, (char *)buffer, true);
}

bool tile_for_each_row(const struct tile *tile, row_visitor *visit, const void *context)
{
	const struct walk *walk = tile->walk;
	int64_t position[WALK_MAX_RANK] = { 0 }, offsets[WALK_MAX_OPERANDS];

	memcpy(offsets, tile->offsets, sizeof(offsets));
	while (visit(context, offsets, tile->extents[walk->rank - 1])) {
		int64_t step = 0;

		for (int axis = walk->rank - 2; step != 1; axis--) {
			if (axis < 0)
				return true;
			step = position[axis] + 1 < tile->extents[axis] ? 1 : -position[axis];
			position[axis] += step;
			for (int i = 0; i < walk->operand_count; i++)
				offsets[i] += step * walk->axes[axis].strides[i];
		}
	}
	return false;
}
