/* SPDX-License-Identifier: MIT */
/* Making a planned program load its inputs early: a tile ahead, or once for all tiles. */
#ifndef LT_BACKENDS_CPU_MAP_LOADS_H
#define LT_BACKENDS_CPU_MAP_LOADS_H

#include "cpu/map/interpreter.h"

/*
 * Makes a planned program prefetch while it computes. This pays for operands that outgrow the
 * cache.
 */
void plan_prefetches(struct interpreter *interpreter, const struct walk *walk);

/*
 * Finds the inputs whose tiles are all the same, such as a row that is added to every row. It loads
 * those that fit into `room`, and makes the planned program read them there.
 */
void hoist_loads(struct interpreter *interpreter, const struct walk *walk, char *room,
		 size_t room_bytes);

#endif
