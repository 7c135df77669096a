/* SPDX-License-Identifier: MIT */
/* The gather and scatter commands. */
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/walk.h"

#define TILE_BYTES (32 * 1024)

/* Threads that scatter into one row take runs this long, so that they share few cache lines. */
#define MIN_SCATTER_RUN 256

/*
 * Where each element of a row is in another cache line of the table, a tile takes only this many,
 * so that all those lines stay in the cache.
 */
#define CROSSING_RUN 16

/* A shorter run is added in less time than it takes to call a vector kernel. */
#define MIN_VECTOR_RUN 8

/*
 * Starting a row costs as much as several elements. So where rows are shorter than this, the loops
 * run down the columns instead, in strips that stay in the cache.
 */
#define MIN_ROW_LENGTH 8
#define STRIP_ROWS 512

/*
 * The walk's operands: the indices, the element that goes with each index, and the table, which is
 * the tensor that the indices point into.
 */
enum { INDEX, ELEMENTS, TABLE };

struct indexing {
	const struct command *command;
	lt_dtype dtype;
	int64_t extent, stride; /* the table's extent and stride along the indexed axis */
	struct walk walk;
	const int64_t *strides; /* each operand's stride along a row */
	row_visitor *visit;
	int64_t max_row_length;
	atomic_bool *has_bad_index;
};

#define ROW_INLINE static inline __attribute__((always_inline))

/* A row's operands are held by value, so that the compiler knows that no store changes them. */
struct row {
	const char *index;
	char *elements, *table;
	int64_t strides[3], extent, table_stride;
	uint64_t below; /* how far below zero an index may be */
	bool wide;	/* the indices are i64 */
};

ROW_INLINE struct row row_at(const struct indexing *indexing, const int64_t *offsets, int operands)
{
	const struct walk_operand *all = indexing->walk.operands;
	struct row row = { operand_data(&all[INDEX], offsets[INDEX]), .extent = indexing->extent,
			   .table_stride = indexing->stride, .wide = all[INDEX].size == 8 };

	row.below = indexing->command->index.from_end ? row.extent : 0;
	for (int i = 0; i < operands; i++)
		row.strides[i] = indexing->strides[i];
	if (operands > 1) {
		row.elements = operand_data(&all[ELEMENTS], offsets[ELEMENTS]);
		row.table = operand_data(&all[TABLE], offsets[TABLE]);
	}
	return row;
}

ROW_INLINE int64_t index_at(const struct row *row, int64_t i)
{
	return row->wide ? ((const int64_t *)row->index)[i * row->strides[INDEX]] :
			   ((const int32_t *)row->index)[i * row->strides[INDEX]];
}

/* element_at() finds element i of a row, and target_at() finds its partner in the table. */
ROW_INLINE char *element_at(const struct row *row, int64_t i, int size)
{
	return row->elements + i * row->strides[ELEMENTS] * size;
}

ROW_INLINE char *target_at(const struct row *row, int64_t i, int size)
{
	int64_t index = index_at(row, i);

	index += row->extent & index >> 63;
	return row->table + (i * row->strides[TABLE] + index * row->table_stride) * size;
}

ROW_INLINE bool is_in_range(const struct row *row, int64_t i)
{
	return likely(index_at(row, i) + row->below < row->extent + row->below);
}

static bool check_row(const void *indexing, const int64_t *offsets, int64_t count)
{
	const struct row row = row_at(indexing, offsets, 1);

#pragma GCC unroll 4
	for (int64_t i = 0; i < count; i++)
		if (!is_in_range(&row, i))
			return false;
	return true;
}

static bool report_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct indexing *indexing = context;
	const struct row row = row_at(indexing, offsets, 1);

	for (int64_t i = 0; i < count; i++) {
		if (!is_in_range(&row, i)) {
			fail_index(indexing->command, index_at(&row, i), row.extent);
			return false;
		}
	}
	return true;
}

/* A visit returns false if it meets an index that is out of range. */
static void index_tile(const void *context, const struct tile *tile, int worker)
{
	const struct indexing *indexing = context;
	const int last = indexing->walk.rank - 1;
	struct tile strip = *tile;

	for (int64_t left = tile->extents[last]; left; left -= strip.extents[last]) {
		strip.extents[last] = min64(left, indexing->max_row_length);
		if (!tile_for_each_row(&strip, indexing->visit, indexing))
			*indexing->has_bad_index = true;
		for (int i = 0; i < indexing->walk.operand_count; i++)
			strip.offsets[i] += strip.extents[last] * indexing->strides[i];
	}
}

static void merge_axes(struct indexing *indexing)
{
	walk_merge_axes(&indexing->walk);
	indexing->strides = indexing->walk.axes[indexing->walk.rank - 1].strides;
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
	merge_axes(indexing);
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
	indexing->visit = check_row;
	walk_indices(indexing, TILE_BYTES / sizeof(int64_t));
	walk_run(&indexing->walk, device, 2, index_tile, indexing);
	return report_bad_index(indexing);
}

/* Returns true if a row has a single index, and its elements and the table are both dense. */
static bool is_slice(const struct indexing *indexing)
{
	return !indexing->strides[INDEX] && indexing->strides[ELEMENTS] == 1 &&
	       indexing->strides[TABLE] == 1;
}

/* A gather checks each index as it uses it. A scatter's have all been checked before. */
ROW_INLINE bool move_elements(const struct row *row, int64_t count, int size, bool scatter)
{
	for (int64_t i = 0; i < count; i++) {
		char *element = element_at(row, i, size), *target;

		if (!scatter && !is_in_range(row, i))
			return false;
		target = target_at(row, i, size);
		memcpy(scatter ? target : element, scatter ? element : target, size);
	}
	return true;
}

