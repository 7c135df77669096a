/* SPDX-License-Identifier: MIT */
/* Describing a launch: its template, settings and arguments. */
#include "gpu/kernel.h"

#include <string.h>

int64_t scalar_bits(lt_dtype dtype, union scalar value)
{
	union {
		float real;
		uint32_t bits;
	} single;

	if (compute_dtype(dtype) != LT_F32)
		return value.i;
	single.real = (float)value.f;
	return single.bits;
}

void kernel_start(struct kernel *kernel, const char *template, int operands)
{
	kernel->variant.template = template;
	kernel->variant.setting_count = kernel->word_count = 0;
	kernel->program = NULL;
	kernel->max_index = kernel->iterations = 0;
	kernel_set(kernel, "OPERANDS", operands);
}

void kernel_set_program(struct kernel *kernel, const struct program *program, int inputs,
			int outputs)
{
	kernel->program = program;
	kernel->outputs = outputs;
	kernel_set(kernel, "POSITION", inputs);
	for (const struct instruction *step = program->code; step < program->code + program->length;
	     step++)
		if (step->op == OP_CONSTANT)
			PUSH(kernel, scalar_bits(step->dtype, step->constant));
	if (!kernel->word_count)
		PUSH(kernel, 0); /* the array of constants cannot be empty */
	kernel_set(kernel, "CONSTANTS", kernel->word_count);
}

void kernel_push(struct kernel *kernel, const int64_t *words, int count)
{
	ASSUME(kernel->word_count + count <= MAX_WORDS);
	memcpy(kernel->words + kernel->word_count, words, count * sizeof(*words));
	kernel->word_count += count;
}

/*
 * Pushes a divisor with the multiplier and shift for Granlund and Montgomery's division by
 * multiplication, which holds for dividends below 2^31.
 */
void kernel_push_divisor(struct kernel *kernel, int64_t divisor)
{
	uint64_t narrow = min64(divisor, INT32_MAX);
	int shift = bits_for((int64_t)narrow);

	PUSH(kernel, divisor, (int64_t)((((1ull << shift) - narrow) << 32) / narrow + 1), shift);
}
