/* SPDX-License-Identifier: MIT */
/* The gather and scatter-add commands. */
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "cpu/commands.h"
#include "cpu/tile.h"
#include "cpu/walk.h"

#define TILE_BYTES (32 * 1024)

/* Threads that scatter into one row keep this far apart, to share few cache lines. */
#define MIN_SCATTER_RUN 256

/* The walk's operands: the indices, the elements beside them, and the tensor that they point into.
 */
enum { INDEX, ELEMENTS, TABLE };

struct indexing {
	const struct command *command;
	lt_dtype dtype;
	int64_t extent, stride; /* the table's, along the indexed axis */
	struct walk walk;
	const int64_t *strides; /* of each operand along a row */
	row_visitor *visit;
};

static inline int64_t index_at(const struct indexing *indexing, int64_t offset)
{
	const struct walk_operand *index = &indexing->walk.operands[INDEX];

	return index->size == 4 ? ((int32_t *)index->data)[offset] :
				  ((int64_t *)index->data)[offset];
}

/* The offset in the table for element i of a row. */
static inline int64_t target(const struct indexing *indexing, const int64_t *offsets, int64_t i)
{
	int64_t index = index_at(indexing, offsets[INDEX] + i * indexing->strides[INDEX]);

	return offsets[TABLE] + i * indexing->strides[TABLE] +
	       (index < 0 ? index + indexing->extent : index) * indexing->stride;
}

static bool check_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct indexing *indexing = context;
	int64_t lowest = indexing->command->index.from_end ? -indexing->extent : 0;

	for (int64_t i = 0; i < count; i++) {
		int64_t index = index_at(indexing, offsets[INDEX] + i * indexing->strides[INDEX]);

		if (index < lowest || index >= indexing->extent) {
			fail_index(indexing->command, index, indexing->extent);
			return false;
		}
	}
	return true;
}

static void merge_axes(struct indexing *indexing)
{
	walk_merge_axes(&indexing->walk);
	indexing->strides = indexing->walk.axes[indexing->walk.rank - 1].strides;
}

/* In row-major order, and once for each index however often it is broadcast. */
static lt_status check_indices(struct indexing *indexing)
{
	const struct view *index = indexing->command->in[1];
	struct walk *walk = &indexing->walk;
	struct tile all;

	walk_start(walk);
	walk_add_view(walk, index);
	for (int axis = 0; axis < index->shape.ndim; axis++)
		if (index->strides[axis])
			walk_add_axis(walk, axis, index->shape.dims[axis]);
	merge_axes(indexing);
	walk_cut(walk, INT64_MAX);
	tile_seek(&all, walk, 0);
	return tile_for_each_row(&all, check_row, indexing) ? LT_OK : failed();
}

/* Whether one index serves a row that is dense on both sides. */
static bool is_slice(const struct indexing *indexing)
{
	return !indexing->strides[INDEX] && indexing->strides[ELEMENTS] == 1 &&
	       indexing->strides[TABLE] == 1;
}

static inline char *data_at(const struct indexing *indexing, int operand, int64_t offset)
{
	return operand_data(&indexing->walk.operands[operand], offset);
}

static inline void gather_elements(const struct indexing *indexing, const int64_t *offsets,
				   int64_t count, int size)
{
	char *restrict out = data_at(indexing, ELEMENTS, offsets[ELEMENTS]);
	const char *table = data_at(indexing, TABLE, 0);

	for (int64_t i = 0; i < count; i++)
		memcpy(out + i * indexing->strides[ELEMENTS] * size,
		       table + target(indexing, offsets, i) * size, size);
}

static bool gather_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct indexing *indexing = context;
	int size = dtypes[indexing->dtype].size;

	if (is_slice(indexing))
		memcpy(data_at(indexing, ELEMENTS, offsets[ELEMENTS]),
		       data_at(indexing, TABLE, target(indexing, offsets, 0)), count * size);
	else if (size == 1)
		gather_elements(indexing, offsets, count, 1);
	else if (size == 2)
		gather_elements(indexing, offsets, count, 2);
	else if (size == 4)
		gather_elements(indexing, offsets, count, 4);
	else
		gather_elements(indexing, offsets, count, 8);
	return true;
}

static inline void add_element(char *sum, const char *term, lt_dtype dtype)
{
	if (dtype == LT_F32)
		*(float *)sum += *(const float *)term;
	else if (dtype == LT_F64)
		*(double *)sum += *(const double *)term;
	else
		elementwise_kernels()->apply(OP_ADD, dtype, sum,
					     (struct source[]){ { sum }, { term } }, 1);
}

static bool scatter_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct indexing *indexing = context;

	if (is_slice(indexing)) {
		char *sums = data_at(indexing, TABLE, target(indexing, offsets, 0));
		struct source sources[] = { { sums },
					    { data_at(indexing, ELEMENTS, offsets[ELEMENTS]) } };

		elementwise_kernels()->apply(OP_ADD, indexing->dtype, sums, sources, count);
		return true;
	}
	for (int64_t i = 0; i < count; i++)
		add_element(data_at(indexing, TABLE, target(indexing, offsets, i)),
			    data_at(indexing, ELEMENTS,
				    offsets[ELEMENTS] + i * indexing->strides[ELEMENTS]),
			    indexing->dtype);
	return true;
}

static void index_tile(const void *context, const struct tile *tile,
		       __attribute__((unused)) int worker)
{
	const struct indexing *indexing = context;

	tile_for_each_row(tile, indexing->visit, indexing);
}

static lt_status run_indexed(const struct device *device, const struct command *command,
			     const struct view *elements, const struct view *table)
{
	int axis = command->index.axis;
	bool scatter = command->kind == COMMAND_SCATTER;
	int64_t capacity = TILE_BYTES / dtypes[table->dtype].size;
	struct view first_slice = *table;
	struct indexing indexing;
	struct walk *walk = &indexing.walk;

	if (!view_numel(elements))
		return LT_OK;
	indexing.command = command;
	indexing.dtype = table->dtype;
	indexing.extent = table->shape.dims[axis];
	indexing.stride = table->strides[axis];
	indexing.visit = scatter ? scatter_row : gather_row;
	TRY(check_indices(&indexing));

	first_slice.strides[axis] = 0;
	walk_start(walk);
	walk_add_view(walk, command->in[1]);
	walk_add_view(walk, elements);
	walk_add_view(walk, &first_slice);
	walk_add_axes_of(walk, elements);
	merge_axes(&indexing);
	/* One thread adds all the terms of a sum, in order. */
	for (int i = 0; scatter && i < walk->rank; i++) {
		walk->axes[i].whole = !walk->axes[i].strides[TABLE];
		if (walk->axes[i].whole && i < walk->rank - 1)
			capacity = max64(capacity, walk->axes[i].extent *
							   min64(walk->axes[walk->rank - 1].extent,
								 MIN_SCATTER_RUN));
	}
	walk_cut(walk, capacity);
	walk_run(walk, device, is_slice(&indexing) ? 1 : 8, index_tile, &indexing);
	return LT_OK;
}

lt_status cpu_gather(const struct device *device, const struct command *command)
{
	return run_indexed(device, command, command->out[0], command->in[0]);
}

lt_status cpu_scatter_add(const struct device *device, const struct command *command)
{
	return run_indexed(device, command, command->in[0], command->out[0]);
}
