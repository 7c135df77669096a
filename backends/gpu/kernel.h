/* SPDX-License-Identifier: MIT */
/* A launch in the making: a template, the settings that it is compiled with, and its arguments. */
#ifndef LT_BACKENDS_GPU_KERNEL_H
#define LT_BACKENDS_GPU_KERNEL_H

#include "gpu/job.h"
#include "gpu/templates.h"

#define THREAD_BITS 8
#define THREADS (1 << THREAD_BITS) /* in every block */
#define MAX_SETTINGS 16
#define MAX_WORDS 512 /* 4 KiB, which every driver takes as a kernel's arguments */

/* A macro's definition. */
struct setting {
	const char *name;
	int32_t value, is_dtype;
};

/* All that a kernel's source depends on, but for its program. */
struct variant {
	const char *template;
	int64_t setting_count;
	struct setting settings[MAX_SETTINGS];
};

struct kernel {
	struct variant variant;
	const struct program *program; /* or NULL */
	int outputs;		       /* of the program */
	double reach;		       /* no index or offset is further from 0 */
	double turns; /* that a thread's loops take, if the operands could make them many */
	int word_count;
	int64_t words[MAX_WORDS];
};

void kernel_start(struct kernel *kernel, const char *template, int operands);

/* Pushes the program's constants, which are arguments so that one kernel serves for all values. */
void kernel_set_program(struct kernel *kernel, const struct program *program, int inputs,
			int outputs);

static inline void kernel_set(struct kernel *kernel, const char *name, int value)
{
	kernel->variant.settings[kernel->variant.setting_count++] = (struct setting){ name, value };
}

/* common.kernel says what comes with it. */
static inline void kernel_set_dtype(struct kernel *kernel, const char *name, lt_dtype dtype)
{
	kernel->variant.settings[kernel->variant.setting_count++] =
		(struct setting){ name, dtype, true };
}

/* The next fields of the template's `arguments`, which are all i64. */
#define PUSH(kernel, ...)                                     \
	kernel_push(kernel, (const int64_t[]){ __VA_ARGS__ }, \
		    ARRAY_SIZE(((int64_t[]){ __VA_ARGS__ })))
void kernel_push(struct kernel *kernel, const int64_t *words, int count);
void kernel_push_divisor(struct kernel *kernel, int64_t divisor);

/* The bits of a value, in the member of its kind, as the compute dtype of `dtype`. */
int64_t scalar_bits(lt_dtype dtype, union scalar value);

/* Compiles the kernel on its first use, unless the disk has it. */
lt_status kernel_launch(struct job *job, struct kernel *kernel, int64_t blocks);

static inline lt_status kernel_launch_items(struct job *job, struct kernel *kernel, int64_t items)
{
	return kernel_launch(job, kernel, ceil_div(items, THREADS));
}

/* How many turns a kernel may spend on its operands, which leaves some for its other loops. */
static inline int64_t turns_allowed(const struct gpu *gpu)
{
	return gpu->most_turns ? gpu->most_turns / 8 * 7 : (int64_t)1 << 56;
}

/* The least b for which 2^b is at least `count`. */
static inline int bits_for(int64_t count)
{
	return count > 1 ? 64 - __builtin_clzll(count - 1) : 0;
}

/* The type in which a kernel sums: a compute dtype, and unsigned so that it wraps. */
static inline lt_dtype sum_dtype(lt_dtype dtype)
{
	if (is_float(dtype))
		return compute_dtype(dtype);
	return dtypes[dtype].size == 8 ? LT_U64 : LT_U32;
}

/* For kernels that only move elements, or whose arithmetic is the same for either sign. */
static inline lt_dtype bits_dtype(lt_dtype dtype)
{
	return (lt_dtype[]){
		[1] = LT_U8, [2] = LT_U16, [4] = LT_U32, [8] = LT_U64
	}[dtypes[dtype].size];
}

#endif
