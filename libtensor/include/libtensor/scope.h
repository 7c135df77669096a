/* SPDX-License-Identifier: MIT */
/* Who releases a tensor. */
#ifndef LIBTENSOR_SCOPE_H
#define LIBTENSOR_SCOPE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * A call that returns a tensor makes a new one, unless its comment says "borrowed". If the thread
 * has a scope open, the scope releases the tensor when it closes; if not, the caller must. Code
 * that keeps or releases the tensors that it makes is correct in both cases. No call consumes its
 * operands, and a storage outlives every tensor and command that uses it.
 */
typedef struct lt_scope {
	uint64_t opaque[2];
} lt_scope;

/*
 * Scopes nest, and belong to a thread. Closing a scope also closes the scopes inside it. Closing it
 * again does nothing.
 */
LT_API lt_scope lt_scope_open(void);
LT_API void lt_scope_close(lt_scope scope);

/*
 * Closes `scope`, and returns `result` as if it had been made after the scope closed. If the scope
 * did not own `result`, the call returns a new view of it.
 */
LT_API lt_tensor *lt_scope_return(lt_scope scope, const lt_tensor *result);

/*
 * Takes a tensor that this thread made out of its scope, if it has one. The caller must then
 * release the tensor.
 */
LT_API lt_tensor *lt_keep(lt_tensor *tensor);

/*
 * Adds a reference that no scope owns. Use and release the pointer that is returned. While a scope
 * owns the tensor, that pointer differs from the argument, which is how lt_release() tells the two
 * references apart.
 */
LT_API LT_USE_RESULT lt_tensor *lt_retain(const lt_tensor *tensor);

/* Drops a reference, on any thread. NULL and LT_NONE are ignored. */
LT_API void lt_release(lt_tensor *tensor);

LT_END_DECLS

#endif
