/* SPDX-License-Identifier: MIT */
/* Maps that only select by a mask, which move bits and so need no registers. */
#ifndef LT_BACKENDS_CPU_MAP_SELECT_H
#define LT_BACKENDS_CPU_MAP_SELECT_H

#include "cpu/map/interpreter.h"

/*
 * Runs the map if it is such a selection, and has long, dense rows. For any other, it only returns
 * false. The walk's axes must be merged.
 */
bool run_selection(const struct device *device, struct interpreter *interpreter, struct walk *walk);

#endif
