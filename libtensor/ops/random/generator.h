/* SPDX-License-Identifier: MIT */
/* What a generator holds. */
#ifndef LT_OPS_RANDOM_GENERATOR_H
#define LT_OPS_RANDOM_GENERATOR_H

#include "stream/recorder.h"

struct lt_generator {
	struct graph_parameter_source source;
	/* The key is a constant in the programs of graphs. */
	uint64_t key;
	_Atomic uint64_t counter;
};

#endif
