/* SPDX-License-Identifier: MIT */
/*
 * The pooling kernels for one type. pooling.c defines VECTOR, TYPED, and INTEGERS, which is an
 * integer vector with lanes of the same width.
 */
#define WIDTH LANES(VECTOR)

VECTOR_INLINE VECTOR TYPED(load)(const char *from, int lanes)
{
	return lanes == WIDTH ? vload(VECTOR, from) : vload_part(VECTOR, from, lanes);
}

VECTOR_INLINE void TYPED(store)(char *to, VECTOR value, int lanes)
{
	if (lanes == WIDTH)
		vstore(to, value);
	else
		vstore_part(to, value, lanes);
}

/* The hardware prefetcher cannot follow several rows at once, so this prefetches the rows below. */
VECTOR_INLINE VECTOR TYPED(load_tap)(const struct pooling_image *image, int64_t window,
				     struct tap tap, int64_t offset, int lanes)
{
	const char *from = tap_at(image, window, tap) + offset;

	__builtin_prefetch(from + image->below, 0, 2);
	return TYPED(load)(from, lanes);
}

/*
 * Finds each window's first largest element, or its first NaN. `offset` is the byte offset of the
 * channels.
 */
VECTOR_INLINE void TYPED(find_largest)(VECTOR *largest, const struct pooling_run *run,
				       int64_t window, int windows, int64_t offset, int lanes)
{
	for (int i = 0; i < windows; i++)
		largest[i] = TYPED(load_tap)(&run->x, window + i, (struct tap){ 0 }, offset, lanes);
	FOR_EACH_TAP_ROW(tap, run, 0, run->taps[0]) {
		for (tap.column = !tap.plane && !tap.row; tap.column < run->taps[2]; tap.column++) {
			for (int i = 0; i < windows; i++) {
				VECTOR old = largest[i];
				VECTOR x = TYPED(load_tap)(&run->x, window + i, tap, offset, lanes);

				largest[i] = pick(keeps(old, x), old, x);
			}
		}
	}
}

/* The first tap that holds the largest element takes all the gradient, and leaves zero. */
VECTOR_INLINE void TYPED(route_grad)(const VECTOR *largest, const struct pooling_run *run,
				     int64_t window, int windows, int64_t offset, int lanes)
{
	VECTOR grad[GROUP], zero = { 0 };

	for (int i = 0; i < windows; i++)
		grad[i] = TYPED(load)(run->y + (window + i) * run->y_stride + offset, lanes);
	FOR_EACH_TAP_ROW(tap, run, 0, run->end_plane) {
		for (tap.column = 0; tap.column < run->taps[2]; tap.column++) {
			for (int i = 0; i < windows; i++) {
				VECTOR x = TYPED(load)(tap_at(&run->x, window + i, tap) + offset,
						       lanes);
				VECTOR share = pick(holds(x, largest[i]), grad[i], zero);
				char *to = tap_at(&run->x_grad, window + i, tap) + offset;

				grad[i] = (VECTOR)((vu32)grad[i] ^ (vu32)share);
				if (tap.plane < run->first_plane)
					continue;
				__builtin_prefetch(to + run->x_grad.below, 1, 2);
				share += run->overwrites ? zero : TYPED(load)(to, lanes);
				TYPED(store)(to, share, lanes);
			}
		}
	}
}

/*
 * Goes from the last tap to the first, so that the first match is kept. The three sides are
 * tracked separately, because each fits in a 32-bit lane where a position might not.
 */
VECTOR_INLINE void TYPED(store_position)(VECTOR largest, const struct pooling_run *run,
					 int64_t window, int64_t channel, int lanes)
{
	int64_t *positions = (int64_t *)(run->y + window * run->y_stride) + channel;
	INTEGERS planes = { 0 }, rows = { 0 }, columns = { 0 };

	FOR_EACH_TAP_ROW(back, run, 0, run->taps[0]) {
		struct tap tap = { run->taps[0] - 1 - back.plane, run->taps[1] - 1 - back.row };

		for (tap.column = run->taps[2] - 1; tap.column >= 0; tap.column--) {
			VECTOR x = TYPED(load)(
				tap_at(&run->x, window, tap) + channel * sizeof(x[0]), lanes);
			INTEGERS matches = holds(x, largest);

			planes = pick(matches, vsplat(INTEGERS, tap.plane), planes);
			rows = pick(matches, vsplat(INTEGERS, tap.row), rows);
			columns = pick(matches, vsplat(INTEGERS, tap.column), columns);
		}
	}
	for (int i = 0; i < lanes; i++)
		positions[i] = run->position + window * run->window_step +
			       planes[i] * run->tap_steps[0] + rows[i] * run->tap_steps[1] +
			       columns[i] * run->tap_steps[2];
}

