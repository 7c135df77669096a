/* SPDX-License-Identifier: MIT */
/* Lending and borrowing memory through DLPack. */
#include <libtensor/dlpack.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/dlpack_types.h>
#include <libtensor/query.h>

#include "core/error.h"
#include "core/tensor.h"
#include "stream/order.h"
#include "stream/stream.h"
#include "tape/node.h"

#define CUDA_PREFIX "cuda:"

static const uint8_t codes[DTYPE_COUNT] = {
	[LT_BOOL] = LT_DL_BOOL, [LT_I8] = LT_DL_INT,	  [LT_I16] = LT_DL_INT,
	[LT_I32] = LT_DL_INT,	[LT_I64] = LT_DL_INT,	  [LT_U8] = LT_DL_UINT,
	[LT_U16] = LT_DL_UINT,	[LT_U32] = LT_DL_UINT,	  [LT_U64] = LT_DL_UINT,
	[LT_F16] = LT_DL_FLOAT, [LT_BF16] = LT_DL_BFLOAT, [LT_F32] = LT_DL_FLOAT,
	[LT_F64] = LT_DL_FLOAT,
};

/*
 * A loan is memory that a DLPack consumer is using. It holds the storage and not the tensor, so
 * that the consumer does not keep a tape alive.
 */
struct loan {
	union {
		struct DLManagedTensorVersioned versioned;
		struct DLManagedTensor legacy;
	};
	struct view view;
	atomic_int *holders; /* the storage's count of foreign readers, or of writers */
};

static void end_loan(struct loan *loan)
{
	--*loan->holders;
	storage_release(loan->view.storage);
	free(loan);
}

static void end_versioned_loan(struct DLManagedTensorVersioned *managed)
{
	end_loan(managed->context);
}

static void end_legacy_loan(struct DLManagedTensor *managed)
{
	end_loan(managed->context);
}

static struct lt_dl_device describe_device(const lt_tensor *x)
{
	const char *name = view_is_weak(x->view) ? NULL : lt_device_of(x);

	if (!name || strncmp(name, CUDA_PREFIX, strlen(CUDA_PREFIX)))
		return (struct lt_dl_device){ LT_DL_CPU };
	return (struct lt_dl_device){ LT_DL_CUDA,
				      (int32_t)strtol(name + strlen(CUDA_PREFIX), NULL, 10) };
}

/* Returns why the consumer must not write to `x`, or NULL if it may. */
static const char *why_protected(const lt_tensor *x)
{
	if (lt_requires_grad(x))
		return "requires a gradient (detach it)";
	if (x->view->storage->read_only)
		return "is read-only (clone it)";
	return tape_notes(x->view->storage)->saves ? "is saved for a gradient (clone it)" : NULL;
}

static bool is_read_only(const lt_tensor *x)
{
	return why_protected(x) || view_may_repeat(x->view);
}

/* PyTorch ignores the read-only flag, and aborts on a negative stride. */
static bool needs_copy(const lt_tensor *x)
{
	for (int i = 0; view_numel(x->view) && i < x->view->shape.ndim; i++)
		if (x->view->strides[i] < 0 && x->view->shape.dims[i] > 1)
			return true;
	return is_read_only(x);
}

/* kDLVulkan would need a VkBuffer, and the consumer to share our VkDevice. */
static lt_status check_reachable(const char *op, const lt_tensor *x)
{
	if (describe_device(x).type == LT_DL_CPU && device_memory_of(x->view->storage->device))
		return fail(LT_ERR_DEVICE, op,
			    "DLPack cannot reach a tensor on %s (copy it to cpu)", lt_device_of(x));
	return LT_OK;
}

static struct loan *lend(const char *op, const lt_tensor *x, bool writable,
			 struct lt_dl_tensor *tensor)
{
	struct storage *storage = x->view->storage;
	struct lt_dl_device device = describe_device(x);
	lt_dtype dtype = x->view->dtype;
	struct loan *loan;
	void *data;

