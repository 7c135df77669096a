/* SPDX-License-Identifier: MIT */
/* Making or finding the packed form of some filters. */
#include "cpu/conv/packed_filters.h"

#include "core/error.h"

lt_status find_frozen_filters(const struct device *device, const struct filter_form *form,
			      void **data)
{
	const struct view *filters = form->filters;
	int64_t key[3 + 2 * LT_MAX_RANK] = { form->variant, filters->offset, filters->dtype };
	int64_t *word = key + 3;

	*data = NULL;
	/*
	 * Broadcast filters are not kept, since their copy could be far larger than their storage.
	 */
	if (!storage_is_frozen(filters->storage) || !form->bytes || form->is_transient ||
	    view_bytes(filters) > filters->storage->bytes)
		return LT_OK;
	for (int axis = 0; axis < filters->shape.ndim; axis++) {
		*word++ = filters->shape.dims[axis];
		*word++ = filters->shape.dims[axis] > 1 ? filters->strides[axis] : 0;
	}
	return frozen_copy(device, filters->storage,
			   &(struct frozen_form){ form->make, form->context, form->bytes, key,
						  (word - key) * sizeof(*key) },
			   data);
}

lt_status pack_filters(struct packed_filters *packed, const struct device *device,
		       const struct filter_form *form)
{
	size_t bytes = form->bytes ?: 1;

	packed->own_bytes = 0;
	TRY(find_frozen_filters(device, form, &packed->data));
	if (packed->data)
		return LT_OK;
	packed->data = pool_allocate(device->pool, bytes);
	if (!packed->data)
		return failed();
	packed->own_bytes = bytes;
	form->make(device, packed->data, form->context);
	return LT_OK;
}

void packed_filters_free(struct packed_filters *packed, const struct device *device)
{
	if (packed->own_bytes)
		pool_free(device->pool, packed->data, packed->own_bytes);
}