/* Moves a row that has a single index. */
ROW_INLINE bool move_slice(const struct row *row, int64_t count, int size, bool scatter)
{
	struct plane elements = { row->elements, 1, row->strides[ELEMENTS] };
	struct plane slice = { NULL, 1, row->strides[TABLE] };
	const struct plane *to = scatter ? &slice : &elements, *from = scatter ? &elements : &slice;

	if (!is_in_range(row, 0))
		return false;
	slice.data = target_at(row, 0, size);
	if (to->column_stride == 1 && from->column_stride == 1)
		memcpy(to->data, from->data, count * size);
	else
		copy_kernels()->plane(to, from, 1, count, size);
	return true;
}

ROW_INLINE bool move_row(const struct indexing *indexing, const int64_t *offsets, int64_t count,
			 bool scatter)
{
	const struct row row = row_at(indexing, offsets, 3);
	int size = dtypes[indexing->dtype].size;

	if (!row.strides[INDEX] && row.strides[TABLE])
		return move_slice(&row, count, size, scatter);
	if (size == 1)
		return move_elements(&row, count, 1, scatter);
	if (size == 2)
		return move_elements(&row, count, 2, scatter);
	if (size == 4)
		return move_elements(&row, count, 4, scatter);
	return move_elements(&row, count, 8, scatter);
}

static bool gather_row(const void *indexing, const int64_t *offsets, int64_t count)
{
	return move_row(indexing, offsets, count, false);
}

static bool scatter_row(const void *indexing, const int64_t *offsets, int64_t count)
{
	return move_row(indexing, offsets, count, true);
}

#define ADD_ELEMENTS(type)                  \
	for (int64_t i = 0; i < count; i++) \
	*(type *)target_at(&row, i, sizeof(type)) += *(type *)element_at(&row, i, sizeof(type))

/* Integers wrap, so the signed ones can be added as unsigned ones. */
static bool add_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct indexing *indexing = context;
	const struct row row = row_at(indexing, offsets, 3);
	lt_dtype dtype = indexing->dtype;
	int size = dtypes[dtype].size;

	if (is_slice(indexing) && count >= MIN_VECTOR_RUN) {
		char *sums = target_at(&row, 0, size);

		elementwise_kernels()->apply(OP_ADD, dtype, sums,
					     (struct source[]){ { sums }, { row.elements } },
					     count);
	} else if (dtype == LT_F32) {
		ADD_ELEMENTS(float);
	} else if (dtype == LT_F64) {
		ADD_ELEMENTS(double);
	} else if (size == 8) {
		ADD_ELEMENTS(uint64_t);
	} else if (size == 4) {
		ADD_ELEMENTS(uint32_t);
	} else if (size == 2) {
		ADD_ELEMENTS(uint16_t);
	} else {
		ADD_ELEMENTS(uint8_t);
	}
	return true;
}

/*
 * A tile spans the whole indexed axis in two cases. In a scatter, one thread then makes all the
 * writes to an element, in order. And if the table is densest along that axis, the tile reuses the
 * table's cache lines.
 */
static void cut_tiles(struct indexing *indexing, bool scatter)
{
	struct walk *walk = &indexing->walk;
	int64_t capacity = TILE_BYTES / dtypes[indexing->dtype].size;
	int64_t row = walk->axes[walk->rank - 1].extent;
	bool crosses = llabs(indexing->stride) < llabs(indexing->strides[TABLE]) &&
		       row >= 4 * CROSSING_RUN;
	int64_t run = min64(row, crosses ? CROSSING_RUN : MIN_SCATTER_RUN);

	for (int i = 0; (scatter || crosses) && i < walk->rank; i++) {
		walk->axes[i].whole = !walk->axes[i].strides[TABLE];
		if (walk->axes[i].whole && i < walk->rank - 1)
			capacity = max64(capacity, walk->axes[i].extent * run);
	}
	walk_cut(walk, capacity);
}

/* Either order of the loops keeps the order along the indexed axis, which a scatter needs. */
static void lengthen_rows(struct indexing *indexing)
{
	struct walk *walk = &indexing->walk;
	struct walk_axis *inner = &walk->axes[walk->rank - 1], short_axis = *inner;

	if (walk->rank < 2 || inner->tile >= MIN_ROW_LENGTH || inner[-1].tile <= inner->tile)
		return;
	*inner = inner[-1];
	inner[-1] = short_axis;
	indexing->max_row_length = STRIP_ROWS;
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
	indexing.dtype = table->dtype;
	indexing.extent = table->shape.dims[axis];
	indexing.stride = table->strides[axis];
	indexing.max_row_length = INT64_MAX;
	indexing.has_bad_index = &has_bad_index;
	if (scatter)
		TRY(check_indices(&indexing, device));

	indexing.visit = !scatter ? gather_row : command->index.accumulate ? add_row : scatter_row;
	first_slice.strides[axis] = 0;
	walk_start(walk);
	walk_add_view(walk, command->in[1]);
	walk_add_view(walk, elements);
	walk_add_view(walk, &first_slice);
	walk_add_axes_of(walk, elements);
	merge_axes(&indexing);
	cut_tiles(&indexing, scatter);
	lengthen_rows(&indexing);
	walk_run(walk, device, is_slice(&indexing) ? 1 : 8, index_tile, &indexing);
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
