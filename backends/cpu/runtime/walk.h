/* SPDX-License-Identifier: MIT */
/* A walk visits several strided operands of one shape together, a tile of positions at a time. */
#ifndef LT_BACKENDS_CPU_RUNTIME_WALK_H
#define LT_BACKENDS_CPU_RUNTIME_WALK_H

#include "device/backend.h"

#define WALK_MAX_OPERANDS (MAX_INPUTS + MAX_OUTPUTS + 1)
#define WALK_MAX_RANK (LT_MAX_RANK + 1) /* a reduction splits one axis in two */

/* A counter is an operand without memory, whose u64 elements are their own offsets. */
struct walk_operand {
	char *data;
	int size;		/* the bytes in an element; 0 for a counter */
	const int64_t *strides; /* indexed by the command's axes */
	int64_t start;		/* the offset at which the walk begins */
	/* tile_store() uses streaming stores for this operand, and walk_run() fences them. */
	bool streamed;
};

struct walk_axis {
	int64_t extent;
	int64_t tile; /* a tile's extent, unless the axis ends first */
	bool whole;   /* tiles never cut this axis */
	int64_t strides[WALK_MAX_OPERANDS];
};

/*
 * To build a walk, start it, add the operands, add the axes from the outermost, merge the axes, and
 * cut it. A walk is never empty.
 */
struct walk {
	int operand_count, rank;
	struct walk_operand operands[WALK_MAX_OPERANDS];
	struct walk_axis axes[WALK_MAX_RANK];
	int64_t tile_count, tile_elements;
	uint32_t dense; /* a bit for each operand whose every tile is one run of memory */
};

/* A box of positions. Its elements are in row-major order by the walk's axes. */
struct tile {
	const struct walk *walk;
	int64_t count;
	int64_t extents[WALK_MAX_RANK];
	int64_t offsets[WALK_MAX_OPERANDS]; /* the offset of each operand's first element */
};

static inline void walk_start(struct walk *walk)
{
	walk->operand_count = walk->rank = 0;
}

/* These two functions add an operand and return its number. */
static inline int walk_add_view(struct walk *walk, const struct view *view)
{
	walk->operands[walk->operand_count] =
		(struct walk_operand){ view_data(view), dtypes[view->dtype].size, view->strides };
	return walk->operand_count++;
}

static inline int walk_add_counter(struct walk *walk, const int64_t *strides)
{
	walk->operands[walk->operand_count] = (struct walk_operand){ .strides = strides };
	return walk->operand_count++;
}

/* Adds the command's axis number `axis` as the innermost so far. */
struct walk_axis *walk_add_axis(struct walk *walk, int axis, int64_t extent);

/* Adds all the axes, in the order in which they lie in the view's memory. */
void walk_add_axes_of(struct walk *walk, const struct view *view);

/*
 * Drops axes of extent 1, and merges neighbouring axes wherever every operand's strides allow. At
 * least one axis remains.
 */
void walk_merge_axes(struct walk *walk);

/* Chooses tiles of at most `capacity` elements, or as small as the `whole` axes allow. */
void walk_cut(struct walk *walk, int64_t capacity);

typedef void tile_visitor(const void *context, const struct tile *tile, int worker);

/*
 * Visits every tile, on several threads if that pays. `cost` is the loads and stores per element.
 */
void walk_run(const struct walk *walk, const struct device *device, int cost, tile_visitor *visit,
	      const void *context);

void tile_seek(struct tile *tile, const struct walk *walk, int64_t number);

static inline char *operand_data(const struct walk_operand *operand, int64_t offset)
{
	return operand->data + offset * operand->size;
}

static inline char *tile_data(const struct tile *tile, int operand)
{
	return operand_data(&tile->walk->operands[operand], tile->offsets[operand]);
}

/* These copy an operand's tile to and from a dense buffer. */
void tile_load(const struct tile *tile, int operand, char *buffer);
void tile_store(const struct tile *tile, int operand, const char *buffer);

/* Copies one operand's tile to another's. The two must coincide or not overlap. */
void tile_copy(const struct tile *tile, int to, int from);

/*
 * tile_for_each_row() visits the runs along the innermost axis in order, until a visit returns
 * false.
 */
typedef bool row_visitor(const void *context, const int64_t *offsets, int64_t count);
bool tile_for_each_row(const struct tile *tile, row_visitor *visit, const void *context);

#endif
