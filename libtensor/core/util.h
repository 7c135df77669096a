/* SPDX-License-Identifier: MIT */
/* Small things that C lacks. */
#ifndef LT_CORE_UTIL_H
#define LT_CORE_UTIL_H

#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* Tells the compiler, and the analyser, of an invariant. UBSan checks it. */
#define ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())

#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)
#define CACHE_LINE 64

/*
 * Keeps a field that other threads write off its neighbours' cache lines. It takes two lines,
 * because processors fetch them in pairs.
 */
#define APART _Alignas(2 * CACHE_LINE)

static inline int64_t min64(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

/* These return INT64_MAX on overflow. The true result must not be negative. */
static inline int64_t saturating_add(int64_t a, int64_t b)
{
	return __builtin_add_overflow(a, b, &a) ? INT64_MAX : a;
}

static inline int64_t saturating_multiply(int64_t a, int64_t b)
{
	return __builtin_mul_overflow(a, b, &a) ? INT64_MAX : a;
}

/* Returns a / b rounded up, for a >= 0 and b > 0. */
static inline int64_t ceil_div(int64_t a, int64_t b)
{
	return a / b + (a % b != 0);
}

static inline int64_t round_up(int64_t a, int64_t multiple)
{
	return ceil_div(a, multiple) * multiple;
}

#endif
