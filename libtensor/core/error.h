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

/* These record an error, and evaluate to its status or to NULL: `return fail(...)`. */
#define fail(status, op, ...) (record_error(status, 0, op, "" __VA_ARGS__), (status))
#define fail_null(status, op, ...) (record_error(status, 0, op, "" __VA_ARGS__), NULL)

/*
 * An error names the arguments at fault as the header does, each in `...`. A check that many ops
 * share cannot know their names, so its caller says them: an error that is recorded during
 * WITH_ARG_NAMES("a b", check) ends in "; check `a` and `b`", less any that it names already.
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

/* As fail(), with the names to blame unless the caller has given others. */
#define fail_on(names, status, ...) \
	WITH_ARG_NAMES(error_arg_names ?: (names), fail(status, __VA_ARGS__))
#define fail_null_on(names, status, ...) \
	WITH_ARG_NAMES(error_arg_names ?: (names), fail_null(status, __VA_ARGS__))

/* Appends the text of `error_number`. ENOMEM is LT_ERR_MEMORY, the rest LT_ERR_SYSTEM. */
#define fail_errno(error_number, op, ...) \
	(record_error(LT_ERR_SYSTEM, error_number, op, "" __VA_ARGS__), failed())
#define fail_errno_only(error_number, op) fail_errno(error_number, op, "%s", "")

/* The status of a failure that is already recorded. */
static inline lt_status failed(void)
{
	lt_status status = lt_error_status();

	return status ? status : LT_ERR_STATE;
}

/*
 * True for a NULL or LT_NONE argument; NULL keeps an error that is already there. True for a
 * quantized tensor too, so that no function reads one as plain i8 by oversight: the few that take
 * one check with INVALID_HANDLE().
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

/* For the length of a list: it catches a negative one before the list is read. */
#define CHECK_LENGTH(op, count) check_length(op, #count, count)

static inline lt_status check_length(const char *op, const char *name, size_t count)
{
	if (count > INT32_MAX)
		return fail(LT_ERR_LIMIT, op, "`%s` is %zu, past the limit of 2^31 - 1", name,
			    count);
	return LT_OK;
}

/* Passes a failing status up. */
#define TRY(call)                              \
	do {                                   \
		lt_status try_status = (call); \
		if (try_status)                \
			return try_status;     \
	} while (0)

/* Such as "129.5 MiB", for messages: bytes_text(n).text. */
struct bytes_text {
	char text[24];
};

struct bytes_text bytes_text(uint64_t bytes);

#endif
