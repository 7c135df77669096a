/* SPDX-License-Identifier: MIT */
/* Sharing tensors with other libraries through DLPack: host memory, and CUDA's. */
#ifndef LIBTENSOR_DLPACK_H
#define LIBTENSOR_DLPACK_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/* To look inside these structs, include DLPack's own dlpack.h, or else dlpack_types.h. */
struct DLManagedTensorVersioned;
struct DLManagedTensor;

/*
 * Waits for the tensor's values, and lends its memory until the consumer calls the deleter, on any
 * thread. Meanwhile the memory is `shared`, as lt_wrap_options describes. On a GPU, lending for
 * writing counts as a write.
 *
 * A tensor that is read-only, is expanded, requires a gradient or is saved for one is marked
 * read-only. PyTorch ignores that mark, and aborts on negative strides, so for all those tensors
 * the first function lends a copy, marked read-only and copied. The second is for a consumer that
 * can take them.
 */
LT_API struct DLManagedTensorVersioned *lt_to_dlpack(const lt_tensor *x);
LT_API struct DLManagedTensorVersioned *lt_to_dlpack_no_copy(const lt_tensor *x);

/*
 * Takes `managed` over: its deleter runs once, on the thread that drops the last use. After a
 * failure it is still the caller's. The producer's pending work on a GPU must be finished, or
 * ordered before that device's lt_stream_handle().
 */
LT_API lt_tensor *lt_from_dlpack(struct DLManagedTensorVersioned *managed);

/*
 * The same for DLPack before 1.0. It has no read-only mark, so without a copy it is an error to
 * lend a tensor that is read-only, requires a gradient or is saved for one.
 */
LT_API struct DLManagedTensor *lt_to_dlpack_legacy(const lt_tensor *x);
LT_API struct DLManagedTensor *lt_to_dlpack_legacy_no_copy(const lt_tensor *x);
LT_API lt_tensor *lt_from_dlpack_legacy(struct DLManagedTensor *managed);

LT_END_DECLS

#endif
