/* SPDX-License-Identifier: MIT */
/* What every file of the ONNX runtime needs: the public API, and ways to fail. */
#ifndef LT_ONNX_BASE_H
#define LT_ONNX_BASE_H

#include <inttypes.h>
#include <libtensor/tensor.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* These record an error, and evaluate to its status or to NULL: `return fail(...)`. */
#define fail(status, ...) (lt_error_set(status, __VA_ARGS__), (status))
#define fail_null(status, ...) (lt_error_set(status, __VA_ARGS__), NULL)

/* Returns from the calling function if `call` fails. */
#define TRY(call)                              \
	do {                                   \
		lt_status try_status = (call); \
		if (try_status)                \
			return try_status;     \
	} while (0)

/* Returns the status of a failure that is already recorded. */
static inline lt_status failed(void)
{
	lt_status status = lt_error_status();

	return status ? status : LT_ERR_STATE;
}

/* Puts words in front of the text of the error that has just been recorded. Returns its status. */
__attribute__((format(printf, 1, 2))) lt_status explain_error(const char *format, ...);

/* Makes the error that has just been recorded one of the public `function`. Returns its status. */
lt_status error_of(const char *function);

/* describe(shape).text is such as "[2, 3]". An extent that may vary is "?". */
struct shape_words {
	char text[LT_MAX_RANK * 22 + 3];
};

struct shape_words describe(lt_shape shape);

static inline bool same_text(const char *a, const char *b)
{
	return !strcmp(a, b);
}

static inline bool is_float(lt_dtype dtype)
{
	return dtype >= LT_F16;
}

static inline int64_t min64(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

#endif
