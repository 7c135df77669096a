/* SPDX-License-Identifier: MIT */
/* The attention micro-kernels of one instruction set. */
#include "cpu/ukernels/attention/attention.h"

#include "cpu/map/tile.h"
#include "cpu/ukernels/halves.h"
#include "cpu/ukernels/lanes.h"
#include "cpu/ukernels/map/functions_f32.h"
#include "cpu/ukernels/quads.h"

#define WIDTH LANES(vf32)

#define FOR_EACH(i, count) UNROLLED for (int i = 0; (i) < (count); (i)++)

#include "cpu/ukernels/attention/attention_pack.h"
#include "cpu/ukernels/attention/attention_product.h"
#include "cpu/ukernels/attention/attention_scores.h"
#include "cpu/ukernels/attention/attention_softmax.h"

const struct attention_kernels KERNELS(attention) = {
	.pack = pack,
	.pack_transposed = pack_transposed,
	.unmasked_keys = unmasked_keys,
	.is_finite = is_finite,
	.zero_non_finite = zero_non_finite,
	.multiply = multiply,
	.multiply_transposed = multiply_transposed,
	.exponentiate = exponentiate,
	.merge_states = merge_states,
	.merge = merge,
	.scale_row = scale_row,
	.dot = dot,
	.differentiate = differentiate,
};
