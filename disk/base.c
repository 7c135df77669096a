/* SPDX-License-Identifier: MIT */
/* Checking arguments, wording errors, and noticing forks and interrupts. */
#include "disk/base.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define MAX_STRUCT_BYTES 4096
#define MAX_WORDS (PATH_MAX + 100)

void *disk_allocate(const char *op, size_t count, size_t size)
{
	void *memory = calloc(count ?: 1, size);

	if (!memory)
		lt_error_set_in(LT_ERR_MEMORY, op, "out of memory");
	return memory;
}

lt_status disk_check_range(const char *op, const char *name, int64_t value, int64_t low,
			   int64_t high)
{
	if (value >= low && value <= high)
		return LT_OK;
	return fail(LT_ERR_ARGUMENT, op, "`%s` is %" PRId64 ", but must be at %s %" PRId64, name,
		    value, value < low ? "least" : "most", value < low ? low : high);
}

static lt_status read_size(const char *op, const char *name, const void *given, size_t *size)
{
	memcpy(size, given, sizeof(*size));
	if (*size >= sizeof(*size) && *size <= MAX_STRUCT_BYTES && !(*size % sizeof(*size)))
		return LT_OK;
	return fail(LT_ERR_ARGUMENT, op, "`%s->size` is %zu (set it to the struct's size)", name,
		    *size);
}

lt_status disk_read_options(const char *op, void *options, size_t size, const void *given)
{
	size_t given_size;

	if (!given)
		return LT_OK;
	TRY(read_size(op, "options", given, &given_size));
	for (size_t i = size; i < given_size; i++)
		if (((const char *)given)[i])
			return fail(LT_ERR_UNAVAILABLE, op,
				    "the `options` set a field that libtensor %s lacks",
				    lt_version());
	memcpy(options, given, MIN(size, given_size));
	return LT_OK;
}

lt_status disk_write_answer(const char *op, const char *name, void *answer, const void *known,
			    size_t size)
{
	size_t room;

	TRY(check_pointer(op, name, answer));
	TRY(read_size(op, name, answer, &room));
	size = MIN(size, room);
	memcpy(answer, known, size);
	memcpy(answer, &size, sizeof(size));
	return LT_OK;
}

lt_status disk_explain(const char *op, const char *format, ...)
{
	char words[MAX_WORDS];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(words, sizeof(words), format, arguments);
	va_end(arguments);
	errno = lt_error_errno();
	return lt_error_set_in(failed(), op, "%s: %s", words, lt_last_error()->text);
}

lt_status disk_rename_error(const char *op)
{
	errno = lt_error_errno();
	return lt_error_set_in(failed(), op, "%s", lt_last_error()->text);
}

lt_status disk_fail_errno(int error, const char *op, const char *format, ...)
{
	char words[MAX_WORDS];
	va_list arguments;
	const char *cause;

	va_start(arguments, format);
	vsnprintf(words, sizeof(words), format, arguments);
	va_end(arguments);
	cause = strerror(error);
	errno = error;
	return lt_error_set_in(error == ENOMEM ? LT_ERR_MEMORY : LT_ERR_SYSTEM, op, "%s: %s", words,
			       cause);
}

lt_status disk_check_interrupt(const char *op)
{
	lt_interrupt_check *check = lt_set_interrupt_check(NULL);

	lt_set_interrupt_check(check);
	return check && check() ? fail(LT_ERR_INTERRUPTED, op, "the wait was interrupted") : LT_OK;
}

static unsigned fork_depth;

static void count_fork(void)
{
	fork_depth++;
}

__attribute__((constructor)) static void count_forks(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}

unsigned disk_fork_depth(void)
{
	return fork_depth;
}

int64_t disk_clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
