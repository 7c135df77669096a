/* SPDX-License-Identifier: MIT */
/*
 * The depthwise kernels for one type. depthwise.c defines VECTOR and TYPED. It also defines
 * FINISHES for f32, BYTES_ARE_SIGNED for an image of bytes, and SHUFFLE for groups of several
 * channels.
 */
#define WIDTH LANES(VECTOR)
#define SIZE ((int64_t)sizeof(ELEMENT(VECTOR)))

VECTOR_INLINE VECTOR TYPED(load)(const char *from, int lanes)
{
	return lanes == WIDTH ? vload(VECTOR, from) : vload_part(VECTOR, from, lanes);
}

#ifdef BYTES_ARE_SIGNED
#define IMAGE_SIZE 1
#define MULTIPLY_ADD add_short_products
#else
#define IMAGE_SIZE SIZE
#define MULTIPLY_ADD vfma
#endif

VECTOR_INLINE VECTOR TYPED(load_image)(const char *pixel, struct vector_lanes lanes)
{
#if defined(BYTES_ARE_SIGNED)
	return load_widened(pixel + lanes.offset, lanes.count, BYTES_ARE_SIGNED);
#elif defined(SHUFFLE)
	return SHUFFLE(TYPED(load)(pixel + lanes.offset, lanes.count), lanes.order);
#else
	return TYPED(load)(pixel + lanes.offset, lanes.count);
#endif
}

VECTOR_INLINE VECTOR TYPED(load_tap)(const char *tap, struct vector_lanes lanes)
{
#ifdef BYTES_ARE_SIGNED
	return vload(VECTOR, tap) - lanes.filter_zeros;
#else
	return vload(VECTOR, tap);
#endif
}

/* Returns what the sums start from. For bytes, that allows for the image's zero point. */
VECTOR_INLINE VECTOR TYPED(find_start)(const struct depthwise_tile *tile, int64_t channel,
				       struct vector_lanes lanes)
{
	VECTOR start =
		tile->bias ? TYPED(load)(tile->bias + channel * SIZE, lanes.count) : (VECTOR){ 0 };
#ifdef BYTES_ARE_SIGNED
	const int64_t taps = tile->rows * tile->taps;
	VECTOR total = { 0 };

	for (int64_t t = 0; t < taps; t++)
		total +=
			TYPED(load_tap)(tile->filters + (channel * taps + t * WIDTH) * SIZE, lanes);
	start -= total * (uint32_t)tile->image_zero;
#endif
	return start;
}

VECTOR_INLINE void TYPED(store)(const struct depthwise_tile *tile, char *pixel, int64_t channel,
				VECTOR sums, int lanes)
{
#ifdef BYTES_ARE_SIGNED
	store_sums(pixel, channel, sums, lanes, tile->requantization);
#else
	if (lanes == WIDTH)
		vstore(pixel + channel * SIZE, sums);
	else
		vstore_part(pixel + channel * SIZE, sums, lanes);
#endif
}

/* Adds a few taps of one row to each window's sum. */
VECTOR_INLINE void TYPED(add_taps)(VECTOR *sums, const char *const *pixels, const char *filters,
				   struct vector_lanes lanes, int step, int taps)
{
	VECTOR weights[HELD_TAPS], held[2 * WINDOWS + HELD_TAPS];

	/* Taking a tap at a time keeps dependent multiply-adds furthest apart. */
	if (HOLDS_PIXELS) {
		UNROLLED
		for (int t = 0; t < taps; t++) {
			weights[t] = TYPED(load_tap)(filters + t * VECTOR_BYTES, lanes);
			UNROLLED
			for (int i = 0; i < WINDOWS; i++) {
				int entry = i * step + t;

				if (t < step || i == WINDOWS - 1)
					held[entry] = TYPED(load_image)(pixels[entry], lanes);
				sums[i] = MULTIPLY_ADD(held[entry], weights[t], sums[i]);
			}
		}
		return;
	}
	UNROLLED
	for (int t = 0; t < taps; t++)
		weights[t] = TYPED(load_tap)(filters + t * VECTOR_BYTES, lanes);
	UNROLLED
	for (int entry = 0; entry < (WINDOWS - 1) * step + taps; entry++) {
		VECTOR x = TYPED(load_image)(pixels[entry], lanes);

		UNROLLED
		for (int t = 0; t < taps; t++) {
			int i = (entry - t) / step;

			if (entry >= t && (entry - t) % step == 0 && i < WINDOWS)
				sums[i] = MULTIPLY_ADD(x, weights[t], sums[i]);
		}
	}
}

/*
 * Adds each window's term to the gradients of a few taps of one row. A missing window is skipped
 * and not multiplied by zero, because its pixels may be infinite.
 */
VECTOR_INLINE void TYPED(add_windows)(const VECTOR *grads, int64_t windows,
				      const char *const *pixels, char *filters,
				      struct vector_lanes lanes, int step, int taps)
{
	VECTOR sums[HELD_TAPS] = { 0 };

	UNROLLED
	for (int i = 0; i < WINDOWS; i++) {
		if (i == windows)
			break;
		UNROLLED
		for (int t = 0; t < taps; t++)
			sums[t] = MULTIPLY_ADD(TYPED(load_image)(pixels[i * step + t], lanes),
					       grads[i], sums[t]);
	}
	UNROLLED
	for (int t = 0; t < taps; t++, filters += VECTOR_BYTES)
		vstore(filters, vload(VECTOR, filters) + sums[t]);
}

