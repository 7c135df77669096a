/* SPDX-License-Identifier: MIT */
/* Ending an op that has several results. */
#ifndef LT_LOWER_RESULTS_H
#define LT_LOWER_RESULTS_H

#include "core/tensor.h"

/*
 * Works like lt_scope_return() for distinct tensors that the scope owns. Each goes to *wanted[i],
 * unless that pointer is NULL. If a wanted result is NULL, none is stored.
 */
static inline void scope_return_all(lt_scope scope, lt_tensor *const *results,
				    lt_tensor **const *wanted, int count)
{
	bool complete = true;

	for (int i = 0; i < count; i++)
		complete &= results[i] || !wanted[i];
	for (int i = 0; complete && i < count; i++)
		if (wanted[i])
			*wanted[i] = lt_keep(results[i]);
	lt_scope_close(scope);
	for (int i = 0; complete && i < count; i++)
		if (wanted[i])
			scope_adopt(tensor_of(*wanted[i]));
}

#endif
