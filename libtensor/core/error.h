/* SPDX-License-Identifier: MIT */
/* Recording errors. A message reads "function: why it failed (what to do)". */
#ifndef LT_CORE_ERROR_H
#define LT_CORE_ERROR_H

#include <libtensor/error.h>

/*
 * `op` is the name of the public function, which may be followed by a path in double quotes. Code
 * that cannot know the name gives NULL, and leaves it to a caller's rename_error(). Within
 * op_scope_open(), the name that was given there is used instead.
 *
 * `format` puts names between backquotes, `axis` for an argument and `lt_reshape()` for a function,
 * so that a binding can replace them with its own.
 */
__attribute__((cold, format(printf, 4, 5))) void record_error(lt_status status, int error_number,
							      const char *op, const char *format,
							      ...);
__attribute__((cold)) void record_missing(const char *op, const char *argument, const void *value);

/* Records an error that was kept, such as that of queued work. */
__attribute__((cold)) void record_kept_error(const lt_error *error);

/* Makes the error that has just been recorded an error of `op`, and returns its status. */
__attribute__((cold)) lt_status rename_error(const char *op);

/*
 * Names `op` in the error that has just been recorded, if that names no function yet. Returns NULL.
 */
__attribute__((cold)) void *failed_in(const char *op);

/* These record an error, and evaluate to its status or to NULL: `return fail(...)`. */
#define fail(status, op, ...) (record_error(status, 0, op, "" __VA_ARGS__), (status))
#define fail_null(status, op, ...) (record_error(status, 0, op, "" __VA_ARGS__), NULL)

/*
 * An error names the arguments at fault as the header does, each between backquotes. A check that
 * many ops share cannot know those names, so its caller gives them. An error that is recorded
 * during WITH_ARG_NAMES("a b", check) lists both in `arguments`, and its message ends in "; check
 * `a` and `b`", less any that the text names already.
 */
extern _Thread_local const char *error_arg_names;

#define WITH_ARG_NAMES(names, check)                       \
	({                                                 \
		const char *outer_names = error_arg_names; \
		error_arg_names = (names);                 \
		__auto_type check_result = (check);        \
		error_arg_names = outer_names;             \
		check_result;                              \
	})

/* Like fail(), with the names of the arguments at fault, unless a caller has given others. */
#define fail_on(names, status, ...) \
	WITH_ARG_NAMES(error_arg_names ?: (names), fail(status, __VA_ARGS__))
#define fail_null_on(names, status, ...) \
	WITH_ARG_NAMES(error_arg_names ?: (names), fail_null(status, __VA_ARGS__))

/*
 * These append the text of `error_number`. The status is LT_ERR_MEMORY for ENOMEM, and otherwise
 * LT_ERR_SYSTEM.
 */
#define fail_errno(error_number, op, ...) \
	(record_error(LT_ERR_SYSTEM, error_number, op, "" __VA_ARGS__), failed())
#define fail_errno_only(error_number, op) fail_errno(error_number, op, "%s", "")

/* Returns the status of a failure that is already recorded. */
static inline lt_status failed(void)
{
	lt_status status = lt_error_status();

	return status ? status : LT_ERR_STATE;
}

/*
 * These return true, with an error, for an argument that is NULL or LT_NONE. For NULL, an error
 * that is already recorded is kept. INVALID_ARG() also refuses a quantized tensor, so that no
 * function reads one as plain data by oversight; the few that accept one use INVALID_HANDLE().
 */
#define INVALID_ARG(op, argument) invalid_arg(op, #argument, argument)
#define INVALID_HANDLE(op, argument) invalid_pointer(op, #argument, argument)

/* clang-format off */
#define invalid_arg(op, name, argument)                                                     \
	_Generic(argument, lt_tensor *: invalid_tensor, const lt_tensor *: invalid_tensor, \
		 default: invalid_pointer)(op, name, argument)
/* clang-format on */

static inline bool invalid_pointer(const char *op, const char *name, const void *argument)
{
	if (argument && argument != LT_NONE)
		return false;
	record_missing(op, name, argument);
	return true;
}

bool refused_as_quantized(const char *op, const char *name, const lt_tensor *x);

static inline bool invalid_tensor(const char *op, const char *name, const lt_tensor *x)
{
	return invalid_pointer(op, name, x) || refused_as_quantized(op, name, x);
}

/*
 * Checks the length of a list before the list is read. It catches a negative number cast to size_t.
 */
#define CHECK_LENGTH(op, count) check_length(op, #count, count)

static inline lt_status check_length(const char *op, const char *name, size_t count)
{
	if (count > INT32_MAX)
		return fail(LT_ERR_LIMIT, op, "`%s` is %zu, past the limit of 2^31 - 1", name,
			    count);
	return LT_OK;
}

/* Returns from the calling function if `call` fails. */
#define TRY(call)                              \
	do {                                   \
		lt_status try_status = (call); \
		if (try_status)                \
			return try_status;     \
	} while (0)

/* bytes_text(n).text formats a size for a message, such as "129.5 MiB". */
struct bytes_text {
	char text[24];
};

struct bytes_text bytes_text(uint64_t bytes);

#endif