/*
 * Goes through all the taps for one input of each group, in one vector of channels. `values` has
 * each window's sum or, for the filters' gradient, its gradient.
 */
VECTOR_INLINE void TYPED(sweep_taps)(VECTOR *values, struct depthwise_tile *tile, int64_t channel,
				     int64_t line, int input, struct vector_lanes lanes, int step,
				     bool is_grad)
{
	char *filters = tile->filters +
			(channel * tile->group + input * WIDTH) * SIZE * tile->rows * tile->taps;
	const char *const *pixels = tile->pixels + line * tile->line_entries;

	lanes.order = (LANE_NUMBERS(vi32) & -tile->group) + input;
	for (int64_t row = 0; row < tile->rows; row++, pixels += (WINDOWS - 1) * step) {
		if (row == 1 && !input)
			prefetch_stream(&tile->streams[2], line);
		for (int64_t left = tile->taps, held; left; left -= held) {
			held = min64(left, HELD_TAPS);
			UNROLLED
			for (int taps = HELD_TAPS; taps > 0; taps--) {
				if (taps != held)
					continue;
				if (is_grad) {
					TYPED(add_windows)
					(values, tile->windows, pixels, filters, lanes, step, taps);
				} else {
					TYPED(add_taps)(values, pixels, filters, lanes, step, taps);
				}
			}
			pixels += held;
			filters += held * VECTOR_BYTES;
		}
	}
}

/* The streams are prefetched at different moments, because a long burst would stall the loads. */
VECTOR_INLINE void TYPED(line)(struct depthwise_tile *tile, int64_t channel, int64_t line,
			       struct vector_lanes lanes, VECTOR start, int step, bool is_grad)
{
	int64_t offset = channel * SIZE;
	VECTOR values[WINDOWS];
	char *y = tile->y + line * tile->y_line_stride;

	UNROLLED
	for (int i = 0; i < WINDOWS; i++)
		values[i] = is_grad && i < tile->windows ?
				    TYPED(load)(y + i * tile->y_stride + offset, lanes.count) :
				    start;
	prefetch_stream(&tile->streams[1], line);
	for (int input = 0; input < tile->group; input++) {
		TYPED(sweep_taps)(values, tile, channel, line, input, lanes, step, is_grad);
	}
	prefetch_stream(&tile->streams[0], line);
#ifdef FINISHES
	if (!is_grad)
		activate(values, WINDOWS, tile->finish);
#endif
	UNROLLED
	for (int i = 0; i < WINDOWS; i++, y += tile->y_stride) {
		if (is_grad || i == tile->windows)
			break;
		TYPED(store)(tile, y, channel, values[i], lanes.count);
	}
}

VECTOR_INLINE void TYPED(vector)(struct depthwise_tile *tile, int64_t channel, int count, int step,
				 bool is_grad)
{
	struct vector_lanes lanes = { channel * IMAGE_SIZE + tile->shift, count };
	VECTOR start;

#ifdef BYTES_ARE_SIGNED
	if (tile->filter_zeros)
		lanes.filter_zeros =
			TYPED(load)((const char *)(tile->filter_zeros + channel), count);
#endif
	start = TYPED(find_start)(tile, channel, lanes);
	for (int64_t line = 0; line < tile->lines; line++) {
		TYPED(line)(tile, channel, line, lanes, start, step, is_grad);
	}
	UNROLLED
	for (int i = 0; i < DEPTHWISE_STREAMS; i++)
		tile->streams[i].next += tile->streams[i].step;
}

/* The tile is passed by value, so that the compiler knows that no store changes it. */
VECTOR_INLINE void TYPED(vectors)(struct depthwise_tile tile, int step, bool is_grad)
{
#ifndef SHUFFLE
	tile.group = 1; /* The compiler then leaves out the loop over a group. */
#endif
	for (; tile.count--; tile.shift += tile.shift_step, tile.y += WINDOWS * tile.y_stride) {
		int64_t channel = 0;

		for (; channel + WIDTH <= tile.channels; channel += WIDTH)
			TYPED(vector)(&tile, channel, WIDTH, step, is_grad);
		if (channel < tile.channels)
			TYPED(vector)(&tile, channel, (int)(tile.channels % WIDTH), step, is_grad);
	}
}

static void TYPED(correlate)(const struct depthwise_tile *tile)
{
	if (tile->step == 1)
		TYPED(vectors)(*tile, 1, false);
	else
		TYPED(vectors)(*tile, 2, false);
}

#ifndef BYTES_ARE_SIGNED
static void TYPED(add_filter_grad)(const struct depthwise_tile *tile)
{
	if (tile->step == 1)
		TYPED(vectors)(*tile, 1, true);
	else
		TYPED(vectors)(*tile, 2, true);
}
#endif

static const struct depthwise_kernel TYPED(kernel) = {
	.lanes = WIDTH,
	.correlate = TYPED(correlate),
#ifndef BYTES_ARE_SIGNED
	.add_filter_grad = TYPED(add_filter_grad),
#endif
};

#undef BYTES_ARE_SIGNED
#undef FINISHES
#undef IMAGE_SIZE
#undef MULTIPLY_ADD
#undef SHUFFLE
#undef SIZE
#undef TYPED
#undef VECTOR
#undef WIDTH
