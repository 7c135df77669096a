/* SPDX-License-Identifier: MIT */
/* The per-thread error record and the process's handler. */
#include "core/error.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/scope_stack.h"
#include "core/util.h"

#define TEXT_BYTES (PATH_MAX + 512) /* The cause must still fit after the longest path. */
#define MAX_NAMES 8
#define NAME_BYTES 64
#define ARGUMENTS_BYTES 160

static _Thread_local struct {
	lt_error error; /* its pointers lead to the arrays below */
	bool in_handler;
	lt_error_name names[MAX_NAMES];
	char function[NAME_BYTES], reported_by[NAME_BYTES], arguments[ARGUMENTS_BYTES];
	char text[TEXT_BYTES], message[TEXT_BYTES + 2 * NAME_BYTES + 2 * ARGUMENTS_BYTES];
} current;

/* An error that is being worded. It is apart from `current`, whose text it may quote. */
struct draft {
	lt_error_name names[MAX_NAMES];
	size_t name_count;
	char function[NAME_BYTES], arguments[ARGUMENTS_BYTES], text[TEXT_BYTES];
};

_Thread_local const char *error_arg_names;

/*
 * A sequence lock keeps the handler and its context together. A failing thread only reads them, so
 * it never waits for another failing thread.
 */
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
	function(current.error.status, current.message, context);
	current.in_handler = false;
}

#define APPEND(buffer, ...) \
	snprintf((buffer) + strlen(buffer), sizeof(buffer) - strlen(buffer), __VA_ARGS__)

/* Goes through a list of words with spaces between them. */
#define FOR_EACH_WORD(word, length, list)                                         \
	for (const char *word = (list); ((length) = (int)strcspn(word, " ")) > 0; \
	     word += (length) + (word[length] == ' '))

static bool text_names(const lt_error *error, const char *word, size_t length)
{
	for (const lt_error_name *name = error->names; name < error->names + error->name_count;
	     name++)
		if (name->length == length && !memcmp(error->text + name->offset, word, length))
			return true;
	return false;
}

/* The message ends in "; check `a` and `b`" for the arguments that its text does not name. */
static void compose_message(const lt_error *error)
{
	int length, count = 0, done = 0;

	snprintf(current.message, sizeof(current.message), "%s%s%s%s%s", error->reported_by,
		 *error->reported_by ? ": queued work failed: " : "", error->function,
		 *error->function ? ": " : "", error->text);
	FOR_EACH_WORD(word, length, error->arguments)
		count += !text_names(error, word, length);
	FOR_EACH_WORD(word, length, error->arguments) {
		const char *separator = done + 1 < count ? ", " : " and ";

		if (!text_names(error, word, length))
			APPEND(current.message, "%s`%.*s`", done++ ? separator : "; check ", length,
			       word);
	}
}

/* No part of `error` may lie in `current`. */
static void store(const lt_error *error)
{
	current.error.status = error->status;
	current.error.error_number = error->error_number;
	current.error.name_count = error->name_count;
	for (size_t i = 0; i < error->name_count; i++)
		current.names[i] = error->names[i];
	snprintf(current.function, sizeof(current.function), "%s", error->function);
	snprintf(current.reported_by, sizeof(current.reported_by), "%s", error->reported_by);
	snprintf(current.arguments, sizeof(current.arguments), "%s", error->arguments);
	snprintf(current.text, sizeof(current.text), "%s", error->text);
	compose_message(error);
}

void record_kept_error(const lt_error *error)
{
	store(error);
	WITH_ARG_NAMES(NULL, (call_handler(), 0)); /* the handler may call the library */
}

static lt_error parts_of(const struct draft *draft, lt_status status, int error_number)
{
	return (lt_error){ status,	error_number, draft->function,	 draft->arguments,
			   draft->text, draft->names, draft->name_count, "" };
}

/*
 * Sets the function, and begins the text with the path in `op`, if there is one. Returns false if
 * the caller of the library called not `op` but `outer`, which is composed of other functions.
 */
static bool start_draft(struct draft *draft, const char *outer, const char *op)
{
	const char *path = strstr(op, " \""), *function = outer ?: op;
	size_t length = (path ?: op + strlen(op)) - op;
	const char *outer_path = strstr(function, " \"");

	snprintf(draft->function, sizeof(draft->function), "%.*s",
		 outer_path ? (int)(outer_path - function) : NAME_BYTES - 1, function);
	if (path || outer_path)
		APPEND(draft->text, "%s: ", (path ?: outer_path) + 1);
	return !outer || !length ||
	       (strlen(draft->function) == length && !memcmp(op, function, length));
}

/*
 * Lists what `format` has between backquotes. Formatting it up to each backquote gives that one's
 * place in the text, so a backquote in an argument is never taken for one of these.
 */
static void find_names(struct draft *draft, size_t start, const char *format, va_list arguments)
{
	char head[512];
	size_t opening = 0;

	/* With numbered arguments, such as %2$s, a format's head may not give all their types. */
	if (strchr(format, '$'))
		return;
	snprintf(head, sizeof(head), "%s", format);
	for (char *quote = strchr(head, '`'); quote && draft->name_count < MAX_NAMES;
	     quote = strchr(quote + 1, '`')) {
		va_list copy;
		size_t place;

		*quote = '\0';
		va_copy(copy, arguments);
		place = start + vsnprintf(NULL, 0, head, copy);
		va_end(copy);
		*quote = '`';
		if (opening && place < strlen(draft->text))
			draft->names[draft->name_count++] =
				(lt_error_name){ opening, place - opening };
		opening = opening ? 0 : place + 1;
	}
}