	/* The consumer may write a GPU's memory, so the host's copy of it must be dropped. */
	data = device.type == LT_DL_CUDA && !is_read_only(x) ?
		       lt_mutable_device_data((lt_tensor *)x) :
		       (void *)lt_device_data(x);
	if (!data || storage_await(op, storage, writable ? WRITES : READS) || lt_synchronize(x)) {
		rename_error(op);
		return NULL;
	}
	loan = malloc(sizeof(*loan));
	if (!loan)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	loan->view = *x->view;
	loan->holders = writable ? &storage->foreign_writers : &storage->foreign_readers;
	++*loan->holders;
	storage_retain(storage);
	/* Consumers judge the layout by every stride, even that of an axis of extent 1. */
	for (int i = 0; i < loan->view.shape.ndim; i++)
		if (loan->view.shape.dims[i] == 1 && loan->view.strides[i] < 0)
			loan->view.strides[i] = 1;
	if (view_is_contiguous(&loan->view))
		row_major_strides(&loan->view.shape, loan->view.strides);
	*tensor = (struct lt_dl_tensor){ .data = view_numel(x->view) ? data : NULL,
					 .device = device,
					 .ndim = loan->view.shape.ndim,
					 .dtype = { codes[dtype], 8 * dtypes[dtype].size, 1 },
					 .shape = loan->view.shape.dims,
					 .strides = loan->view.strides };
	return loan;
}

static struct loan *lend_copy(const char *op, const lt_tensor *x, struct lt_dl_tensor *tensor)
{
	/* The copy must not queue behind work that has nothing to do with it. */
	lt_stream *stream = swap_current_stream(NULL);
	lt_scope scope = op_scope_open(op);
	lt_tensor *copy = view_is_weak(x->view) ?
				  lt_full_like(x, x, LT_NO_DTYPE, LT_PLACE(.device = "cpu")) :
				  lt_clone(lt_detach(x));
	struct loan *loan = copy ? lend(op, copy, true, tensor) : NULL;

	lt_scope_close(scope);
	swap_current_stream(stream);
	return loan;
}

static struct DLManagedTensorVersioned *lend_versioned(const char *op, const lt_tensor *x,
						       bool may_copy)
{
	struct lt_dl_tensor tensor;
	struct loan *loan;
	uint64_t flags;

	if (INVALID_ARG(op, x) || check_reachable(op, x))
		return NULL;
	if (may_copy && needs_copy(x)) {
		/* A consumer that obeys the flag then refuses a write, which would be lost. */
		flags = LT_DL_READ_ONLY | LT_DL_IS_COPIED;
		loan = lend_copy(op, x, &tensor);
	} else {
		flags = is_read_only(x) ? LT_DL_READ_ONLY : 0;
		loan = lend(op, x, !flags, &tensor);
	}
	if (!loan)
		return NULL;
	loan->versioned =
		(struct DLManagedTensorVersioned){ LT_DL_MAJOR,	       LT_DL_MINOR, loan,
						   end_versioned_loan, flags,	    tensor };
	return &loan->versioned;
}

static struct DLManagedTensor *lend_legacy(const char *op, const lt_tensor *x, bool may_copy)
{
	struct lt_dl_tensor tensor;
	struct loan *loan;

	if (INVALID_ARG(op, x) || check_reachable(op, x))
		return NULL;
	if (!may_copy && why_protected(x))
		return fail_null(LT_ERR_STATE, op,
				 "DLPack before 1.0 cannot protect a tensor that %s",
				 why_protected(x));
	loan = may_copy && needs_copy(x) ? lend_copy(op, x, &tensor) : lend(op, x, true, &tensor);
	if (!loan)
		return NULL;
	loan->legacy = (struct DLManagedTensor){ tensor, loan, end_legacy_loan };
	return &loan->legacy;
}

struct DLManagedTensorVersioned *lt_to_dlpack(const lt_tensor *x)
{
	return lend_versioned("to_dlpack", x, true);
}

struct DLManagedTensorVersioned *lt_to_dlpack_no_copy(const lt_tensor *x)
{
	return lend_versioned("to_dlpack_no_copy", x, false);
}

struct DLManagedTensor *lt_to_dlpack_legacy(const lt_tensor *x)
{
	return lend_legacy("to_dlpack_legacy", x, true);
}

struct DLManagedTensor *lt_to_dlpack_legacy_no_copy(const lt_tensor *x)
{
	return lend_legacy("to_dlpack_legacy_no_copy", x, false);
}

static lt_status read_dtype(const char *op, struct lt_dl_dtype given, lt_dtype *dtype)
{
	for (*dtype = LT_BOOL; given.lanes == 1 && *dtype < DTYPE_COUNT; ++*dtype)
		if (given.code == codes[*dtype] && given.bits == 8 * dtypes[*dtype].size)
			return LT_OK;
	if (given.code == LT_DL_COMPLEX)
		return fail(LT_ERR_DTYPE, op, "a tensor cannot hold complex numbers");
	return fail(LT_ERR_DTYPE, op, "no dtype has DLPack's code %d with %d bits and %d lanes",
		    given.code, given.bits, given.lanes);
}

