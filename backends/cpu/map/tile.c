/* SPDX-License-Identifier: MIT */
/* Loading, storing and visiting the elements of one tile of a walk. */
#include "cpu/map/tile.h"

#include <stdlib.h>
#include <string.h>

#include "cpu/runtime/walk.h"

/* This stands in for an operand's number, and means a dense buffer. */
#define BUFFER (-1)

/* A transposing kernel needs this many bytes along both of its axes. */
#define MIN_TRANSPOSED_BYTES 16
#define MIN_PLANE_ELEMENTS 32

/* The layouts of a tile's source and target, with axes merged and innermost first. */
struct box {
	int rank, size;
	bool streamed;
	struct box_axis {
		int64_t extent, to, from;
	} axes[WALK_MAX_RANK];
};

static void describe_box(struct box *box, const struct tile *tile, int to, int from)
{
	const struct walk *walk = tile->walk;
	struct box_axis *axes = box->axes;
	int64_t run = 1;
	int rank = 0;

	axes[0] = axes[1] = (struct box_axis){ 1, 1, 1 };
	for (int i = walk->rank - 1; i >= 0; i--) {
		const int64_t *strides = walk->axes[i].strides;
		struct box_axis axis = { tile->extents[i], to == BUFFER ? run : strides[to],
					 from == BUFFER ? run : strides[from] };

		if (axis.extent == 1)
			continue;
		if (rank && axis.to == axes[rank - 1].to * axes[rank - 1].extent &&
		    axis.from == axes[rank - 1].from * axes[rank - 1].extent)
			axes[rank - 1].extent *= axis.extent;
		else
			axes[rank++] = axis;
		run *= axis.extent;
	}
	box->rank = rank < 2 ? 2 : rank;
	box->size = walk->operands[to == BUFFER ? from : to].size;
	box->streamed = to != BUFFER && walk->operands[to].streamed;
}

/* Returns true if the copy kernel can transpose the plane of this axis and the first one. */
static bool transposes(const struct box *box, const struct box_axis *axis)
{
	const struct box_axis *first = &box->axes[0];

	return ((axis->from == 1 && llabs(first->from) > 1) ||
		(axis->to == 1 && llabs(first->to) > 1)) &&
	       axis->extent * box->size >= MIN_TRANSPOSED_BYTES &&
	       axis->extent * first->extent >= MIN_PLANE_ELEMENTS;
}

/*
 * The copy kernel takes the first two axes, so this moves the best axis into second place. That is
 * one that lets the kernel transpose, or else the longest.
 */
static void choose_plane(struct box *box)
{
	struct box_axis *axes = box->axes;

	for (int i = 2; i < box->rank && !transposes(box, &axes[1]); i++) {
		struct box_axis other = axes[i];

		if (other.extent > axes[1].extent || transposes(box, &other)) {
			axes[i] = axes[1];
			axes[1] = other;
		}
	}
}

static void copy_box(const struct box *box, int axis, char *to, const char *from)
{
	const struct box_axis *along = &box->axes[axis], *columns = &box->axes[0];

	if (axis == 1) {
		(box->streamed ? copy_kernels()->stream : copy_kernels()->plane)(
			&(struct plane){ to, along->to, columns->to },
			&(struct plane){ (char *)from, along->from, columns->from }, along->extent,
			columns->extent, box->size);
		return;
	}
	for (int64_t i = 0; i < along->extent; i++)
		copy_box(box, axis - 1, to + i * along->to * box->size,
			 from + i * along->from * box->size);
}

static void count_box(const struct box *box, int axis, int64_t offset, int64_t *buffer)
{
	struct box_axis along = box->axes[axis];

	for (int64_t i = 0; i < along.extent; i++, offset += along.from) {
		if (axis)
			count_box(box, axis - 1, offset, buffer + i * along.to);
		else
			buffer[i] = offset;
	}
}

static void copy_whole_box(struct box *box, char *to, const char *from)
{
	choose_plane(box);
	copy_box(box, box->rank - 1, to, from);
}

/*
 * A source that repeats along an outer axis, and is not dense along the first, is gathered only
 * once. The repeats are copies of the buffer's own rows, which are dense.
 */
static void load_box(struct box *box, char *buffer, const char *from)
{
	struct box repeats;
	int axis = 1;

	while (axis < box->rank && box->axes[axis].from)
		axis++;
	if (axis == box->rank || !box->axes[0].from || box->axes[0].from == 1) {
		copy_whole_box(box, buffer, from);
		return;
	}
	repeats = *box;
	for (int i = 0; i < box->rank; i++)
		repeats.axes[i].from = i == axis ? 0 : box->axes[i].to;
	repeats.axes[axis].extent--;
	box->axes[axis].extent = 1;
	copy_whole_box(box, buffer, from);
	copy_whole_box(&repeats, buffer + repeats.axes[axis].to * box->size, buffer);
}

void tile_load(const struct tile *tile, int operand, char *buffer)
{
	struct box box;

	describe_box(&box, tile, BUFFER, operand);
	if (box.size)
		load_box(&box, buffer, tile_data(tile, operand));
	else
		count_box(&box, box.rank - 1, tile->offsets[operand], (int64_t *)buffer);
}

void tile_store(const struct tile *tile, int operand, const char *buffer)
{
	struct box box;

	describe_box(&box, tile, operand, BUFFER);
	copy_whole_box(&box, tile_data(tile, operand), buffer);
}

void tile_copy(const struct tile *tile, int to, int from)
{
	struct box box;

	describe_box(&box, tile, to, from);
	copy_whole_box(&box, tile_data(tile, to), tile_data(tile, from));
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
