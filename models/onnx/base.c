/* SPDX-License-Identifier: MIT */
/* Wording errors. */
#include "onnx/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

lt_status explain_error(const char *format, ...)
{
	va_list arguments;
	char words[1024];

	va_start(arguments, format);
	vsnprintf(words, sizeof(words), format, arguments);
	va_end(arguments);
	errno = lt_error_errno();
	return lt_error_set(failed(), "%s: %s", words, lt_last_error()->text);
}

lt_status error_of(const char *function)
{
	errno = lt_error_errno();
	return lt_error_set_in(failed(), function, "%s", lt_last_error()->text);
}

struct shape_words describe(lt_shape shape)
{
	struct shape_words words = { "[" };
	char *end = words.text + 1;

	for (int i = 0; i < shape.ndim; i++) {
		end = stpcpy(end, i ? ", " : "");
		end += shape.dims[i] < 0 ? sprintf(end, "?") :
					   sprintf(end, "%" PRId64, shape.dims[i]);
	}
	memcpy(end, "]", 2);
	return words;
}
