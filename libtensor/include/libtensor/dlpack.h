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
 * These wait for the tensor's values, and lend its memory until the consumer calls the deleter, on
 * any thread. Meanwhile the memory is `shared`, as lt_wrap_options describes. On a GPU, lending for
 * writing counts as a write.
 *
 * A tensor that is read-only, is expanded, requires a gradient or is saved for a backward pass gets
 * DLPack's read-only flag. PyTorch ignores that flag, and aborts on negative strides, so in all
 * those cases lt_to_dlpack() lends a copy, flagged as read-only and copied. lt_to_dlpack_no_copy()
 * is for a consumer that handles such tensors correctly.
 */
LT_API struct DLManagedTensorVersioned *lt_to_dlpack(const lt_tensor *x);
LT_API struct DLManagedTensorVersioned *lt_to_dlpack_no_copy(const lt_tensor *x);

/*
 * Takes ownership of `managed`, whose deleter then runs once, on the thread that drops the last
 * reference. After a failure the caller still owns `managed`. The producer's pending work on a GPU
 * must be finished, or ordered before that device's lt_stream_handle().
 */
LT_API lt_tensor *lt_from_dlpack(struct DLManagedTensorVersioned *managed);

/*
 * These are the same functions for DLPack before 1.0. That version has no read-only flag, so
 * without a copy it is an error to lend a tensor that is read-only, requires a gradient or is saved
 * for a backward pass.
 */
LT_API struct DLManagedTensor *lt_to_dlpack_legacy(const lt_tensor *x);
LT_API struct DLManagedTensor *lt_to_dlpack_legacy_no_copy(const lt_tensor *x);
LT_API lt_tensor *lt_from_dlpack_legacy(struct DLManagedTensor *managed);

LT_END_DECLS

#endif
