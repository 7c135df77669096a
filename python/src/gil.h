/* SPDX-License-Identifier: MIT */
/* Releasing the GIL around a call of the library, and telling when a short call need not. */
#ifndef LT_PYTHON_GIL_H
#define LT_PYTHON_GIL_H

#include "module.h"

#include <stdatomic.h>

#define WITHOUT_GIL_IF(condition, statement)                                      \
	do {                                                                      \
		PyThreadState *thread = (condition) ? PyEval_SaveThread() : NULL; \
                                                                                  \
		statement;                                                        \
		if (thread)                                                       \
			PyEval_RestoreThread(thread);                             \
	} while (0)
#define WITHOUT_GIL(statement) WITHOUT_GIL_IF(true, statement)

/* This is set before the first stream is made, and is never cleared. Until then no op can wait. */
extern atomic_bool has_streams;

/* Whether an op on `x` could wait for a stream, and so must release the GIL however small it is. */
static inline bool may_wait(const lt_tensor *x)
{
	return unlikely(atomic_load_explicit(&has_streams, memory_order_relaxed)) &&
	       lt_involves_stream(x);
}

#endif
