/* SPDX-License-Identifier: MIT */
/* Packing filters into the strips that core/encoding.h describes. */
#include "cpu/conv/filter_strips.h"

#include <string.h>

#include "core/error.h"
#include "cpu/gemm/gemm_axes.h"
#include "cpu/runtime/team.h"

/* This many elements of each filter are packed at once, so that their words stay in L1. */
enum { PART_DEPTH = 256, WORD = 4 };

struct packing {
	const struct filter_strips *strips;
	const struct view *filters;
	struct axes depth;
	bool is_from_strips;
	int64_t copied_bytes; /* of each strip; 0 if the given strips serve as they are */
	char *data;
};

static int64_t strip_count(const struct packing *packing)
{
	return packing->filters->shape.dims[FILTER_GROUPS] * packing->strips->group_strips;
}

static inline void pick_elements(char *to, const char *filter, const int64_t *offsets,
				 int64_t count, size_t size)
{
	for (int64_t i = 0; i < count; i++)
		memcpy(to + i * size, filter + offsets[i], size);
}

/* Packs `count` elements of one filter, unless `words` is NULL. Returns their sum, if bytes. */
static uint32_t pack_part(const struct packing *packing, char *words, const char *filter,
			  const int64_t *offsets, int64_t count)
{
	const uint32_t flip = packing->strips->dtype == packing->filters->dtype ? 0 : 0x80808080;
	const int64_t start = 0;
	lt_dtype dtype = packing->filters->dtype;
	int64_t size = dtypes[dtype].size;
	uint32_t row[PART_DEPTH * sizeof(uint16_t) / WORD + 1];
	int32_t total = 0;

	if (packing->is_from_strips)
		for (int64_t i = 0; i * WORD < count; i++)
			memcpy(&row[i], filter + offsets[0] + i * WORD * PACKED_ROWS, WORD);
	else if (axes_are_dense(&packing->depth, size))
		memcpy(row, filter + offsets[0], count * size);
	else if (size == 1)
		pick_elements((char *)row, filter, offsets, count, 1);
	else
		pick_elements((char *)row, filter, offsets, count, sizeof(uint16_t));
	/* The last word's spare bytes end up as zeros. */
	memset((char *)row + count * size, (uint8_t)flip, WORD);
	for (int64_t i = 0; i * WORD < count * size; i++) {
		row[i] ^= flip;
		if (words)
			memcpy(words + i * WORD * PACKED_ROWS, &row[i], WORD);
	}
	if (size == 1)
		conv_byte_kernels()->totals(
			&total, &(struct window_runs){ (char *)row, &start, &start, 1, 1, count },
			packing->strips->dtype);
	return total;
}

static const char *filter_at(const struct packing *packing, int64_t strip, int64_t row)
{
	const struct filter_strips *strips = packing->strips;
	const struct view *filters = packing->filters;
	int64_t group = strip / strips->group_strips,
		output = strip % strips->group_strips * PACKED_ROWS + row;

	if (packing->is_from_strips)
		return view_data(filters) + strip * strips->strip_bytes + row * WORD;
	return view_data(filters) + (group * filters->strides[FILTER_GROUPS] +
				     output * filters->strides[FILTER_OUTPUTS]) *
					    dtypes[filters->dtype].size;
}

static void pack_strip(void *context, int64_t strip, int worker)
{
	const struct packing *packing = context;
	const struct filter_strips *strips = packing->strips;
	const struct view *filters = packing->filters;
	int64_t size = dtypes[filters->dtype].size, offsets[PART_DEPTH] = { 0 };
	int64_t first = strip % strips->group_strips * PACKED_ROWS;
	int64_t rows = min64(PACKED_ROWS, filters->shape.dims[FILTER_OUTPUTS] - first);
	int64_t bytes = packing->copied_bytes;
	char *words = memset(packing->data + strip * bytes, 0, bytes);
	uint32_t totals[PACKED_ROWS] = { 0 };

	for (int64_t p = 0; p < packing->depth.count; p += PART_DEPTH) {
		int64_t count = min64(PART_DEPTH, packing->depth.count - p);

		if (packing->is_from_strips)
			offsets[0] = p * PACKED_ROWS;
		else
			axes_offsets(&packing->depth, p, count, offsets);
		for (int64_t row = 0; row < rows; row++)
			totals[row] += pack_part(
				packing, bytes ? words + p * size * PACKED_ROWS + row * WORD : NULL,
				filter_at(packing, strip, row), offsets, count);
	}
	memcpy(packing->data + strip_count(packing) * bytes + strip * sizeof(totals), totals,
	       sizeof(totals));
}

