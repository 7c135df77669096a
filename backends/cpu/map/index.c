/* SPDX-License-Identifier: MIT */
/* The gather and scatter commands. */
#include <stdlib.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/map/index_rows.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/walk.h"

#define TILE_BYTES (32 * 1024)
#define ELEMENT_COST 8 /* for walk_run() */

/* Threads that scatter into one row take runs this long, so that they share few cache lines. */
#define MIN_SCATTER_RUN 256

/*
 * Where each element of a row is in another cache line of the table, a tile takes only this many,
 * so that all those lines stay in the cache.
 */
#define CROSSING_RUN 16

/*
 * Starting a row costs as much as several elements. So where rows are shorter than this, the loops
 * run down the columns instead, in strips that stay in the cache.
 */
#define MIN_ROW_LENGTH 8
#define STRIP_ROWS 512

/* In a table that outgrows the nearer caches, the target of a later index is fetched ahead. */
#define MIN_PREFETCHED_BYTES (1 << 20)

struct indexing {
	const struct command *command;
	struct rows rows; /* what all tiles have in common */
	struct walk walk;
	rows_visitor *visit;
	int64_t max_row_length;
	atomic_bool *has_bad_index;
};

static struct rows rows_at(const struct indexing *indexing, const int64_t *offsets, int64_t count,
			   int64_t length)
{
	struct rows rows = indexing->rows;

	rows.count = count;
	rows.length = length;
	for (int i = 0; i < indexing->walk.operand_count; i++)
		rows.data[i] = operand_data(&indexing->walk.operands[i], offsets[i]);
	return rows;
}

static bool report_row(const void *context, const int64_t *offsets, int64_t length)
{
	const struct indexing *indexing = context;
	int64_t bad;

	if (are_in_range(rows_at(indexing, offsets, 1, length), &bad))
		return true;
	fail_index(indexing->command, bad, indexing->rows.extent);
	return false;
}

struct planes {
	const struct indexing *indexing;
	int64_t row_count;
};

static bool visit_plane(const void *context, const int64_t *offsets, int64_t length)
{
	const struct planes *planes = context;
	struct rows rows = rows_at(planes->indexing, offsets, planes->row_count, length);

	return planes->indexing->visit(&rows);
}

static void index_tile(const void *context, const struct tile *tile, int worker)
{
	const struct indexing *indexing = context;
	const int last = indexing->walk.rank - 1;
	const struct planes planes = { indexing, last ? tile->extents[last - 1] : 1 };
	struct tile strip = *tile;

	if (last)
		strip.extents[last - 1] = 1;
	for (int64_t left = tile->extents[last]; left; left -= strip.extents[last]) {
		strip.extents[last] = min64(left, indexing->max_row_length);
		if (!tile_for_each_row(&strip, visit_plane, &planes))
			*indexing->has_bad_index = true;
		for (int i = 0; i < indexing->walk.operand_count; i++)
			strip.offsets[i] += strip.extents[last] * indexing->rows.along[i];
	}
}

static void note_strides(struct indexing *indexing)
{
	const struct walk *walk = &indexing->walk;

	for (int i = 0; i < walk->operand_count; i++) {
		indexing->rows.along[i] = walk->axes[walk->rank - 1].strides[i];
		indexing->rows.down[i] = walk->rank > 1 ? walk->axes[walk->rank - 2].strides[i] : 0;
	}
}

/* Makes the walk visit the indices in row-major order, and an index that is broadcast only once. */
static void walk_indices(struct indexing *indexing, int64_t capacity)
{
	const struct view *index = indexing->command->in[1];
	struct walk *walk = &indexing->walk;

	walk_start(walk);
	walk_add_view(walk, index);
	for (int axis = 0; axis < index->shape.ndim; axis++)
		if (index->strides[axis])
			walk_add_axis(walk, axis, index->shape.dims[axis]);
	walk_merge_axes(walk);
	note_strides(indexing);
	walk_cut(walk, capacity);
}

/* Threads meet bad indices in any order, so the first one is then looked for again. */
static lt_status report_bad_index(struct indexing *indexing)
{
	struct tile all;

	if (!*indexing->has_bad_index)
		return LT_OK;
	walk_indices(indexing, INT64_MAX);
	tile_seek(&all, &indexing->walk, 0);
	return tile_for_each_row(&all, report_row, indexing) ? LT_OK : failed();
}

static lt_status check_indices(struct indexing *indexing, const struct device *device)
{
	indexing->visit = check_rows;
	walk_indices(indexing, TILE_BYTES / sizeof(int64_t));
	walk_run(&indexing->walk, device, 2, index_tile, indexing);
	return report_bad_index(indexing);
}

/*
 * A tile spans the whole indexed axis in two cases. In a scatter, one thread then makes all the
 * writes to an element, in order. And if the table is densest along that axis, the tile reuses the
 * table's cache lines.
 */
