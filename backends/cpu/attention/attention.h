/* SPDX-License-Identifier: MIT */
/* What the two passes of attention share: finding rows, and which keys they see. */
#ifndef LT_BACKENDS_CPU_ATTENTION_ATTENTION_H
#define LT_BACKENDS_CPU_ATTENTION_ATTENTION_H

#include "command/attention.h"
#include "core/util.h"
#include "cpu/runtime/team.h"
#include "cpu/ukernels/attention/attention.h"
#include "device/backend.h"

/* While a row of an operand is read, the one that will be read this much later is prefetched. */
#define PREFETCH_ROWS 32

/*
 * A batch is one position on the axes in front of the heads. For each head of the keys, the queries
 * that it serves are numbered as rows: by batch, then by query, and then by head within the group.
 */
struct attention_job {
	const struct device *device;
	const struct attention_kernels *kernels;
	const struct view *views[ATTENTION_OPERANDS]; /* NULL for an operand that is not given */
	int64_t batches, key_heads, group_heads, queries, keys, width, value_width;
	int64_t batch_rows; /* queries * group_heads */
	int64_t used_keys;  /* No query sees a key past these. */
	int threads;	    /* the team's size, or 1 for a small job */
	bool causal;
	float scale;
};

/* Where a row of an operand lies. For keys in pages, `batch` is the page. */
struct row_position {
	int64_t batch, head, row;
};

struct query_row {
	struct row_position position;
	int64_t end;	  /* Causality and the sequence's length hide the keys from here on. */
	const char *mask; /* the query's row of the mask, or NULL */
};

static inline char *row_address(const struct view *view, struct row_position position)
{
	int axis = view->shape.ndim - 2;
	int64_t offset = position.row * view->strides[axis--];

	if (axis >= 0)
		offset += position.head * view->strides[axis--];
	for (; axis > 0; position.batch /= view->shape.dims[axis--])
		offset += position.batch % view->shape.dims[axis] * view->strides[axis];
	if (!axis)
		offset += position.batch * view->strides[0];
	return view_data(view) + offset * dtypes[view->dtype].size;
}

/* Describes `count` whole rows of the view. */
static inline struct row_list list_rows(const struct view *view, const char *const *rows,
					int64_t count)
{
	int last = view->shape.ndim - 1;

	return (struct row_list){ rows, count, view->shape.dims[last],
				  view->strides[last] * dtypes[view->dtype].size, view->dtype };
}

/* Returns true if two batches have the same keys and values, in the same memory. */
bool batches_share_keys(const struct attention_job *job, int64_t a, int64_t b);

/* Fills in `count` of the rows that a head of the keys serves, from row `first` on. */
void find_query_rows(const struct attention_job *job, int64_t key_head, int64_t first,
		     int64_t count, struct query_row *rows);

/*
 * Finds the keys that each row sees in the block that starts at `first_key`, and returns their
 * union.
 */
key_set find_visible_keys(const struct attention_job *job, const struct query_row *rows,
			  int64_t count, int64_t first_key, key_set *visible);

/*
 * Lists the keys or the values in the range of `wanted`, of the block that starts at `first`, and
 * returns how many there are. Those that are not wanted get a NULL address.
 */
int find_key_rows(const struct attention_job *job, const struct view *view,
		  struct row_position first, key_set wanted, const char **addresses);

/*
 * Computes the scores of some rows, with the bias of a float mask, from the packed queries. The
 * keys are packed too, unless `listed_keys` gives those of the rows' range.
 */
void compute_scores(const struct attention_job *job, const struct score_rows *scores,
		    const struct query_row *rows, int64_t first_key, struct matrix queries,
		    struct matrix transposed_keys, const struct row_list *listed_keys);

/*
 * Scratch space is laid out twice by the same code: with a NULL `base` to find its size, and then
 * in memory.
 */
struct scratch {
	char *base;
	size_t bytes;
};

static inline void *scratch_take(struct scratch *scratch, size_t bytes)
{
	void *taken = scratch->base ? scratch->base + scratch->bytes : NULL;

	scratch->bytes += round_up((int64_t)bytes, CACHE_LINE);
	return taken;
}

/* A row takes an odd number of cache lines, so that a column is spread over all a cache's sets. */
static inline struct matrix scratch_matrix(struct scratch *scratch, int64_t rows, int64_t columns)
{
	int64_t stride = (ceil_div(columns, LINE_FLOATS) | 1) * LINE_FLOATS;

	return (struct matrix){ scratch_take(scratch, rows * stride * sizeof(float)), stride };
}

/* Works like team_run(), but on the caller alone if the job has one thread. */
void run_attention_tasks(const struct attention_job *job, int64_t count, team_task *task,
			 void *context);

lt_status attention_forward(const struct attention_job *job);
lt_status attention_backward(const struct attention_job *job);

#endif
