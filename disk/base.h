/* SPDX-License-Identifier: MIT */
/* What the files in this folder share. They see the library's public headers only. */
#ifndef LT_DISK_BASE_H
#define LT_DISK_BASE_H

#include <inttypes.h>
#include <libtensor/tensor.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define KiB (INT64_C(1) << 10)
#define MiB (INT64_C(1) << 20)

/* O_DIRECT and NVMe need offsets, lengths and addresses that are multiples of this. */
#define ALIGNMENT (4 * KiB)

/* No size or offset may be larger, so that a sum of a few cannot overflow. */
#define MAX_BYTES (INT64_C(1) << 60)

#define TRY(call)                           \
	do {                                \
		lt_status status_ = (call); \
		if (status_)                \
			return status_;     \
	} while (0)

/* Records an error, and evaluates to its status: `return fail(...)`. */
#define fail(status, ...) (lt_error_set_in(status, __VA_ARGS__), (status))

static inline lt_status failed(void)
{
	return lt_error_status() ?: LT_ERR_STATE;
}

static inline int64_t align_down(int64_t bytes)
{
	return bytes - bytes % ALIGNMENT;
}

static inline int64_t align_up(int64_t bytes)
{
	return align_down(bytes + ALIGNMENT - 1);
}

static inline bool is_host(const char *device)
{
	return !strncmp(device, "cpu", strlen("cpu"));
}

/* Returns zeroed memory for `count` items, or records an error and returns NULL. */
void *disk_allocate(const char *op, size_t count, size_t size);

/* Fails for NULL. It keeps an earlier error, which is then the reason for the NULL. */
static inline lt_status check_pointer(const char *op, const char *name, const void *pointer)
{
	if (pointer)
		return LT_OK;
	return lt_error_status() ?: fail(LT_ERR_ARGUMENT, op, "`%s` is NULL", name);
}

#define CHECK_POINTER(op, pointer) TRY(check_pointer(op, #pointer, pointer))

lt_status disk_check_range(const char *op, const char *name, int64_t value, int64_t low,
			   int64_t high);

/* These copy structs that begin with their size, and may be those of another release. */
lt_status disk_read_options(const char *op, void *options, size_t size, const void *given);
lt_status disk_write_answer(const char *op, const char *name, void *answer, const void *known,
			    size_t size);

/* Makes the latest error one of `op`, and puts the formatted words in front of its text. */
__attribute__((format(printf, 2, 3))) lt_status disk_explain(const char *op, const char *format,
							     ...);
lt_status disk_rename_error(const char *op);

/* Records the failure of a system call, with the text of `error` after the formatted words. */
__attribute__((format(printf, 3, 4))) lt_status disk_fail_errno(int error, const char *op,
								const char *format, ...);

/* Fails if the check of lt_set_interrupt_check() asks the thread to stop waiting. */
lt_status disk_check_interrupt(const char *op);

/* Returns a number that is different in a forked child. It makes no system call. */
unsigned disk_fork_depth(void);

/* This clock is read without a system call, whatever the kernel's clock source. */
int64_t disk_clock_ms(void);

#endif
