/* SPDX-License-Identifier: MIT */
/* Listing the terms of Winograd's F(2, 3), and blending the filters for them. */
#include "cpu/conv/winograd_terms.h"

#include "core/error.h"
#include "cpu/runtime/team.h"

/* This many elements of each of a segment's taps are gathered into L1 at once. */
enum { GATHERED_ELEMENTS = 1536, MAX_GATHERED_CHANNELS = 128 };

/*
 * Each point's term for a segment of one, two and three taps. The first window reads the segment's
 * pixels from 0 on, and the second from 1 on. No output depends on a pixel outside its own window.
 */
static const struct formula {
	bool exists;
	int pixels[2];
	float sign, weights[MAX_SEGMENT_TAPS];
} formulas[MAX_SEGMENT_TAPS + 1][PAIR_POINTS] = {
	[1] = { [0] = { true, { 0, 0 }, 0, { 1 } }, [3] = { true, { 1, 1 }, 0, { 1 } } },
	[2] = { [0] = { true, { 0, 1 }, -1, { 1, 0 } },
		[1] = { true, { 1, 1 }, 0, { 1, 1 } },
		[3] = { true, { 2, 1 }, -1, { 0, 1 } } },
	[3] = { [0] = { true, { 0, 2 }, -1, { 1, 0, 0 } },
		[1] = { true, { 1, 2 }, 1, { 0.5f, 0.5f, 0.5f } },
		[2] = { true, { 2, 1 }, -1, { 0.5f, -0.5f, 0.5f } },
		[3] = { true, { 3, 1 }, -1, { 0, 0, 1 } } },
};

/* Returns the length of the segment that starts at this tap of a row, or 0 if none starts there. */
static int segment_at(const struct pair_terms *terms, int64_t tap)
{
	int64_t left = ceil_div(terms->job->sliding[2].taps - tap, terms->tap_step);

	return tap / terms->tap_step % MAX_SEGMENT_TAPS ? 0 : (int)min64(left, MAX_SEGMENT_TAPS);
}

struct pair_terms count_pair_terms(const struct correlation *job)
{
	const struct sliding *sliding = job->sliding;
	int64_t common = gcd(sliding[2].stride, sliding[2].dilation);
	struct pair_terms terms = { job, gemm_kernels()->of[LT_F32], sliding[2].dilation / common,
				    sliding[2].stride / common };

	for (int point = 0; point < PAIR_POINTS; point++) {
		int64_t count = 0;

		for (int64_t tap = 0; tap < sliding[2].taps; tap++)
			count += formulas[segment_at(&terms, tap)][point].exists;
		terms.starts[point + 1] =
			terms.starts[point] + count * sliding[0].taps * sliding[1].taps;
	}
	return terms;
}

/* `tap` is the segment's first tap along each side. */
static struct pair_term term_of(const struct pair_terms *terms, const int64_t *tap, int taps,
				const struct formula *formula)
{
	const struct correlation *job = terms->job;
	const int64_t *strides = &job->image.strides[2];
	struct pair_term term = { .plane = tap[0] * job->sliding[0].dilation,
				  .row = tap[1] * job->sliding[1].dilation,
				  .sign = formula->sign,
				  .taps = taps,
				  .weights = formula->weights };

	for (int i = 0; i < 2; i++) {
		term.columns[i] =
			(tap[2] + formula->pixels[i] * terms->tap_step) * job->sliding[2].dilation;
		term.offsets[i] = term.plane * strides[0] + term.row * strides[1] +
				  term.columns[i] * strides[2];
	}
	for (int side = 0; side < WINDOW_AXES; side++)
		term.filter_offset += tap[side] * job->filters.strides[FILTER_TAPS + side];
	return term;
}

static void list_terms(const struct pair_terms *terms)
{
	const struct sliding *sliding = terms->job->sliding;
	struct pair_term *next = terms->terms;

	for (int point = 0; point < PAIR_POINTS; point++) {
		for (int64_t row = 0; row < sliding[0].taps * sliding[1].taps; row++) {
			int64_t tap[WINDOW_AXES] = { row / sliding[1].taps, row % sliding[1].taps };

			for (; tap[2] < sliding[2].taps; tap[2]++) {
				int taps = segment_at(terms, tap[2]);

				if (formulas[taps][point].exists)
					*next++ = term_of(terms, tap, taps, &formulas[taps][point]);
			}
		}
	}
}

struct blending {
	const struct pair_terms *terms;
	float *panels;
};