static void cut_tiles(struct indexing *indexing, bool scatter)
{
	struct walk *walk = &indexing->walk;
	int64_t capacity = TILE_BYTES / dtypes[indexing->rows.dtype].size;
	int64_t row = walk->axes[walk->rank - 1].extent;
	bool crosses =
		llabs(indexing->rows.stride) < llabs(walk->axes[walk->rank - 1].strides[TABLE]) &&
		row >= 4 * CROSSING_RUN;
	int64_t run = min64(row, crosses ? CROSSING_RUN : MIN_SCATTER_RUN);

	for (int i = 0; (scatter || crosses) && i < walk->rank; i++) {
		walk->axes[i].whole = !walk->axes[i].strides[TABLE];
		if (walk->axes[i].whole && i < walk->rank - 1)
			capacity = max64(capacity, walk->axes[i].extent * run);
	}
	walk_cut(walk, capacity);
}

static void swap_axes(struct walk_axis *a, struct walk_axis *b)
{
	const struct walk_axis first = *a;

	*a = *b;
	*b = first;
}

/* Any order of the loops keeps the order along the indexed axis, which a scatter needs. */
static void lengthen_rows(struct indexing *indexing)
{
	struct walk *walk = &indexing->walk;
	struct walk_axis *inner = &walk->axes[walk->rank - 1];

	if (walk->rank < 2 || inner->tile >= MIN_ROW_LENGTH)
		return;
	for (int i = walk->rank - 3; i >= 0 && inner[-1].tile < MIN_ROW_LENGTH; i--)
		if (walk->axes[i].tile > inner[-1].tile)
			swap_axes(&walk->axes[i], &inner[-1]);
	if (inner[-1].tile <= inner->tile)
		return;
	swap_axes(inner, &inner[-1]);
	indexing->max_row_length = STRIP_ROWS;
}

/* A dense slice costs little for each element, but its start costs as much as four lone ones. */
static int cost_of(const struct indexing *indexing)
{
	const struct walk *walk = &indexing->walk;

	if (!are_dense_slices(&indexing->rows))
		return ELEMENT_COST;
	return 1 + 4 * ELEMENT_COST / walk->axes[walk->rank - 1].tile;
}

/* The walk follows the elements' layout, unless the indices lie in longer runs. */
static const struct view *leader_of(const struct view *elements, const struct view *index)
{
	int64_t own = 0, other = 0;

	for (int axis = 0; axis < index->shape.ndim; axis++) {
		if (elements->strides[axis] == 1)
			own = max64(own, index->shape.dims[axis]);
		if (index->strides[axis] == 1)
			other = max64(other, index->shape.dims[axis]);
	}
	return other > max64(own, MIN_SCATTER_RUN) && !view_may_repeat(index) ? index : elements;
}

static lt_status run_indexed(const struct device *device, const struct command *command,
			     const struct view *elements, const struct view *table)
{
	int axis = command->index.axis;
	bool scatter = command->kind == COMMAND_SCATTER;
	struct view first_slice = *table;
	atomic_bool has_bad_index = false;
	struct indexing indexing;
	struct walk *walk = &indexing.walk;

	if (!view_numel(elements))
		return LT_OK;
	indexing.command = command;
	indexing.rows = (struct rows){ .extent = table->shape.dims[axis],
				       .stride = table->strides[axis],
				       .wide = command->in[1]->dtype == LT_I64,
				       .from_end = command->index.from_end,
				       .dtype = table->dtype };
	indexing.rows.prefetches =
		indexing.rows.extent * llabs(indexing.rows.stride) * dtypes[table->dtype].size >=
		MIN_PREFETCHED_BYTES;
	indexing.max_row_length = INT64_MAX;
	indexing.has_bad_index = &has_bad_index;
	if (scatter && !command->index.may_write_first)
		TRY(check_indices(&indexing, device));

	indexing.visit = !scatter		   ? gather_rows :
			 command->index.accumulate ? add_rows :
						     scatter_rows;
	first_slice.strides[axis] = 0;
	walk_start(walk);
	walk_add_view(walk, command->in[1]);
	walk_add_view(walk, elements);
	walk_add_view(walk, &first_slice);
	walk_add_axes_of(walk, leader_of(elements, command->in[1]));
	walk_merge_axes(walk);
	cut_tiles(&indexing, scatter);
	note_strides(&indexing);
	if (scatter || !are_dense_slices(&indexing.rows) ||
	    walk->axes[walk->rank - 1].tile * dtypes[table->dtype].size < MIN_SLICE_BYTES)
		lengthen_rows(&indexing);
	note_strides(&indexing);
	walk_run(walk, device, cost_of(&indexing), index_tile, &indexing);
	return report_bad_index(&indexing);
}

lt_status cpu_gather(const struct device *device, const struct command *command)
{
	return run_indexed(device, command, command->out[0], command->in[0]);
}

lt_status cpu_scatter(const struct device *device, const struct command *command)
{
	return run_indexed(device, command, command->in[0], command->out[0]);
}
