/* SPDX-License-Identifier: MIT */
/* Making and releasing tensors. */
#include "core/tensor.h"

#include <string.h>

#include "core/recycle.h"

/* Returns a tensor whose view is still to be filled in. It takes over a reference to `storage`. */
static inline struct tensor *allocate_tensor(struct storage *storage)
{
	struct tensor *tensor = recycled_allocate(sizeof(*tensor));

	if (!tensor) {
		storage_release(storage);
		return NULL;
	}
	tensor->made.view = tensor->retained.view = &tensor->view;
	tensor->made.quantized = tensor->retained.quantized = false;
	atomic_init(&tensor->references, 1);
	atomic_init(&tensor->scopes, NULL);
	tensor->history = tensor->suspended_leaf = NULL;
	tensor->seen_version = atomic_load_explicit(&storage->version, memory_order_relaxed);
	scope_adopt(tensor);
	return tensor;
}

lt_tensor *tensor_adopting(const struct view *view)
{
	struct tensor *tensor = allocate_tensor(view->storage);

	if (!tensor)
		return NULL;
	tensor->view = *view;
	return &tensor->made;
}

/* The view is built in its place, since copying one is a tenth of the time of a small op. */
lt_tensor *tensor_filling(struct storage *storage, const lt_shape *shape, lt_dtype dtype,
			  const int *order)
{
	struct tensor *tensor = allocate_tensor(storage);

	if (!tensor)
		return NULL;
	tensor->view.storage = storage;
	tensor->view.offset = 0;
	tensor->view.dtype = dtype;
	tensor->view.shape = *shape;
	memset(tensor->view.strides, 0, sizeof(tensor->view.strides));
	if (order)
		view_set_dense(&tensor->view, order);
	else
		row_major_strides(shape, tensor->view.strides);
	return &tensor->made;
}

lt_tensor *tensor_new(const struct view *view)
{
	storage_retain(view->storage);
	return tensor_adopting(view);
}

static void history_release(struct history *history)
{
	if (history && count_down(&history->references))
		history->destroy(history);
}

void tensor_release(struct tensor *tensor)
{
	if (!count_down(&tensor->references))
		return;
	history_release(tensor->history);
	history_release(tensor->suspended_leaf);
	if (tensor->made.quantized) {
		lt_release(tensor->quantization.values);
		lt_release(tensor->quantization.scale);
		lt_release(tensor->quantization.zero_point);
	}
	storage_release(tensor->view.storage);
	recycled_free(tensor, sizeof(*tensor));
}

void set_history(lt_tensor *x, struct history *history)
{
	struct tensor *tensor = tensor_of(x);

	history_release(tensor->history);
	tensor->history = history;
	tensor->seen_version = x->view->storage->version;
}

lt_tensor *quantized_new(const lt_shape *shape, const struct quantization *parts)
{
	struct tensor *tensor;
	struct view view;
	lt_tensor *x;

	if (!parts->values)
		return NULL;
	view = *parts->values->view;
	if (parts->is_packed || !shape_equal(&view.shape, shape)) {
		view.shape = *shape;
		lt_shape_strides(*shape, view.strides);
	}
	x = tensor_new(&view);
	if (!x)
		return NULL;
	tensor = tensor_of(x);
	tensor->made.quantized = tensor->retained.quantized = true;
	tensor->quantization = *parts;
	tensor->quantization.values = lt_retain(parts->values);
	if (parts->scale) {
		tensor->quantization.scale = lt_retain(parts->scale);
		tensor->quantization.zero_point = lt_retain(parts->zero_point);
	}
	return x;
}

bool refused_as_quantized(const char *op, const char *name, const lt_tensor *x)
{
	if (x->quantized)
		record_error(
			LT_ERR_DTYPE, 0, op,
			"`%s` is quantized (use `lt_dequantize()`, or `lt_quantized_values()`)",
			name);
	return x->quantized;
}

lt_tensor *tensor_twin(const lt_tensor *x)
{
	const struct tensor *original = tensor_of(x);
	lt_tensor *twin = x->quantized ? quantized_new(&x->view->shape, quantization_of(x)) :
					 tensor_new(x->view);

	if (!twin)
		return NULL;
	if (original->history)
		count_up(&original->history->references);
	tensor_of(twin)->history = original->history;
	tensor_of(twin)->seen_version = original->seen_version;
	return twin;
}
