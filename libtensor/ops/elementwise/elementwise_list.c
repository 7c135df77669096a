/* SPDX-License-Identifier: MIT */
/* The sum and the product of a list of tensors. */
#include <libtensor/arithmetic.h>
#include <libtensor/convert.h>

#include "ops/data/convert.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/promotion.h"
#include "tape/record.h"

struct list {
	const char *op;
	enum opcode opcode;
	/* An extra first term, unless it is LT_NONE. */
	const lt_tensor *head;
	lt_tensor *const *others;
	size_t other_count;

	/* inspect() fills in the rest. */
	size_t count;
	lt_shape shape;
	lt_dtype dtype;
	/* The first term that is on a device, if any is. */
	const lt_tensor *placed;
	bool recorded;
};

static const lt_tensor *term(const struct list *list, size_t n)
{
	if (list->head == LT_NONE)
		return list->others[n];
	return n ? list->others[n - 1] : list->head;
}

static lt_status inspect(struct list *list)
{
	const char *op = list->op;
	const char *names = list->head == LT_NONE ? "tensors" : "a tensors";
	struct promotion promotion = { 0 };

	TRY(check_length(op, "count", list->other_count));
	list->count = list->other_count + (list->head != LT_NONE);
	if (!list->count)
		return fail(LT_ERR_ARGUMENT, op, "`count` is 0, and must be at least 1");
	if (list->other_count && invalid_arg(op, "tensors", list->others))
		return failed();
	for (size_t n = 0; n < list->count; n++) {
		const lt_tensor *x = term(list, n);

		if (invalid_arg(op, "tensors", x))
			return failed();
		if (!n || view_is_weak(list->placed->view))
			list->placed = x;
		if (!common_device(op, (const lt_tensor *[]){ list->placed, x }, 2))
			return failed();
		TRY(WITH_ARG_NAMES(
			names, broadcast_shapes(op, &list->shape, &x->view->shape, &list->shape)));
		TRY(WITH_ARG_NAMES(names, promotion_add(op, &promotion, x->view)));
		list->recorded |= tape_follows(&x, 1);
	}
	list->dtype = promotion_result(&promotion);
	for (size_t n = 0; n < list->count; n++)
		TRY(WITH_ARG_NAMES(names, check_weak_range(op, term(list, n)->view, list->dtype)));
	if (list->dtype == LT_BOOL)
		list->opcode = list->opcode == OP_ADD ? OP_LOGICAL_OR : OP_LOGICAL_AND;
	return LT_OK;
}

/*
 * Each map takes as many terms as it has inputs. Between maps, the total so far is kept in
 * `partial`.
 */
static lt_status fold(const struct list *list, const struct view *partial, const struct view *out)
{
	lt_dtype dtype = compute_dtype(list->dtype);
	size_t n = 0;

	while (n < list->count) {
		struct reg pair[2];
		struct map map;

		map_start(&map, list->op);
		pair[0] = map_load(&map, n ? partial : term(list, 0)->view, dtype);
		n += !n;
		for (int taken = 1; taken < MAX_INPUTS && n < list->count; taken++) {
			pair[1] = map_load(&map, term(list, n++)->view, dtype);
			pair[0] = map_apply(list->opcode, pair);
		}
		TRY(n < list->count ? map_store(pair[0], partial) :
				      map_store(map_cast(pair[0], list->dtype), out));
	}
	return LT_OK;
}

static bool can_hold_partial(const struct list *list, const struct view *out)
{
	for (size_t n = MAX_INPUTS; n < list->count; n++)
		if (views_may_overlap(term(list, n)->view, out))
			return false;
	return list->count <= MAX_INPUTS || out->dtype == compute_dtype(list->dtype);
}

static lt_status store(const struct list *list, const struct view *out)
{
	lt_tensor *partial;
	lt_status status;

	if (can_hold_partial(list, out))
		return fold(list, out, out);
	partial = new_result_like(out->storage->device, out, compute_dtype(list->dtype));
	status = partial ? fold(list, partial->view, out) : failed();
	lt_release(partial);
	return status;
}

/*
 * Folds the list one recorded op at a time, leaving temporaries in the scope. Terms that lie in
 * `target` are copied first, since the caller will overwrite it.
 */
static lt_tensor *fold_recorded(const struct list *list, const struct storage *target)
{
	struct device *device = device_of(list->placed);
	lt_dtype dtype = compute_dtype(list->dtype);
	lt_tensor *total = NULL;

	for (size_t n = 0; n < list->count && (!n || total); n++) {
		const lt_tensor *x = term(list, n);
		bool copied = x->view->storage == target || list->count == 1;
		lt_tensor *next = as_operand(list->op, copied ? lt_clone(x) : x, dtype, device);

		total = n ? elementwise(
				    &(struct call){ list->op, list->opcode, 2, { total, next } }) :
			    next;
	}
	return lt_cast(total, list->dtype);
}

static lt_tensor *make(struct list list)
{
	lt_tensor *result;

	if (inspect(&list))
		return NULL;
	if (list.recorded) {
		lt_scope scope = op_scope_open(list.op);

		return lt_scope_return(scope, fold_recorded(&list, NULL));
	}
	result = new_result(device_of(list.placed), &list.shape, list.dtype, NULL);
	return result ? unless_failed(result, store(&list, result->view)) : NULL;
}

static lt_status write_to(lt_tensor *out, struct list list)
{
	lt_tensor *result;
	lt_status status;
	lt_scope scope;

	if (inspect(&list) || INVALID_ARG(list.op, out) ||
	    WITH_ARG_NAMES(list.head == LT_NONE ? "out tensors" : "a tensors",
			   check_target(list.op, list.head == LT_NONE ? "out" : "a", out,
					&list.shape, list.dtype)) ||
	    !common_device(list.op, (const lt_tensor *[]){ out, list.placed }, 2))
		return failed();
	if (!list.recorded && !tape_follows((const lt_tensor *[]){ out }, 1))
		return store(&list, out->view);
	scope = op_scope_open(list.op);
	result = fold_recorded(&list, out->view->storage);
	status = result ? overwrite(list.op, out, result) : failed();
	lt_scope_close(scope);
	return status;
}

#define FORMS(name, opcode)                                                                        \
	lt_tensor *lt_##name(lt_tensor *const *tensors, size_t count)                              \
	{                                                                                          \
		return make((struct list){ #name, opcode, LT_NONE, tensors, count });              \
	}                                                                                          \
	lt_status lt_##name##_(lt_tensor *a, lt_tensor *const *tensors, size_t count)              \
	{                                                                                          \
		return INVALID_ARG(#name "_", a) ?                                                 \
			       failed() :                                                          \
			       write_to(a, (struct list){ #name "_", opcode, a, tensors, count }); \
	}                                                                                          \
	lt_status lt_##name##_into(lt_tensor *out, lt_tensor *const *tensors, size_t count)        \
	{                                                                                          \
		return write_to(out,                                                               \
				(struct list){ #name "_into", opcode, LT_NONE, tensors, count });  \
	}

FORMS(add_n, OP_ADD)
FORMS(mul_n, OP_MUL)
