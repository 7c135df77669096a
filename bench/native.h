/* SPDX-License-Identifier: MIT */
/* What native.py calls. */
#ifndef BENCH_NATIVE_H
#define BENCH_NATIVE_H

#include <stddef.h>
#include <stdint.h>

struct captured *capture_model(const char *name, const char *path, int64_t batch, int64_t tokens,
			       void *input, float *output);
void run_model(struct captured *captured);
void add_repeatedly(float *a_data, float *b_data, float *sums, int count, int times);
double seconds_to_capture_chain(void);

/* Runs multiply-adds on each thread, and returns how many floating-point operations it did. */
double multiply_and_add(int threads);

/*
 * Computes sums = a + b, or only reads `a` if the other two are NULL. All must be aligned to a
 * cache line.
 */
void stream(int threads, const float *a, const float *b, float *sums, size_t count);

#endif