static lt_status read_device(const char *op, struct lt_dl_device given, char *name, size_t size)
{
	if (given.type == LT_DL_CPU || given.type == LT_DL_CUDA_HOST ||
	    given.type == LT_DL_ROCM_HOST)
		snprintf(name, size, "cpu");
	else if (given.type == LT_DL_CUDA || given.type == LT_DL_CUDA_MANAGED)
		snprintf(name, size, CUDA_PREFIX "%d", given.number);
	else
		return fail(LT_ERR_DEVICE, op,
			    "DLPack's device type %d is neither the CPU nor CUDA", given.type);
	return LT_OK;
}

static lt_status read_layout(const char *op, const struct lt_dl_tensor *tensor, struct view *view)
{
	if (tensor->ndim < 0 || tensor->ndim > LT_MAX_RANK)
		return fail(LT_ERR_LIMIT, op, "rank %d is outside the limits of 0 and %d",
			    tensor->ndim, LT_MAX_RANK);
	if (tensor->ndim && !tensor->shape)
		return fail(LT_ERR_ARGUMENT, op, "the DLPack tensor's shape is NULL");
	view->shape.ndim = tensor->ndim;
	for (int i = 0; i < tensor->ndim; i++)
		view->shape.dims[i] = tensor->shape[i];
	TRY(check_shape(op, &view->shape));
	if (view_numel(view) && !tensor->data)
		return fail(LT_ERR_ARGUMENT, op, "the DLPack tensor's data is NULL");
	row_major_strides(&view->shape, view->strides);
	for (int i = 0; tensor->strides && i < tensor->ndim; i++)
		if (tensor->shape[i] > 1)
			view->strides[i] = tensor->strides[i];
	return LT_OK;
}

/*
 * Wraps a producer's memory, whose owner is in `options`. DLPack gives no size, so the size is the
 * range that the elements span.
 */
static lt_tensor *borrow(const char *op, const struct lt_dl_tensor *tensor, lt_wrap_options options)
{
	uintptr_t first = (uintptr_t)tensor->data + tensor->byte_offset;
	int64_t low = 0, high = 0;
	struct view view = { 0 };
	char device[24];

	if (read_dtype(op, tensor->dtype, &view.dtype) || read_layout(op, tensor, &view) ||
	    read_device(op, tensor->device, device, sizeof(device)))
		return NULL;
	if (view_numel(&view) && (!view_span(&view, &low, &high) || -(uint64_t)low > first))
		return fail_null(LT_ERR_SHAPE, op,
				 "the DLPack tensor's strides reach outside the address space");
	options.size = sizeof(options);
	options.offset = -(size_t)low;
	options.strides = view.strides;
	options.device = device;
	options.shared = true;
	return lt_wrap(view_numel(&view) ? (void *)(first - options.offset) : NULL,
		       high + options.offset, view.shape, view.dtype, &options);
}

static void delete_versioned(void *context)
{
	struct DLManagedTensorVersioned *managed = context;

	if (managed->deleter)
		managed->deleter(managed);
}

static void delete_legacy(void *context)
{
	struct DLManagedTensor *managed = context;

	if (managed->deleter)
		managed->deleter(managed);
}

lt_tensor *lt_from_dlpack(struct DLManagedTensorVersioned *managed)
{
	const char *op = "from_dlpack";

	if (INVALID_ARG(op, managed))
		return NULL;
	if (managed->major != LT_DL_MAJOR)
		return fail_null(LT_ERR_ARGUMENT, op,
				 "the tensor is of DLPack %u.%u, and only %d.x is read",
				 managed->major, managed->minor, LT_DL_MAJOR);
	return borrow(op, &managed->tensor,
		      (lt_wrap_options){ .deleter = delete_versioned,
					 .context = managed,
					 .read_only = managed->flags & LT_DL_READ_ONLY });
}

lt_tensor *lt_from_dlpack_legacy(struct DLManagedTensor *managed)
{
	const char *op = "from_dlpack_legacy";

	if (INVALID_ARG(op, managed))
		return NULL;
	return borrow(op, &managed->tensor,
		      (lt_wrap_options){ .deleter = delete_legacy, .context = managed });
}