static void add_argument(struct draft *draft, const char *name, int name_length)
{
	int length;

	FOR_EACH_WORD(word, length, draft->arguments)
		if (length == name_length && !memcmp(word, name, length))
			return;
	APPEND(draft->arguments, "%s%.*s", *draft->arguments ? " " : "", name_length, name);
}

/* The arguments at fault are those that the text names, and those of WITH_ARG_NAMES(). */
static void list_arguments(struct draft *draft)
{
	int length;

	for (size_t i = 0; i < draft->name_count; i++) {
		const char *name = draft->text + draft->names[i].offset;

		length = (int)strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
		if (length && name[length] == '`')
			add_argument(draft, name, length);
	}
	FOR_EACH_WORD(word, length, error_arg_names ?: "")
		add_argument(draft, word, length);
}

/* A call that the error handler makes is the program's own, and no part of the op that failed. */
static const char *outer_op(void)
{
	return current.in_handler ? NULL : outermost_op();
}

/* `error` gives the status, the errno and the op; its `text`, unless NULL, follows the format. */
static void record(lt_error error, const char *outer, const char *format, va_list arguments)
{
	struct draft draft = { 0 };
	bool is_own = start_draft(&draft, outer, error.function ?: "");
	size_t start = strlen(draft.text);
	va_list copy;

	va_copy(copy, arguments);
	vsnprintf(draft.text + start, sizeof(draft.text) - start, format, copy);
	va_end(copy);
	find_names(&draft, start, format, arguments);
	if (error.text)
		APPEND(draft.text, "%s%s", draft.text[start] ? ": " : "", error.text);
	if (is_own)
		list_arguments(&draft);
	error = parts_of(&draft, error.status, error.error_number);
	record_kept_error(&error);
}

void record_error(lt_status status, int error_number, const char *op, const char *format, ...)
{
	lt_error error = { status, error_number, op };
	va_list arguments;
	char reason[128];

	if (error_number)
		error.text = strerror_r(error_number, reason, sizeof(reason));
	if (error_number == ENOMEM && status == LT_ERR_SYSTEM)
		error.status = LT_ERR_MEMORY;
	va_start(arguments, format);
	record(error, outer_op(), format, arguments);
	va_end(arguments);
}

void *failed_in(const char *op)
{
	if (lt_error_status() && !*current.function)
		rename_error(op);
	return NULL;
}

lt_status rename_error(const char *op)
{
	struct draft draft = { 0 };
	lt_error error = current.error;
	size_t start;

	start_draft(&draft, outer_op(), op);
	if (*current.reported_by) {
		memcpy(current.reported_by, draft.function, sizeof(draft.function));
		compose_message(lt_last_error());
		return failed();
	}
	if (!strncmp(current.text, draft.text, strlen(draft.text)))
		*draft.text = '\0'; /* the text begins with the path already */
	start = strlen(draft.text);
	APPEND(draft.text, "%s", current.text);
	for (const lt_error_name *name = current.names; name < current.names + error.name_count;
	     name++)
		if (start + name->offset + name->length < strlen(draft.text))
			draft.names[draft.name_count++] =
				(lt_error_name){ start + name->offset, name->length };
	if (!*current.function || !strcmp(current.function, draft.function))
		memcpy(draft.arguments, current.arguments, sizeof(draft.arguments));
	error = parts_of(&draft, failed(), error.error_number);
	store(&error);
	return error.status;
}

static lt_status set_error(const char *op, lt_status status, const char *function,
			   const char *format, va_list arguments)
{
	lt_error error = { status, status == LT_ERR_SYSTEM ? errno : 0, function };

	if (INVALID_ARG(op, function) || INVALID_ARG(op, format))
		return failed();
	if (!status)
		return fail(LT_ERR_ARGUMENT, op, "`status` cannot be LT_OK");
	record(error, NULL, format, arguments);
	return status;
}

lt_status lt_error_set(lt_status status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	status = set_error("error_set", status, "", format, arguments);
	va_end(arguments);
	return status;
}

lt_status lt_error_set_in(lt_status status, const char *function, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	status = set_error("error_set_in", status, function, format, arguments);
	va_end(arguments);
	return status;
}

void record_missing(const char *op, const char *argument, const void *value)
{
	if (value)
		record_error(LT_ERR_ARGUMENT, 0, op, "`%s` cannot be LT_NONE", argument);
	else if (!current.error.status)
		record_error(LT_ERR_ARGUMENT, 0, op, "`%s` is NULL", argument);
}

const lt_error *lt_last_error(void)
{
	current.error.function = current.function;
	current.error.arguments = current.arguments;
	current.error.text = current.text;
	current.error.names = current.names;
	current.error.reported_by = current.reported_by;
	current.error.message = current.message;
	return &current.error;
}

lt_status lt_error_status(void)
{
	return current.error.status;
}

const char *lt_error_message(void)
{
	return current.message;
}

int lt_error_errno(void)
{
	return current.error.error_number;
}

void lt_error_clear(void)
{
	current.error.status = LT_OK;
	current.error.error_number = 0;
	current.error.name_count = 0;
	*current.function = *current.reported_by = *current.arguments = '\0';
	*current.text = *current.message = '\0';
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
