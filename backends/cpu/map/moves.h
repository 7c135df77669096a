/* SPDX-License-Identifier: MIT */
/* Maps that only move bits, and so need no conversion to a compute dtype. */
#ifndef LT_BACKENDS_CPU_MAP_MOVES_H
#define LT_BACKENDS_CPU_MAP_MOVES_H

#include "cpu/map/interpreter.h"

/*
 * Runs the map if it is one of those, and otherwise returns false. The walk must have its operands
 * and axes, and be uncut.
 */
bool run_moves(const struct device *device, const struct command *command,
	       struct interpreter *interpreter, struct walk *walk);

#endif
