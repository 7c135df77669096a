/* SPDX-License-Identifier: MIT */
/* Telling whether a short call, which would rather keep the GIL, could wait for a stream. */
#ifndef LT_PYTHON_GIL_H
#define LT_PYTHON_GIL_H

#include <stdatomic.h>

#include <libtensor/base.h>

#include "core/util.h"

/* Set before the first stream is made, and for good. */
extern atomic_bool has_streams;

bool meets_a_stream(const lt_tensor *x);

static inline bool may_wait(const lt_tensor *x)
{
	return unlikely(atomic_load_explicit(&has_streams, memory_order_relaxed)) &&
	       meets_a_stream(x);
}

#endif