/* Sums each row of taps separately, which has less rounding error than one long sum. */
VECTOR_INLINE void TYPED(add_taps)(VECTOR *sums, const struct pooling_run *run, int64_t window,
				   int windows, int64_t offset, int lanes)
{
	for (int i = 0; i < windows; i++)
		sums[i] = (VECTOR){ 0 };
	FOR_EACH_TAP_ROW(tap, run, 0, run->taps[0]) {
		VECTOR parts[GROUP] = { 0 };

		for (tap.column = 0; tap.column < run->taps[2]; tap.column++)
			for (int i = 0; i < windows; i++)
				parts[i] +=
					TYPED(load_tap)(&run->x, window + i, tap, offset, lanes);
		for (int i = 0; i < windows; i++)
			sums[i] += parts[i];
	}
}

VECTOR_INLINE void TYPED(spread_grad)(const struct pooling_run *run, int64_t window, int64_t offset,
				      int lanes)
{
	VECTOR grad = TYPED(load)(run->y + window * run->y_stride + offset, lanes);

	FOR_EACH_TAP_ROW(tap, run, run->first_plane, run->end_plane) {
		for (tap.column = 0; tap.column < run->taps[2]; tap.column++) {
			char *to = tap_at(&run->x_grad, window, tap) + offset;

			TYPED(store)(to, TYPED(load)(to, lanes) + grad, lanes);
		}
	}
}

VECTOR_INLINE void TYPED(pool_vector)(const struct pooling_run *run, int64_t window, int windows,
				      int64_t channel, int lanes, enum pool_pass pass)
{
	int64_t offset = channel * sizeof(ELEMENT(VECTOR));
	VECTOR folded[GROUP];

	if (pass == POOL_SUM)
		TYPED(add_taps)(folded, run, window, windows, offset, lanes);
	else if (pass != POOL_SUM_GRAD)
		TYPED(find_largest)(folded, run, window, windows, offset, lanes);
	if (pass == POOL_MAX_GRAD) {
		TYPED(route_grad)(folded, run, window, windows, offset, lanes);
		return;
	}
	for (int i = 0; i < windows; i++) {
		char *y = run->y + (window + i) * run->y_stride + offset;

		if (pass == POOL_SUM_GRAD)
			TYPED(spread_grad)(run, window + i, offset, lanes);
		else if (pass == POOL_ARGMAX)
			TYPED(store_position)(folded[i], run, window + i, channel, lanes);
		else
			TYPED(store)(y, folded[i], lanes);
	}
}

VECTOR_INLINE void TYPED(pool_group)(const struct pooling_run *run, int64_t window, int windows,
				     enum pool_pass pass)
{
	int64_t channel = 0;

	for (; channel + WIDTH <= run->channels; channel += WIDTH)
		TYPED(pool_vector)(run, window, windows, channel, WIDTH, pass);
	if (channel < run->channels)
		TYPED(pool_vector)(run, window, windows, channel, run->channels % WIDTH, pass);
}

/* The run is passed by value, so that the compiler knows that no store changes it. */
VECTOR_INLINE void TYPED(pool)(struct pooling_run run, enum pool_pass pass)
{
	int64_t window = 0;

	/*
	 * POOL_ARGMAX and POOL_SUM_GRAD handle one window at a time, so they gain nothing from
	 * groups.
	 */
	for (; pass != POOL_ARGMAX && pass != POOL_SUM_GRAD && window + GROUP <= run.windows;
	     window += GROUP)
		TYPED(pool_group)(&run, window, GROUP, pass);
	for (; window < run.windows; window++)
		TYPED(pool_group)(&run, window, 1, pass);
}

/* Windows of rank 1 and 2 have one row in each plane. With that constant, a loop disappears. */
VECTOR_INLINE void TYPED(pool_flat)(struct pooling_run run, enum pool_pass pass)
{
	run.taps[1] = 1;
	TYPED(pool)(run, pass);
}

/* With the number of taps constant, the compiler unrolls the loops over them. */
VECTOR_INLINE void TYPED(pool_2x2)(struct pooling_run run, enum pool_pass pass)
{
	run.taps[0] = run.taps[2] = run.end_plane = 2;
	run.taps[1] = 1;
	run.first_plane = 0;
	run.overwrites = true;
	for (int64_t window = 0; window < run.windows; window++)
		TYPED(pool_group)(&run, window, 1, pass);
}

