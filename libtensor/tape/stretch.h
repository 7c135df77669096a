/* SPDX-License-Identifier: MIT */
/*
 * A stretch is a piece of the forward pass whose ops save no values. The backward pass replays it,
 * and the values that the replay saves take the places of the missing ones, in order.
 */
#ifndef LT_TAPE_STRETCH_H
#define LT_TAPE_STRETCH_H

#include "lower/map.h"
#include "tape/node.h"

struct stretch {
	atomic_long references;
	const char *name;
	/* Runs the stretch's ops again. */
	lt_status (*replay)(struct stretch *stretch);
	/* Frees the struct that this one is part of. */
	void (*destroy)(struct stretch *stretch);

	/* The remaining fields start as zeros. */
	struct dropped_value *values;
	struct draw *draws;
	int value_count, draw_count;
	int next_value, next_draw; /* how far the replay has come */
	enum { STRETCH_RECORDING, STRETCH_REPLAYING, STRETCH_REPLAYED } stage;
};

/* This is set while the thread runs a stretch's ops. */
extern _Thread_local struct stretch *thread_stretch;

/* `stretch` may be NULL. */
void stretch_release(struct stretch *stretch);

/* Stands in for save_value() while `thread_stretch` is set. */
lt_status save_in_stretch(const char *op, struct saved *saved, const lt_tensor *x);

/* Gives the node the values that a stretch has dropped, and replays the stretch if need be. */
lt_status restore_saved(struct node *node);

/*
 * Works like map_take_parameter() for a generator's counter. In a replay, the counter and `*key`
 * are those that the same draw had the first time, and the generator does not move.
 */
lt_status take_draw(struct map *map, const struct graph_parameter *counter, struct device *device,
		    uint64_t *key);

#endif
