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
	tensor->recorded_writes = view->storage->recorded_writes;
	scope_adopt(tensor);
	return &tensor->made;
}

lt_tensor *tensor_new(const struct view *view)
{
	storage_retain(view->storage);
	return tensor_adopting(view);
}

void tensor_release(struct tensor *tensor)
{
	if (!count_down(&tensor->references))
		return;
	history_release(tensor->history);
	storage_release(tensor->view.storage);
	recycled_free(tensor, sizeof(*tensor));
}

void history_release(struct history *history)
{
	if (history && count_down(&history->references))
		history->destroy(history);
}
