/* SPDX-License-Identifier: MIT */
/* Choosing the micro-kernels of a product by an encoded weight. */
#include "cpu/linear/layer.h"

/* A kernel suits if the processor has it, it takes these rows, and its sums cannot overflow. */
static bool suits(const struct integer_kernel *kernel, const struct layer *layer)
{
	bool is_unsigned = layer->command->in[0]->dtype == LT_U8;

	return !(kernel->features & ~cpu_features) &&
	       (kernel->dot == DOT_WIDE || (kernel->dot == DOT_DIRECT_U8) == is_unsigned) &&
	       kernel->code_bits >= code_bits(layer->encoding) &&
	       kernel->longest_group >= layer->group;
}

static void choose_integer_kernel(struct layer *layer)
{
	layer->integer_kernel = integer_strip_kernels()->kernels;
	while (!suits(layer->integer_kernel, layer))
		layer->integer_kernel++;
}

static void choose_exact(struct layer *layer)
{
	/* The instruction takes these operands as they are, so neither needs preparing. */
	if (layer->command->in[0]->dtype == LT_U8 && layer->encoding->is_signed &&
	    cpu_features & FEATURE_AVX512_VNNI) {
		layer->method = WORDS_IN_REGISTERS;
		layer->form = WORDS_I8_QUADS;
		layer->unpack = NULL;
		return;
	}
	layer->method = EXACT_INTEGERS;
	layer->total = TOTAL_EXACT;
	layer->group = SLICE_DEPTH;
	layer->zero = layer->encoding->zero;
	choose_integer_kernel(layer);
	/* Unpacking i8 flips the top bit of each byte, which turns either form into the other. */
	layer->unpack = layer->integer_kernel->takes_signed_codes == layer->encoding->is_signed ?
				NULL :
				unpack_kernels()->unpack[ENCODING_i8];
}

static void choose_few_rows(struct layer *layer, enum dot dot, int64_t rows)
{
	if (layer->unpack && layer->group == group_length(layer->encoding))
		layer->few_rows =
			few_rows_kernels()->choose(layer->command->linear.encoding, dot, rows);
	if (layer->few_rows)
		layer->unpack = NULL;
}

static void choose_rounded(struct layer *layer, int64_t rows)
{
	layer->method = ROUNDED_ROWS;
	layer->total = rounded_total(layer->encoding);
	layer->zero = middle_code(layer->encoding);
	choose_integer_kernel(layer);
	choose_few_rows(layer, layer->integer_kernel->dot, rows);
}

static enum word_form form_for_floats(const struct layer *layer)
{
	const struct encoding *encoding = layer->encoding;

	if (code_bits(encoding))
		return form_of_codes(encoding);
	if (encoding->dtype != LT_BF16)
		return encoding->dtype == LT_F16 ? WORDS_F16 : WORDS_F32;
	return layer->command->in[0]->dtype == LT_BF16 && cpu_features & FEATURE_AVX512_BF16 ?
		       WORDS_BF16_PAIRS :
		       WORDS_BF16;
}

/* The less work a word is to decode, the more rows it takes to repay storing it in a panel. */
static bool panels_pay(enum word_form form, int64_t rows)
{
	static const int factors[WORD_FORMS] = { [WORDS_F32] = 8,
						 [WORDS_BF16] = 4,
						 [WORDS_F16] = 2,
						 [WORDS_OFFSET] = 1,
						 [WORDS_ZERO_POINT] = 1 };

	return factors[form] && rows / factors[form] >= float_strip_kernels()->min_panel_rows;
}

void choose_method(struct layer *layer, int64_t rows)
{
	const struct command *command = layer->command;
	const struct encoding *encoding = layer->encoding;

	layer->group = command->linear.block % SLICE_UNIT ? MIN_GROUP : group_length(encoding);
	layer->form = WORDS_OFFSET;
	layer->unpack =
		code_bits(encoding) ? unpack_kernels()->unpack[command->linear.encoding] : NULL;
	if (command->out[0]->dtype == LT_I32) {
		choose_exact(layer);
	} else if (command->linear.rounds_rows) {
		choose_rounded(layer, rows);
	} else {
		layer->form = form_for_floats(layer);
		layer->method =
			panels_pay(layer->form, rows) ? FLOATS_IN_PANELS : WORDS_IN_REGISTERS;
		choose_few_rows(layer, DOT_NONE, rows);
	}
}
