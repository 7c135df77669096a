/* SPDX-License-Identifier: MIT */
/* The per-thread error record and the process's handler. */
#include "core/error.h"

#include <errno.h>
#include <libtensor/extension.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/util.h"

static _Thread_local struct {
	lt_status status;
	int error_number;
	bool in_handler;
	char message[PATH_MAX + 512]; /* a cause must survive the longest file name before it */
} current;

_Thread_local const char *error_arg_names;

/* A sequence lock keeps the pair together, and a failing thread never has to wait for a reader. */
static atomic_uint handler_sequence;
static lt_error_handler *_Atomic handler;
static void *_Atomic handler_context;

void lt_set_error_handler(lt_error_handler *new_handler, void *context)
{
	while (atomic_fetch_or(&handler_sequence, 1) & 1)
		;
	handler = new_handler;
	handler_context = context;
	handler_sequence++;
}

static void call_handler(void)
{
	lt_error_handler *function;
	unsigned sequence;
	void *context;

	do {
		sequence = handler_sequence;
		function = handler;
		context = handler_context;
	} while (sequence & 1 || sequence != handler_sequence);

	if (!function || current.in_handler)
		return;
	current.in_handler = true;
	function(current.status, current.message, context);
	current.in_handler = false;
}

static void append_blame(char *message, size_t size, const char *names)
{
	char quoted[8][32];
	size_t count = 0;

	for (size_t length; count < ARRAY_SIZE(quoted) && *(names += strspn(names, " "));
	     names += length) {
		length = strcspn(names, " ");
		snprintf(quoted[count], sizeof(quoted[0]), "`%.*s`", (int)length, names);
		count += !strstr(message, quoted[count]);
	}
	for (size_t i = 0; i < count; i++) {
		const char *separator = i + 1 < count ? ", " : " and ";
		size_t end = strlen(message);

		snprintf(message + end, size - end, "%s%s", i ? separator : "; check ", quoted[i]);
	}
}

static void record(lt_status status, int error_number, const char *message)
{
	const char *names = error_arg_names;

	memcpy(current.message, message, strlen(message) + 1);
	if (names)
		append_blame(current.message, sizeof(current.message), names);
	current.status = status;
	current.error_number = error_number;
	error_arg_names = NULL; /* the handler may call the library */
	call_handler();
	error_arg_names = names;
}

void record_error(lt_status status, int error_number, const char *format, ...)
{
	char message[sizeof(current.message)], reason[128]; /* an argument may be the old message */
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (error_number) {
		size_t length = strlen(message);

		snprintf(message + length, sizeof(message) - length, ": %s",
			 strerror_r(error_number, reason, sizeof(reason)));
	}
	record(error_number == ENOMEM && status == LT_ERR_SYSTEM ? LT_ERR_MEMORY : status,
	       error_number, message);
}

lt_status lt_error_set(lt_status status, const char *format, ...)
{
	int error_number = status == LT_ERR_SYSTEM ? errno : 0;
	char message[sizeof(current.message)];
	va_list arguments;

	if (INVALID_ARG("error_set", format))
		return failed();
	if (!status)
		return fail(LT_ERR_ARGUMENT, "error_set: `status` cannot be LT_OK");
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	record(status, error_number, message);
	return status;
}

void record_missing(const char *op, const char *argument, const void *value)
{
	if (value)
		record_error(LT_ERR_ARGUMENT, 0, "%s: `%s` cannot be LT_NONE", op, argument);
	else if (!current.status)
		record_error(LT_ERR_ARGUMENT, 0, "%s: `%s` is NULL", op, argument);
}

lt_status lt_error_status(void)
{
	return current.status;
}

const char *lt_error_message(void)
{
	return current.message;
}

int lt_error_errno(void)
{
	return current.error_number;
}

void lt_error_clear(void)
{
	current.status = LT_OK;
	current.error_number = 0;
	current.message[0] = '\0';
}

struct bytes_text bytes_text(uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct bytes_text result;
	double amount = (double)bytes;
	size_t unit = 0;

	for (; amount >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		amount /= 1024;
	snprintf(result.text, sizeof(result.text), "%.4g %s", amount, units[unit]);
	return result;
}