/* `context` is the packing. The types are those of a frozen_maker. */
static void pack_strips(const struct device *device, void *data, const void *context)
{
	struct packing packing = *(const struct packing *)context;

	packing.data = data;
	team_run(device->node, strip_count(&packing), pack_strip, &packing);
}

lt_status make_filter_strips(struct filter_strips *strips, const struct device *device,
			     const struct correlation *correlation, lt_dtype dtype)
{
	const struct view *filters = &correlation->filters;
	struct packing packing = { strips, filters, .is_from_strips = correlation->panel_width };
	struct view rows = *filters;
	int64_t bytes;

	PERMUTE(&rows, 0, 5, 2, 3, 4, 1);
	axes_of(&packing.depth, &rows, 2, rows.shape.ndim);
	strips->dtype = dtype;
	strips->depth = max64(packing.depth.count, 1);
	strips->group_strips = ceil_div(filters->shape.dims[FILTER_OUTPUTS], PACKED_ROWS);
	strips->strip_bytes =
		strip_bytes(&encodings[plain_encoding(filters->dtype)], strips->depth);
	if (!packing.is_from_strips || dtype != filters->dtype)
		packing.copied_bytes = strips->strip_bytes;
	bytes = saturating_multiply(strip_count(&packing),
				    packing.copied_bytes + PACKED_ROWS * (int64_t)sizeof(int32_t));
	TRY(pack_filters(&strips->packed, device,
			 &(struct filter_form){ filters, pack_strips, &packing, bytes, dtype }));
	strips->data = packing.copied_bytes ? strips->packed.data : view_data(filters);
	strips->totals = (const int32_t *)((const char *)strips->packed.data +
					   strip_count(&packing) * packing.copied_bytes);
	return LT_OK;
}

int64_t centring_bytes(const struct correlation *correlation)
{
	return round_up(2 * correlation->out.shape.dims[1] * (int64_t)sizeof(int32_t), CACHE_LINE);
}

struct centring make_centring(void *room, const struct correlation *correlation,
			      const struct filter_strips *strips)
{
	const struct typed_operands *typed = correlation->typed;
	const int64_t *dims = correlation->filters.shape.dims;
	const uint32_t *given = bias_data(correlation), image_zero = typed->image_zero;
	int32_t *bias = room, *zeros = bias + correlation->out.shape.dims[1], any = 0;
	int shift = strips->dtype == correlation->filters.dtype ? 0 :
		    strips->dtype == LT_U8			? 128 :
								  -128;

	for (int64_t group = 0, i = 0; group < dims[FILTER_GROUPS]; group++) {
		const int32_t *totals = strips->totals + group * strips->group_strips * PACKED_ROWS;

		for (int64_t output = 0; output < dims[FILTER_OUTPUTS]; output++, i++) {
			zeros[i] = shift + (typed->filter_zeros ? typed->filter_zeros[i] : 0);
			bias[i] = (int32_t)(given[i] -
					    image_zero * (totals[output] -
							  zeros[i] * (uint32_t)strips->depth));
			any |= zeros[i];
		}
	}
	return (struct centring){ bias, any ? zeros : NULL, typed->requantization };
}

void aim_at_channel(struct pixel_sums *sums, const struct centring *centring, int64_t channel)
{
	sums->filter_zeros = centring->filter_zeros ? centring->filter_zeros + channel : NULL;
	sums->requantization = centring->requantization;
	if (sums->requantization.scales)
		sums->requantization.scales += channel;
}
