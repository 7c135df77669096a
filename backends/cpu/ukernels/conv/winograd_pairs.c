/* SPDX-License-Identifier: MIT */
/* The kernels of one instruction set for Winograd's F(2, 3). */
#include "cpu/ukernels/conv/winograd_pairs.h"

#include "cpu/ukernels/conv/lanes.h"

enum { WIDTH = LANES(vf32), MAX_VECTORS = 4 };

VECTOR_INLINE bool reads_image(const struct pair_block *block, const struct pair *pair,
			       const struct pair_term *term, int which)
{
	return (uint64_t)(pair->position[0] + term->plane) < (uint64_t)block->extents[0] &&
	       (uint64_t)(pair->position[1] + term->row) < (uint64_t)block->extents[1] &&
	       (uint64_t)(pair->position[2] + term->columns[which]) < (uint64_t)block->extents[2];
}

/*
 * Writes a few vectors of one term. Taking several at once shortens a loop that is often very
 * short.
 */
VECTOR_INLINE void combine(float *to, const float *const *pixels, int64_t channel, vf32 sign,
			   int vectors)
{
	vf32 sums[MAX_VECTORS];

	UNROLLED
	for (int i = 0; i < vectors; i++)
		sums[i] = vfma(sign, vload(vf32, pixels[1] + channel + i * WIDTH),
			       vload(vf32, pixels[0] + channel + i * WIDTH));
	UNROLLED
	for (int i = 0; i < vectors; i++)
		vstore(to + channel + i * WIDTH, sums[i]);
}

VECTOR_INLINE void transform_pair(float *to, const struct pair_block *block,
				  const struct pair *pair, const struct pair_term *term,
				  int64_t count, int64_t channel, int64_t channels, bool is_inside)
{
	const float *data = block->data;
	int64_t offset = pair->offset + channel;

	for (; count--; term++, to += channels) {
		vf32 sign = vsplat(vf32, term->sign);
		const float *pixels[2];
		int64_t c = 0;

		for (int i = 0; i < 2; i++)
			pixels[i] = is_inside || reads_image(block, pair, term, i) ?
					    data + (offset + term->offsets[i]) :
					    block->zeros;
		for (; c + MAX_VECTORS * WIDTH <= channels; c += MAX_VECTORS * WIDTH)
			combine(to, pixels, c, sign, MAX_VECTORS);
		for (; c + WIDTH <= channels; c += WIDTH)
			combine(to, pixels, c, sign, 1);
		if (c < channels)
			vstore(to + c, vfma(sign, vload_part(vf32, pixels[1] + c, channels % WIDTH),
					    vload_part(vf32, pixels[0] + c, channels % WIDTH)));
	}
}

static void transform_input(float *to, int64_t pitch, const struct pair_block *block,
			    const struct pair_term *terms, int64_t count, int64_t channel,
			    int64_t channels)
{
	for (const struct pair *pair = block->pairs; pair < block->pairs + block->count;
	     pair++, to += pitch) {
		if (pair->is_inside)
			transform_pair(to, block, pair, terms, count, channel, channels, true);
		else
			transform_pair(to, block, pair, terms, count, channel, channels, false);
	}
}

static void blend_taps(float *to, const float *taps, int64_t stride, const struct pair_term *term,
		       int64_t length)
{
	for (int64_t i = 0; i < length; i += WIDTH) {
		vf32 sum = { 0 };

		for (int t = 0; t < term->taps; t++)
			sum += vload(vf32, taps + t * stride + i) * term->weights[t];
		vstore(to + i, sum);
	}
}

static void transform_output(const struct pair_block *block, const float *sums, int64_t pitch,
			     int64_t channel, int64_t channels, const float *bias,
			     _Atomic bool *non_finite)
{
	for (int64_t i = 0; i < block->count; i++, sums += pitch) {
		const struct pair pair = block->pairs[i];
		vf32 total = { 0 };

		for (int64_t c = 0; c < channels; c += WIDTH) {
			int64_t lanes = channels - c;
			vf32 addend = bias ? load_lanes(bias + channel + c, lanes) : (vf32){ 0 };
			vf32 p[PAIR_POINTS], first, second;

			for (int point = 0; point < PAIR_POINTS; point++)
				p[point] =
					load_lanes(sums + point * block->count * pitch + c, lanes);
			first = p[0] + (p[1] + p[2]);
			second = p[3] + (p[1] - p[2]);
			total += first;
			store_lanes(pair.outputs[0] + channel + c, first + addend, lanes);
			if (!pair.outputs[1])
				continue;
			total += second;
			store_lanes(pair.outputs[1] + channel + c, second + addend, lanes);
		}
		if (unlikely(!all_finite(total)))
			non_finite[pair.image] = true;
	}
}

const struct winograd_pairs_kernels KERNELS(winograd_pairs) = {
	.transform_input = transform_input,
	.blend_taps = blend_taps,
	.transform_output = transform_output,
};
