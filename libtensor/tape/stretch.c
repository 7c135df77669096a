/* SPDX-License-Identifier: MIT */
/* Dropping the values that a stretch's ops save, and getting them back from a replay. */
#include "tape/stretch.h"

#include <libtensor/autograd.h>
#include <stdlib.h>
#include <string.h>

#include "core/count.h"
#include "tape/saved.h"

/* What was seen of a value that was dropped, and after a replay the value itself. */
struct dropped_value {
	const char *op;
	lt_shape shape;
	lt_dtype dtype;
	uint64_t version;
	struct saved saved;
};

/* A draw's first counter is a number, or in a capture the place where a run will find it. */
struct draw {
	uint64_t key;
	union scalar counter;
	struct view place;
};

_Thread_local struct stretch *thread_stretch;

static void free_replayed(struct stretch *stretch)
{
	for (int i = 0; i < stretch->value_count; i++)
		free_value(&stretch->values[i].saved);
}

void stretch_release(struct stretch *stretch)
{
	if (!stretch || !count_down(&stretch->references))
		return;
	free_replayed(stretch);
	for (int i = 0; i < stretch->draw_count; i++)
		if (stretch->draws[i].place.storage)
			storage_release(stretch->draws[i].place.storage);
	free(stretch->values);
	free(stretch->draws);
	stretch->destroy(stretch);
}

/* Returns the array with room for one more element. It doubles whenever it is full. */
static void *grown(const char *op, void *array, int count, size_t size)
{
	if (count & (count - 1))
		return array;
	array = count < INT32_MAX / 2 ? reallocarray(array, count ? 2 * count : 1, size) : NULL;
	return array ?: fail_null(LT_ERR_MEMORY, op, "out of memory");
}

static lt_status fail_replay(const struct stretch *stretch)
{
	return fail(LT_ERR_STATE, "backward", "%s has not run the same ops the second time",
		    stretch->name);
}

static lt_status keep_replayed(struct stretch *stretch, const char *op, const lt_tensor *x)
{
	struct dropped_value *value;

	if (stretch->next_value == stretch->value_count)
		return fail_replay(stretch);
	value = &stretch->values[stretch->next_value++];
	if (strcmp(value->op, op) != 0 || value->dtype != x->view->dtype ||
	    !shape_equal(&value->shape, &x->view->shape))
		return fail_replay(stretch);
	if (value->version != x->view->storage->version)
		return fail(LT_ERR_STATE, "backward",
			    "an operand of %s, in %s, has since been written in place", op,
			    stretch->name);
	return save_value(op, &value->saved, x);
}

lt_status save_in_stretch(const char *op, struct saved *saved, const lt_tensor *x)
{
	struct stretch *stretch = thread_stretch;
	struct dropped_value *values;

	if (stretch->stage == STRETCH_REPLAYING)
		return keep_replayed(stretch, op, x);
	values = grown(op, stretch->values, stretch->value_count, sizeof(*values));
	if (!values)
		return failed();
	stretch->values = values;
	saved->place = stretch->value_count++;
	values[saved->place] = (struct dropped_value){ op, x->view->shape, x->view->dtype,
						       x->view->storage->version };
	count_up(&stretch->references);
	saved->stretch = stretch;
	return LT_OK;
}

static lt_status replay(struct stretch *stretch)
{
	bool recording;
	lt_status status;

	if (thread_stretch)
		return fail(LT_ERR_STATE, "backward", "a pass cannot run within %s",
			    thread_stretch->name);
	stretch->stage = STRETCH_REPLAYING;
	stretch->next_value = stretch->next_draw = 0;
	thread_stretch = stretch;
	recording = lt_set_grad_enabled(true);
	status = stretch->replay(stretch);
	lt_set_grad_enabled(recording);
	thread_stretch = NULL;
	if (!status && stretch->next_value < stretch->value_count)
		status = fail_replay(stretch);
	if (status)
		free_replayed(stretch);
	else
		stretch->stage = STRETCH_REPLAYED;
	return status;
}

lt_status restore_saved(struct node *node)
{
	bool has_restored = false;

	for (struct saved *saved = node->saved; saved < node->saved + node->saved_count; saved++) {
		struct stretch *stretch = saved->stretch;
		struct saved *replayed;

		if (!stretch)
			continue;
		if (stretch->stage != STRETCH_REPLAYED)
			TRY(replay(stretch));
		replayed = &stretch->values[saved->place].saved;
		replayed->is_result = saved->is_result;
		*saved = *replayed;
		*replayed = (struct saved){ 0 };
		stretch_release(stretch);
		has_restored = true;
	}
	return has_restored ? check_saved(node) : LT_OK;
}

static lt_status repeat_draw(struct stretch *stretch, struct map *map, uint64_t *key)
{
	const struct draw *draw;

	if (stretch->next_draw == stretch->draw_count)
		return fail_replay(stretch);
	draw = &stretch->draws[stretch->next_draw++];
	*key = draw->key;
	map->parameter_value = draw->counter;
	map->parameter_view = draw->place;
	return LT_OK;
}

lt_status take_draw(struct map *map, const struct graph_parameter *counter, struct device *device,
		    uint64_t *key)
{
	struct stretch *stretch = thread_stretch;
	struct draw *draws, *draw;

	if (stretch && stretch->stage == STRETCH_REPLAYING)
		return repeat_draw(stretch, map, key);
	TRY(map_take_parameter(map, counter, device));
	if (!stretch)
		return LT_OK;
	draws = grown(map->op, stretch->draws, stretch->draw_count, sizeof(*draws));
	if (!draws)
		return failed();
	stretch->draws = draws;
	draw = &draws[stretch->draw_count++];
	*draw = (struct draw){ *key };
	if (map->parameter_view.storage) {
		draw->place = map->parameter_view;
		storage_retain(draw->place.storage);
	} else {
		draw->counter = map->parameter_value;
	}
	return LT_OK;
}
