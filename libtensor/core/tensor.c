/* SPDX-License-Identifier: MIT */
/* The life of a tensor. */
#include "core/tensor.h"

#include "core/recycle.h"

lt_tensor *tensor_adopting(const struct view *view)
{
	struct tensor *tensor = recycled_allocate(sizeof(*tensor));

	if (!tensor) {
		storage_release(view->storage);
		return NULL;
	}
	tensor->view = *view;
	tensor->made.view = tensor->retained.view = &tensor->view;
	atomic_init(&tensor->references, 1);
	atomic_init(&tensor->scopes, NULL);
	tensor->history = NULL;
	tensor->seen_writes = view->storage->recorded_writes;
	scope_adopt(tensor);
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
	storage_release(tensor->view.storage);
	recycled_free(tensor, sizeof(*tensor));
}

void set_history(lt_tensor *x, struct history *history)
{
	struct tensor *tensor = tensor_of(x);

	history_release(tensor->history);
	tensor->history = history;
	tensor->seen_writes =
		history ? x->view->storage->writes : x->view->storage->recorded_writes;
}

lt_tensor *tensor_twin(const lt_tensor *x)
{
	const struct tensor *original = tensor_of(x);
	lt_tensor *twin = tensor_new(x->view);

	if (!twin)
		return NULL;
	if (original->history)
		count_up(&original->history->references);
	tensor_of(twin)->history = original->history;
	tensor_of(twin)->seen_writes = original->seen_writes;
	return twin;
}
