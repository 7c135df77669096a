/* SPDX-License-Identifier: MIT */
/*
 * The description of a launch: a template, the settings that it is compiled with, and its
 * arguments.
 */
#ifndef LT_BACKENDS_GPU_KERNEL_H
#define LT_BACKENDS_GPU_KERNEL_H

#include "gpu/job.h"
#include "gpu/templates.h"

#define THREAD_BITS 8
#define THREADS (1 << THREAD_BITS) /* the threads in every block */
#define MAX_SETTINGS 16
#define MAX_WORDS 512 /* 4 KiB, which every driver accepts as a kernel's arguments */

/* A setting becomes a #define in the kernel's source. */
struct setting {
	const char *name;
	int32_t value, is_dtype;
};

/* A variant is all that a kernel's source depends on, apart from its program. */
struct variant {
	const char *template;
	int64_t setting_count;
	struct setting settings[MAX_SETTINGS];
};

struct kernel {
	struct variant variant;
	const struct program *program; /* optional */
	int outputs;		       /* the number of the program's results */
	double max_index;	       /* a bound on the magnitude of every index and offset */
	/*
	 * The iterations of one thread's loops. It is set only if the operands could make it large.
	 */
	double iterations;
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

/* Defines `name` as a dtype. common.kernel describes the macros that come with it. */
static inline void kernel_set_dtype(struct kernel *kernel, const char *name, lt_dtype dtype)
{
	kernel->variant.settings[kernel->variant.setting_count++] =
		(struct setting){ name, dtype, true };
}

/* Appends the next fields of the template's `arguments`, which are all i64. */
#define PUSH(kernel, ...)                                     \
	kernel_push(kernel, (const int64_t[]){ __VA_ARGS__ }, \
		    ARRAY_SIZE(((int64_t[]){ __VA_ARGS__ })))
void kernel_push(struct kernel *kernel, const int64_t *words, int count);
void kernel_push_divisor(struct kernel *kernel, int64_t divisor);

/*
 * Returns the bits of `value` in the compute dtype of `dtype`. It reads the member of that dtype's
 * kind.
 */
int64_t scalar_bits(lt_dtype dtype, union scalar value);

/* Launches the kernel. On first use it is loaded from the disk cache, or else compiled. */
lt_status kernel_launch(struct job *job, struct kernel *kernel, int64_t blocks);

/*
 * Returns how many iterations a thread may spend on its operands, leaving some for its other loops.
 */
static inline int64_t iterations_allowed(const struct gpu *gpu)
{
	return gpu->max_loop_iterations ? gpu->max_loop_iterations / 8 * 7 : (int64_t)1 << 56;
}

/* Returns the least b for which 2^b is at least `count`. */
static inline int bits_for(int64_t count)
{
	return count > 1 ? 64 - __builtin_clzll(count - 1) : 0;
}

/* Returns the dtype in which a kernel sums. For integers it is unsigned, so that sums wrap. */
static inline lt_dtype sum_dtype(lt_dtype dtype)
{
	if (is_float(dtype))
		return compute_dtype(dtype);
	return dtypes[dtype].size == 8 ? LT_U64 : LT_U32;
}

/*
 * Returns the unsigned dtype of the same size. It serves kernels that only move elements, or whose
 * arithmetic is the same for either sign.
 */
static inline lt_dtype bits_dtype(lt_dtype dtype)
{
	return (lt_dtype[]){
		[1] = LT_U8, [2] = LT_U16, [4] = LT_U32, [8] = LT_U64
	}[dtypes[dtype].size];
}

#endif
