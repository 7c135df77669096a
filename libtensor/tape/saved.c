/* SPDX-License-Identifier: MIT */
/*
 * The values that a node keeps for its gradient rule. If the library overwrites one, its version
 * changes and the backward pass fails. Another library's writes cannot be seen, so memory that
 * another library can write is copied.
 */
#include "tape/saved.h"

#include <string.h>

#include "lower/copy.h"
#include "stream/allocate.h"
#include "stream/order.h"
#include "stream/recorder.h"
#include "stream/work.h"

/* A view that spans more than this many times its own size is copied without its gaps. */
#define MAX_SPAN_RATIO 4

static struct view bytes_of(struct storage *storage, int64_t offset, int64_t count)
{
	return (struct view){ storage, offset, LT_U8, LT_SHAPE(count), { 1 } };
}

static bool holds_same_bytes(const char *op, struct storage *snapshot, const struct view *span)
{
	return snapshot->bytes == (size_t)view_numel(span) && !device_memory_of(snapshot->device) &&
	       !span->storage->failure && !snapshot->failure &&
	       !storage_await(op, snapshot, READS) &&
	       !memcmp(snapshot->base, view_data(span), snapshot->bytes);
}

/*
 * Returns a copy of the span. A weight that many ops save, as in a recurrent network, is copied
 * only once while its bytes stay the same.
 */
static struct storage *snapshot_of(const char *op, const struct view *span)
{
	struct storage *origin = span->storage,
		       *snapshot = atomic_exchange(&tape_notes(origin)->snapshot, NULL);
	struct view target;

	if (!snapshot || !holds_same_bytes(op, snapshot, span)) {
		if (snapshot)
			storage_release(snapshot);
		snapshot = device_allocate(origin->device, view_numel(span));
		if (!snapshot)
			return NULL;
		target = bytes_of(snapshot, 0, view_numel(span));
		if (copy_view(op, &target, span)) {
			storage_release(snapshot);
			return NULL;
		}
	}
	origin = atomic_exchange(&tape_notes(origin)->snapshot, storage_retain(snapshot));
	if (origin)
		storage_release(origin);
	return snapshot;
}

/*
 * The copy keeps the view's strides where that is cheap, since the order of a product's sum may
 * depend on them.
 */
static lt_tensor *copy_of(const char *op, struct view view)
{
	int64_t low, high;
	struct view span;

	view_span(&view, &low, &high);
	if ((high - low) / MAX_SPAN_RATIO / dtypes[view.dtype].size > view_numel(&view))
		return copy_into(op, new_result_like(view.storage->device, &view, view.dtype),
				 &view);
	span = bytes_of(view.storage, view.offset + low, high - low);
	view.storage = snapshot_of(op, &span);
	view.offset = -low;
	return view.storage ? tensor_adopting(&view) : NULL;
}

lt_status save_value(const char *op, struct saved *saved, const lt_tensor *x)
{
	struct storage *origin = x->view->storage;
	/* A graph runs both passes in one call, so no other library writes between them. */
	bool needs_copy =
		storage_may_change_unseen(origin) && view_numel(x->view) && !thread_recorder;

	tape_notes(origin)->saves++;
	saved->origin = storage_retain(origin);
	/* The saved tensor has no history: a node that held its own result would never be freed. */
	saved->tensor = lt_keep(needs_copy ? copy_of(op, *x->view) : tensor_new(x->view));
	saved->version = origin->version;
	return saved->tensor ? LT_OK : failed();
}

void free_value(struct saved *saved)
{
	if (saved->origin) {
		struct tape_notes *notes = tape_notes(saved->origin);
		struct storage *snapshot = --notes->saves || !notes->snapshot ?
						   NULL :
						   atomic_exchange(&notes->snapshot, NULL);

		if (snapshot)
			storage_release(snapshot);
		lt_release(saved->tensor);
		storage_release(saved->origin);
	}
	*saved = (struct saved){ 0 };
}

lt_status check_saved(const struct node *node)
{
	if (node->saved_freed)
		return fail(LT_ERR_STATE, "backward",
			    "an earlier pass freed the values that %s saved (give that pass "
			    "`keep_tape`)",
			    node->op);
	for (int i = 0; i < node->saved_count; i++)
		if (node->saved[i].tensor &&
		    node->saved[i].origin->version != node->saved[i].version)
			return fail(LT_ERR_STATE, "backward",
				    "%s of %s has since been written in place",
				    node->saved[i].is_result ? "the result" : "an operand",
				    node->op);
	return LT_OK;
}
