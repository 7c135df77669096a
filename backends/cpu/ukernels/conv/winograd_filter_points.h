/* SPDX-License-Identifier: MIT */
/* Transforming filters into points, and points back into filters. winograd.c includes it. */

/* This many of the filters' channels are copied at once: a cache line, if the channels are last. */
enum { TAP_CHANNELS = CACHE_LINE / sizeof(float) };

/* The channel axis or the column axis of some filters, with its stride there and in `taps`. */
struct filter_axis {
	int64_t count, stride, copy_stride;
};

/* Copies some channels between the filters and `taps`, along the filters' denser axis. */
VECTOR_INLINE void copy_taps(float taps[TAP_CHANNELS][9][COLUMNS], struct winograd_filters filters,
			     int64_t first, bool to_filters)
{
	struct filter_axis channels = { min64(TAP_CHANNELS, filters.channels - first),
					filters.channel_stride, 9 * COLUMNS };
	struct filter_axis columns = { filters.columns, filters.column_stride, 1 };
	bool by_columns = llabs(columns.stride) < llabs(channels.stride);
	struct filter_axis outer = by_columns ? channels : columns;
	struct filter_axis inner = by_columns ? columns : channels;

	if (!to_filters && (channels.count < TAP_CHANNELS || columns.count < COLUMNS))
		memset(taps, 0, TAP_CHANNELS * sizeof(*taps));
	for (int64_t i = 0; i < outer.count; i++) {
		for (int tap = 0; tap < 9; tap++) {
			float *weight = filters.data + first * channels.stride + i * outer.stride +
					tap / 3 * filters.row_stride + tap % 3 * filters.tap_stride;
			float *copy = (float *)taps + tap * COLUMNS + i * outer.copy_stride;

			/*
			 * Prefetch the nine cache lines of the next channels, whether or not the
			 * taps are last.
			 */
			__builtin_prefetch(weight + TAP_CHANNELS * channels.stride +
						   (inner.stride > 1 ? 2 * tap * inner.stride :
								       inner.count - 1),
					   0, 2);
			UNROLLED
			for (int64_t j = 0; j < inner.count; j++) {
				if (to_filters)
					weight[j * inner.stride] = copy[j * inner.copy_stride];
				else
					copy[j * inner.copy_stride] = weight[j * inner.stride];
			}
		}
	}
}

/* Transforms one vector of 3x3 filters, whose taps lie at these strides. */
VECTOR_INLINE void transform_taps(float *to, int64_t plane, const float *taps, int64_t row_stride,
				  int64_t tap_stride)
{
	vf32 g[WINOGRAD_POINTS];

	UNROLLED
	for (int i = 0; i < 3; i++) {
		UNROLLED
		for (int tap = 0; tap < 3; tap++)
			g[4 * i + tap] = vload(vf32, taps + i * row_stride + tap * tap_stride);
		filter_points(g + 4 * i, 1);
	}
	UNROLLED
	for (int i = 0; i < 4; i++)
		filter_points(g + i, 4);
	store_points(to, plane, g);
}

static void transform_slice(float *panel, int64_t plane, struct winograd_filters filters)
{
	float taps[TAP_CHANNELS][9][COLUMNS];

	for (int64_t c = 0; c < round_up(filters.channels, WIDTH); c++) {
		if (c % TAP_CHANNELS == 0)
			copy_taps(taps, filters, c, false);
		for (int j = 0; j < COLUMNS; j += WIDTH)
			transform_taps(panel + c * COLUMNS + j, plane,
				       &taps[c % TAP_CHANNELS][0][j], 3 * COLUMNS, COLUMNS);
	}
}

/* Filters whose columns come in whole vectors are read where they lie. */
static void transform_packed_slice(float *panel, int64_t plane, struct winograd_filters filters)
{
	enum { CHANNELS_AHEAD = 8 };
	const vf32 zeros[WINOGRAD_POINTS] = { 0 };

	for (int64_t c = 0; c < round_up(filters.channels, WIDTH); c++) {
		for (int v = 0; v < VECTORS; v++, panel += WIDTH) {
			const float *taps, *ahead;

			if (c >= filters.channels || v * WIDTH >= filters.columns) {
				store_points(panel, plane, zeros);
				continue;
			}
			taps = filters.data + c * filters.channel_stride +
			       v * filters.vector_stride;
			ahead = taps + CHANNELS_AHEAD * filters.channel_stride;
			UNROLLED
			for (int tap = 0; tap < 9; tap++)
				__builtin_prefetch(ahead + tap / 3 * filters.row_stride +
						   tap % 3 * filters.tap_stride);
			transform_taps(panel, plane, taps, filters.row_stride, filters.tap_stride);
		}
	}
}

static void transform_filters(float *panel, const struct winograd_filters *filters)
{
	int64_t depth = round_up(filters->channels, WIDTH);
	int64_t plane = winograd_plane(COLUMNS, filters->slices * depth);
	struct winograd_filters slice = *filters;

	for (int64_t i = 0; i < filters->slices; i++, slice.data += slice.slice_stride)
		(filters->vector_stride ? transform_packed_slice : transform_slice)(
			panel + i * depth * COLUMNS, plane, slice);
}

/*
 * Adds `count` panels and transforms them into taps. Returns the taps' sum, to test for finiteness.
 */
VECTOR_INLINE vf32 restore_taps(float taps[9][COLUMNS], int column, const float *points,
				int64_t plane, int64_t count, int64_t stride)
{
	vf32 m[WINOGRAD_POINTS] = { 0 }, total = { 0 };

	for (; count--; points += stride) {
		UNROLLED
		for (int i = 0; i < WINOGRAD_POINTS; i++)
			m[i] += vload(vf32, points + i * plane + column);
	}
	UNROLLED
	for (int i = 0; i < 4; i++)
		filter_grad_taps(m + 4 * i, 1);
	UNROLLED
	for (int i = 0; i < 3; i++)
		filter_grad_taps(m + i, 4);
	UNROLLED
	for (int tap = 0; tap < 9; tap++) {
		vstore(&taps[tap][column], m[tap / 3 * 4 + tap % 3]);
		total += m[tap / 3 * 4 + tap % 3];
	}
	return total;
}

static bool restore_filters(const struct winograd_filters *filters, const float *panels,
			    int64_t count, int64_t stride)
{
	int64_t depth = round_up(filters->channels, WIDTH);
	int64_t plane = winograd_plane(COLUMNS, filters->slices * depth);
	struct winograd_filters slice = *filters;
	float taps[TAP_CHANNELS][9][COLUMNS];
	bool finite = true;

	for (int64_t i = 0; i < filters->slices; i++, slice.data += slice.slice_stride) {
		for (int64_t c = 0; c < filters->channels; c++) {
			for (int j = 0; j < COLUMNS; j += WIDTH)
				finite &= all_finite(restore_taps(
					taps[c % TAP_CHANNELS], j,
					panels + (i * depth + c) * COLUMNS, plane, count, stride));
			if ((c + 1) % TAP_CHANNELS == 0 || c == filters->channels - 1)
				copy_taps(taps, slice, c - c % TAP_CHANNELS, true);
		}
	}
	return finite;
}