/*
 * Blends some channels of one panel. Point 0 has a term for every segment, and the other points
 * list theirs in the same order, so each segment is gathered once.
 */
static void blend_channels(const struct pair_terms *terms, float *panel, struct gemm_source source)
{
	const struct view *filters = &terms->job->filters;
	int64_t width = terms->kernel->tile_columns, next[PAIR_POINTS];
	int64_t tap_stride = terms->tap_step * filters->strides[FILTER_TAPS + 2];
	int64_t term_length = filters->shape.dims[FILTER_INPUTS] * width;
	const float *data = (const float *)source.data;
	_Alignas(CACHE_LINE) float taps[MAX_SEGMENT_TAPS][GATHERED_ELEMENTS];

	for (int point = 0; point < PAIR_POINTS; point++)
		next[point] = terms->starts[point];
	while (next[0] < terms->starts[1]) {
		const struct pair_term *segment = &terms->terms[next[0]];

		for (int t = 0; t < segment->taps; t++) {
			source.data =
				(const char *)(data + segment->filter_offset + t * tap_stride);
			terms->kernel->pack((char *)taps[t], 0, &source);
		}
		for (int point = 0; point < PAIR_POINTS; point++) {
			if (!formulas[segment->taps][point].exists)
				continue;
			winograd_pairs_kernels()->blend_taps(
				panel + next[point] * term_length, taps[0], GATHERED_ELEMENTS,
				&terms->terms[next[point]], source.depth * width);
			next[point]++;
		}
	}
}

static void blend_panel(void *context, int64_t panel, int worker)
{
	const struct blending *blending = context;
	const struct pair_terms *terms = blending->terms;
	const struct view *filters = &terms->job->filters;
	const int64_t *dims = filters->shape.dims, *strides = filters->strides;
	int64_t width = terms->kernel->tile_columns, column = panel * width;
	int64_t most = min64(GATHERED_ELEMENTS / width, MAX_GATHERED_CHANNELS);
	int64_t offsets[MAX_GATHERED_CHANNELS], size = sizeof(float);

	for (int64_t i = 0; i < most; i++)
		offsets[i] = i * strides[FILTER_INPUTS] * size;
	for (int64_t c = 0; c < dims[FILTER_INPUTS]; c += most) {
		int64_t first = c * strides[FILTER_INPUTS] + filter_offset(terms->job, column);

		blend_channels(terms, blending->panels + panel * terms->panel_length + c * width,
			       (struct gemm_source){
				       .data = view_data(filters) + first * size,
				       .depth_offsets = offsets,
				       .column_stride = strides[FILTER_OUTPUTS] * size,
				       .depth = min64(most, dims[FILTER_INPUTS] - c),
				       .columns = min64(width, dims[FILTER_OUTPUTS] - column) });
	}
}

/* `context` is the terms. The types are those of a frozen_maker. */
static void blend_filters(const struct device *device, void *panels, const void *context)
{
	const struct pair_terms *terms = context;

	team_run(device->node, terms->panels, blend_panel, &(struct blending){ terms, panels });
}

static size_t list_bytes(const struct pair_terms *terms)
{
	return saturating_multiply(terms->starts[PAIR_POINTS], sizeof(struct pair_term));
}

lt_status make_pair_terms(struct pair_terms *terms, const struct device *device)
{
	const struct view *filters = &terms->job->filters;
	int64_t width = terms->kernel->tile_columns;
	size_t bytes;

	terms->terms = pool_allocate(device->pool, list_bytes(terms));
	if (!terms->terms)
		return failed();
	list_terms(terms);
	terms->panels = ceil_div(filters->shape.dims[FILTER_OUTPUTS], width);
	/* An extra cache line spreads the panels over the cache's sets. */
	terms->panel_length =
		terms->starts[PAIR_POINTS] * filters->shape.dims[FILTER_INPUTS] * width +
		CACHE_LINE / (int64_t)sizeof(float);
	bytes = saturating_multiply(terms->panels * terms->panel_length, sizeof(float));
	return pack_filters(&terms->filters, device,
			    &(struct filter_form){ filters, blend_filters, terms, bytes,
						   terms->tap_step,
						   .is_transient = terms->job->panel_width });
}

void pair_terms_free(struct pair_terms *terms, const struct device *device)
{
	if (terms->terms)
		pool_free(device->pool, terms->terms, list_bytes(terms));
	packed_filters_free(&terms->filters, device);
}
