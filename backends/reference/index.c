/* SPDX-License-Identifier: MIT */
/* Gather, scatter, sort and search. */
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "reference/commands.h"

/* Sets `target` to the position in `indexed` that the index at `position` selects. */
static lt_status follow_index(const struct command *command, const struct view *indexed,
			      const int64_t *position, int64_t *target)
{
	int64_t index = (int64_t)load(command->in[1], position).integer,
		extent = indexed->shape.dims[command->index.axis];

	if (index >= extent || index < (command->index.from_end ? -extent : 0))
		return fail_index(command, index, extent);
	memcpy(target, position, LT_MAX_RANK * sizeof(*target));
	target[command->index.axis] = index < 0 ? index + extent : index;
	return LT_OK;
}

lt_status reference_gather(const struct device *device, const struct command *command)
{
	int64_t source[LT_MAX_RANK];

	FOR_EACH_POSITION(position, &command->in[1]->shape) {
		TRY(follow_index(command, command->in[0], position, source));
		store(command->out[0], position, load(command->in[0], source));
	}
	return LT_OK;
}

lt_status reference_scatter(const struct device *device, const struct command *command)
{
	const struct view *out = command->out[0];
	int64_t target[LT_MAX_RANK];

	FOR_EACH_POSITION(position, &command->in[1]->shape)
		TRY(follow_index(command, out, position, target));
	FOR_EACH_POSITION(position, &command->in[1]->shape) {
		struct number term = load(command->in[0], position);

		follow_index(command, out, position, target);
		if (command->index.accumulate)
			term = apply(OP_ADD, out->dtype, load(out, target), term, term);
		store(out, target, term);
	}
	return LT_OK;
}

struct ranked {
	struct number value;
	int64_t position;
};

static int compare_ranked(const void *first, const void *second, void *context)
{
	const struct ranked *a = first, *b = second;
	const struct command *command = context;
	lt_dtype dtype = command->in[0]->dtype;
	int order =
		sorts_before(dtype, b->value, a->value) - sorts_before(dtype, a->value, b->value);

	if (order)
		return command->sort.descending ? -order : order;
	return (a->position > b->position) - (a->position < b->position);
}

lt_status reference_sort(const struct device *device, const struct command *command)
{
	lt_shape lines = command->in[0]->shape;
	int axis = command->sort.axis;
	int64_t count = lines.dims[axis];
	struct ranked *line = calloc(count, sizeof(*line));

	if (!line)
		return fail(LT_ERR_MEMORY, command->op, "out of memory");
	lines.dims[axis] = 1;
	FOR_EACH_POSITION(position, &lines) {
		int64_t *at = &position[axis];

		for (*at = 0; *at < count; ++*at)
			line[*at] = (struct ranked){ load(command->in[0], position), *at };
		qsort_r(line, count, sizeof(*line), compare_ranked, (void *)command);
		for (*at = 0; *at < command->out[0]->shape.dims[axis]; ++*at)
			store(command->out[0], position, from_integer(LT_I64, line[*at].position));
	}
	free(line);
	return LT_OK;
}

lt_status reference_search(const struct device *device, const struct command *command)
{
	const struct view *sorted = command->in[0];
	int last = sorted->shape.ndim - 1;

	FOR_EACH_POSITION(position, &command->out[0]->shape) {
		struct number value = load(command->in[1], position);
		int64_t low = 0, high = sorted->shape.dims[last], probe[LT_MAX_RANK];

		memcpy(probe, position, sizeof(probe));
		while (low < high) {
			struct number met;

			probe[last] = low + (high - low) / 2;
			met = load(sorted, probe);
			if (command->search.right ? !sorts_before(sorted->dtype, value, met) :
						    sorts_before(sorted->dtype, met, value))
				low = probe[last] + 1;
			else
				high = probe[last];
		}
		store(command->out[0], position, from_integer(LT_I64, low));
	}
	return LT_OK;
}