static void TYPED(max)(const struct pooling_run *run)
{
	if (is_2x2(run))
		TYPED(pool_2x2)(*run, POOL_MAX);
	else if (run->taps[1] == 1)
		TYPED(pool_flat)(*run, POOL_MAX);
	else
		TYPED(pool)(*run, POOL_MAX);
}

static void TYPED(argmax)(const struct pooling_run *run)
{
	TYPED(pool)(*run, POOL_ARGMAX);
}

/*
 * Returns each lane's first tap that holds its largest element, as a byte offset in x_grad. A tap
 * in a plane that is not written gives -1.
 */
VECTOR_INLINE INTEGERS TYPED(find_offsets)(const struct pooling_run *run, int64_t window, int lanes)
{
	VECTOR largest = TYPED(load)(tap_at(&run->x, window, (struct tap){ 0 }), lanes);
	INTEGERS offsets = vsplat(INTEGERS, offset_in_grad(run, (struct tap){ 0 }));

	FOR_EACH_TAP_ROW(tap, run, 0, run->taps[0]) {
		for (tap.column = !tap.plane && !tap.row; tap.column < run->taps[2]; tap.column++) {
			VECTOR x = TYPED(load)(tap_at(&run->x, window, tap), lanes);
			INTEGERS stays = keeps(largest, x);

			largest = pick(stays, largest, x);
			offsets = pick(stays, offsets, vsplat(INTEGERS, offset_in_grad(run, tap)));
		}
	}
	return offsets;
}

/*
 * Adds each gradient to the tap that it came from. The channels are so few that a vector, with the
 * pixels between them, holds those of several windows.
 */
VECTOR_INLINE void TYPED(route_elements)(struct pooling_run run, int64_t channels)
{
	typedef ELEMENT(VECTOR) scalar;
	const int64_t step = run.x.window_stride / (int64_t)sizeof(scalar);
	const int64_t most = step > 0 ? (WIDTH - channels) / step + 1 : 1;

	for (int64_t first = 0; first < run.windows; first += most) {
		const int64_t windows = min64(most, run.windows - first);
		const INTEGERS offsets =
			TYPED(find_offsets)(&run, first, (windows - 1) * step + channels);

		for (int64_t window = 0; window < windows; window++) {
			const scalar *grad = (void *)(run.y + (first + window) * run.y_stride);
			char *to = tap_at(&run.x_grad, first + window, (struct tap){ 0 });

			for (int i = 0; i < channels; i++)
				if (offsets[window * step + i] >= 0)
					((scalar *)(to + offsets[window * step + i]))[i] += grad[i];
		}
	}
}

static __attribute__((unused)) void TYPED(max_grad)(const struct pooling_run *run)
{
	if (is_2x2(run) && run->overwrites && run->first_plane == 0 && run->end_plane == 2)
		TYPED(pool_2x2)(*run, POOL_MAX_GRAD);
	else if (run->channels == 1 && has_short_offsets(run))
		TYPED(route_elements)(*run, 1);
	else if (run->channels <= min64(FEW_CHANNELS, WIDTH) && has_short_offsets(run))
		TYPED(route_elements)(*run, run->channels);
	else if (run->taps[1] == 1)
		TYPED(pool_flat)(*run, POOL_MAX_GRAD);
	else
		TYPED(pool)(*run, POOL_MAX_GRAD);
}

static __attribute__((unused)) void TYPED(sum)(const struct pooling_run *run)
{
	TYPED(pool)(*run, POOL_SUM);
}

/* Taking the taps from the last keeps the order in which windows add to a pixel. */
VECTOR_INLINE void TYPED(spread_elements)(struct pooling_run run)
{
	FOR_EACH_TAP_ROW(tap, &run, run.first_plane, run.end_plane) {
		for (tap.column = run.taps[2] - 1; tap.column >= 0; tap.column--) {
			for (int64_t window = 0; window < run.windows; window++) {
				ELEMENT(VECTOR) *to = (void *)tap_at(&run.x_grad, window, tap);
				const ELEMENT(VECTOR) *grad =
					(void *)(run.y + window * run.y_stride);

				for (int i = 0; i < FEW_CHANNELS && i < run.channels; i++)
					to[i] += grad[i];
			}
		}
	}
}

static __attribute__((unused)) void TYPED(sum_grad)(const struct pooling_run *run)
{
	if (run->channels <= FEW_CHANNELS)
		TYPED(spread_elements)(*run);
	else
		TYPED(pool)(*run, POOL_SUM_GRAD);
}

#undef INTEGERS
#undef TYPED
#undef VECTOR
#undef WIDTH
