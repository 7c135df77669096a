/* SPDX-License-Identifier: MIT */
/* The search command: binary searches, several at a time so that their loads overlap. */
#include "core/util.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/walk.h"
#include "cpu/sort/keys.h"

#define BATCH 16
#define TILE_ELEMENTS 1024

enum { LINES, VALUES, OUTPUT };

struct search {
	lt_dtype dtype;
	bool right;
	int64_t length, stride; /* the length and stride of a sorted line */
	struct walk walk;
};

/* All the searches in a batch halve their ranges in step, so the loop needs no branch. */
KEY_INLINE void search_batch(const struct search *search, const int64_t *offsets, int64_t first,
			     int count, struct key_type type)
{
	const struct walk_operand *operands = search->walk.operands;
	const int64_t *strides = search->walk.axes[search->walk.rank - 1].strides;
	const int64_t stride = search->stride;
	const char *lines[BATCH];
	uint64_t keys[BATCH];
	int64_t found[BATCH];
	bool last[BATCH];

	for (int i = 0; i < count; i++) {
		uint64_t key = key_at(operands[VALUES].data,
				      offsets[VALUES] + (first + i) * strides[VALUES], type);

		/*
		 * To count the elements up to and including a key, count those below the next key.
		 * The largest key has no next one, and counts them all.
		 */
		last[i] = search->right && key == UINT64_MAX;
		keys[i] = key + search->right;
		lines[i] = operand_data(&operands[LINES],
					offsets[LINES] + (first + i) * strides[LINES]);
		found[i] = 0;
	}
	for (int64_t left = search->length; left; left /= 2) {
		int64_t step = left - left / 2;

		for (int i = 0; i < count; i++)
			found[i] +=
				step & -(int64_t)(key_at(lines[i], (found[i] + step - 1) * stride,
							 type) < keys[i]);
	}
	for (int i = 0; i < count; i++)
		((int64_t *)operands[OUTPUT]
			 .data)[offsets[OUTPUT] + (first + i) * strides[OUTPUT]] =
			last[i] ? search->length : found[i];
}

static bool search_row(const void *context, const int64_t *offsets, int64_t count)
{
	const struct search *search = context;

	for (int64_t first = 0; first < count; first += BATCH)
		WITH_KEY_TYPE(search->dtype, search_batch, search, offsets, first,
			      min64(BATCH, count - first));
	return true;
}

static void search_tile(const void *search, const struct tile *tile, int worker)
{
	tile_for_each_row(tile, search_row, search);
}

lt_status cpu_search(const struct device *device, const struct command *command)
{
	struct view firsts = *command->in[0];
	int last = firsts.shape.ndim - 1;
	struct search search = { firsts.dtype, command->search.right, firsts.shape.dims[last],
				 firsts.strides[last] };

	firsts.strides[last] = 0;
	walk_add_view(&search.walk, &firsts);
	walk_add_view(&search.walk, command->in[1]);
	walk_add_view(&search.walk, command->out[0]);
	walk_add_axes_of(&search.walk, command->out[0]);
	walk_merge_axes(&search.walk);
	walk_cut(&search.walk, TILE_ELEMENTS);
	walk_run(&search.walk, device, 8 * (64 - __builtin_clzll(search.length | 1)), search_tile,
		 &search);
	return LT_OK;
}
