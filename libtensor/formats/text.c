/* SPDX-License-Identifier: MIT */
/* A tensor as a line of text. */
#include <inttypes.h>
#include <libtensor/access.h>
#include <stdio.h>
#include <string.h>

#include "lower/result.h"

/* Writes the element at a row-major position, with the separator that goes before it. */
static lt_status format_element(const struct view *view, int64_t position, char *text, size_t size)
{
	lt_dtype wide = is_float(view->dtype) ? LT_F64 : view->dtype == LT_U64 ? LT_U64 : LT_I64;
	const char *separator = position ? ", " : "";
	struct view element = *view;
	union scalar value;

	for (int axis = view->shape.ndim - 1; axis >= 0; axis--) {
		view_narrow(&element, axis, position % view->shape.dims[axis], 1, 1);
		position /= view->shape.dims[axis];
	}
	TRY(lt_copy_out(&(lt_tensor){ &element }, wide, &value, &(size_t){ 1 }));
	if (view->dtype == LT_BOOL)
		snprintf(text, size, "%s%s", separator, value.i ? "true" : "false");
	else if (wide == LT_F64)
		snprintf(text, size, "%s%.6g", separator, value.f);
	else if (wide == LT_U64)
		snprintf(text, size, "%s%" PRIu64, separator, value.u);
	else
		snprintf(text, size, "%s%" PRId64, separator, value.i);
	return LT_OK;
}

const char *lt_to_string(const lt_tensor *x, char *text, size_t size)
{
	static const char cut_short[] = ", ...}";
	int64_t count, shown = 0;
	size_t length;

	if (!size || INVALID_ARG("to_string", text))
		return "";
	if (INVALID_ARG("to_string", x)) {
		snprintf(text, size, "NULL (%s)", lt_error_message());
		return text;
	}
	count = view_numel(x->view);
	length = snprintf(text, size, "%s %s {", dtypes[x->view->dtype].name,
			  SHAPE_TEXT(&x->view->shape));
	for (bool readable = view_is_weak(x->view) || !is_fake(device_of(x));
	     readable && shown < count; shown++) {
		size_t ending = shown + 1 < count ? sizeof(cut_short) : sizeof("}");
		char element[32];

		if (format_element(x->view, shown, element, sizeof(element))) {
			rename_error("to_string");
			snprintf(text, size, "failed (%s)", lt_error_message());
			return text;
		}
		if (length + strlen(element) + ending > size)
			break;
		length = stpcpy(text + length, element) - text;
	}
	if (length < size)
		snprintf(text + length, size - length, "%s",
			 shown == count ? "}" :
			 shown		? cut_short :
					  "...}");
	return text;
}
