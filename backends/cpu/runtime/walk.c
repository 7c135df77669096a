/* SPDX-License-Identifier: MIT */
/* Ordering a walk's axes, cutting it into tiles, and sharing those out. */
#include "cpu/runtime/walk.h"

#include <stdlib.h>

#include "core/util.h"
#include "cpu/runtime/cache_hints.h"
#include "cpu/runtime/team.h"

/*
 * These costs count loads and stores of an element. A task takes a few microseconds, and a walk
 * that costs TEAM_COST is worth waking other threads for.
 */
#define TASK_COST (48 * 1024)
#define TEAM_COST (128 * 1024)

struct walk_axis *walk_add_axis(struct walk *walk, int axis, int64_t extent)
{
	struct walk_axis *added = &walk->axes[walk->rank++];

	added->extent = extent;
	added->whole = false;
	for (int i = 0; i < walk->operand_count; i++)
		added->strides[i] = walk->operands[i].strides[axis];
	return added;
}

void walk_add_axes_of(struct walk *walk, const struct view *view)
{
	int order[LT_MAX_RANK];

	order[0] = 0;
	if (view->shape.ndim > 1)
		view_axis_order(view, order);
	for (int i = 0; i < view->shape.ndim; i++)
		walk_add_axis(walk, order[i], view->shape.dims[order[i]]);
}

static bool can_merge(const struct walk *walk, const struct walk_axis *outer,
		      const struct walk_axis *inner)
{
	for (int i = 0; i < walk->operand_count; i++)
		if (outer->strides[i] != inner->strides[i] * inner->extent)
			return false;
	return outer->whole == inner->whole;
}

void walk_merge_axes(struct walk *walk)
{
	struct walk_axis *axes = walk->axes;
	int rank = 0;

	for (int i = 0; i < walk->rank; i++) {
		if (axes[i].extent == 1)
			continue;
		if (rank && can_merge(walk, &axes[rank - 1], &axes[i]))
			axes[i].extent *= axes[--rank].extent;
		if (rank != i)
			axes[rank] = axes[i];
		rank++;
	}
	if (!rank) {
		axes[rank].extent = 1;
		axes[rank++].whole = false;
		for (int i = 0; i < walk->operand_count; i++)
			axes[0].strides[i] = 1;
	}
	walk->rank = rank;
}

/* Widens the tile to `wanted` along an axis, or as far as the capacity allows. */
static void widen_tile(struct walk *walk, struct walk_axis *axis, int64_t wanted, int64_t capacity)
{
	int64_t others = walk->tile_elements / axis->tile;
	int64_t room = min64(wanted, capacity / others);

	if (room >= axis->extent)
		room = axis->extent;
	else if (room > 16) /* round down to whole vectors and cache lines */
		room -= room % (room > 256 ? 64 : 16);
	axis->tile = max64(axis->tile, room);
	walk->tile_elements = others * axis->tile;
}

/* Returns the axis along which the operand has its smallest nonzero stride. */
static struct walk_axis *closest_axis(struct walk *walk, int operand)
{
	struct walk_axis *closest = &walk->axes[walk->rank - 1];

	for (struct walk_axis *axis = walk->axes; axis < walk->axes + walk->rank; axis++)
		if (axis->strides[operand] &&
		    llabs(axis->strides[operand]) < llabs(closest->strides[operand]))
			closest = axis;
	return closest;
}

static void shape_tile(struct walk *walk, int64_t capacity)
{
	struct walk_axis *innermost = &walk->axes[walk->rank - 1];

	walk->tile_elements = 1;
	for (struct walk_axis *axis = walk->axes; axis <= innermost; axis++) {
		axis->tile = axis->whole ? axis->extent : 1;
		walk->tile_elements *= axis->tile;
	}
	/*
	 * Widen each operand's densest axis first, so that a transposed one uses whole cache lines.
	 */
	widen_tile(walk, innermost, 16, capacity);
	for (int i = 0; i < walk->operand_count; i++)
		if (walk->operands[i].size)
			widen_tile(walk, closest_axis(walk, i), 64, capacity);
	for (int i = walk->rank - 1; i >= 0; i--) {
		widen_tile(walk, &walk->axes[i], capacity, capacity);
		walk->tile_count *= ceil_div(walk->axes[i].extent, walk->axes[i].tile);
	}
}

static uint32_t dense_operands(const struct walk *walk)
{
	uint32_t dense = (1u << walk->operand_count) - 1;
	int64_t run = 1;
	bool cut = false;

	for (int i = walk->rank - 1; i >= 0; i--) {
		const struct walk_axis *axis = &walk->axes[i];

		if (axis->tile == 1)
			continue;
		if (cut)
			return 0;
		for (int operand = 0; operand < walk->operand_count; operand++)
			dense &= ~((uint32_t)(axis->strides[operand] != run) << operand);
		run *= axis->tile;
		cut = axis->tile < axis->extent;
	}
	return dense;
}

void walk_cut(struct walk *walk, int64_t capacity)
{
	walk->tile_count = walk->tile_elements = 1;
	for (int i = 0; i < walk->rank; i++) {
		walk->axes[i].tile = walk->axes[i].extent;
		walk->tile_elements *= walk->axes[i].extent;
	}
	if (walk->tile_elements > capacity)
		shape_tile(walk, capacity);
	walk->dense = dense_operands(walk);
}

void tile_seek(struct tile *tile, const struct walk *walk, int64_t number)
{
	tile->walk = walk;
	tile->count = 1;
	for (int i = 0; i < walk->operand_count; i++)
		tile->offsets[i] = walk->operands[i].start;
	for (int i = walk->rank - 1; i >= 0; i--) {
		const struct walk_axis *axis = &walk->axes[i];
		int64_t start = 0;

		if (number && axis->tile < axis->extent) {
			/* The outermost axis takes what is left of the number, with no division. */
			int64_t tiles = i ? ceil_div(axis->extent, axis->tile) : 0;

			start = (i ? number % tiles : number) * axis->tile;
			number = i ? number / tiles : 0;
			for (int operand = 0; operand < walk->operand_count; operand++)
				tile->offsets[operand] += start * axis->strides[operand];
		}
		tile->extents[i] = min64(axis->tile, axis->extent - start);
		tile->count *= tile->extents[i];
	}
}

struct walk_job {
	const struct walk *walk;
	int64_t tiles_per_task;
	tile_visitor *visit;
	const void *context;
};

static void visit_tiles(void *context, int64_t task, int worker)
{
	const struct walk_job *job = context;
	int64_t first = task * job->tiles_per_task;
	int64_t end = min64(first + job->tiles_per_task, job->walk->tile_count);
	struct tile tile;

	for (int64_t number = first; number < end; number++) {
		tile_seek(&tile, job->walk, number);
		job->visit(job->context, &tile, worker);
	}
	for (int i = 0; i < job->walk->operand_count; i++)
		if (job->walk->operands[i].streamed)
			finish_streaming();
}

void walk_run(const struct walk *walk, const struct device *device, int cost, tile_visitor *visit,
	      const void *context)
{
	struct walk_job job = { walk, walk->tile_count, visit, context };
	int64_t tile_cost = min64(walk->tile_elements, TEAM_COST) * cost;

	if (walk->tile_count == 1 || walk->tile_count < ceil_div(TEAM_COST, tile_cost)) {
		visit_tiles(&job, 0, 0);
		return;
	}
	job.tiles_per_task = ceil_div(TASK_COST, tile_cost);
	team_run(device->node, ceil_div(walk->tile_count, job.tiles_per_task), visit_tiles, &job);
}
