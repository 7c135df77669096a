/* SPDX-License-Identifier: MIT */
/* The pooling kernels for one type. pooling.c defines VECTOR and TYPED. */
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

/* The first largest element of each window, or its first NaN. `offset` leads to the channels. */
VECTOR_INLINE void TYPED(find_largest)(VECTOR *largest, const struct pooling_run *run,
				       int64_t window, int windows, int64_t offset, int lanes)
{
	for (int i = 0; i < windows; i++)
		largest[i] = TYPED(load)(tap_at(&run->x, window + i, 0, 0) + offset, lanes);
	for (int64_t row = 0; row < run->taps[0]; row++) {
		for (int64_t column = !row; column < run->taps[1]; column++) {
			for (int i = 0; i < windows; i++) {
				VECTOR old = largest[i];
				VECTOR x = TYPED(load)(
					tap_at(&run->x, window + i, row, column) + offset, lanes);

				largest[i] = pick((x <= old) | (old != old), old, x);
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
	for (int64_t row = 0; row < run->end_row; row++) {
		for (int64_t column = 0; column < run->taps[1]; column++) {
			for (int i = 0; i < windows; i++) {
				VECTOR x = TYPED(load)(
					tap_at(&run->x, window + i, row, column) + offset, lanes);
				VECTOR share = pick((x == largest[i]) | (x != x), grad[i], zero);
				char *to = tap_at(&run->x_grad, window + i, row, column) + offset;

				grad[i] = (VECTOR)((vu32)grad[i] ^ (vu32)share);
				if (row >= run->first_row)
					TYPED(store)(to, TYPED(load)(to, lanes) + share, lanes);
			}
		}
	}
}

VECTOR_INLINE void TYPED(pool_vector)(const struct pooling_run *run, int64_t window, int windows,
				      int64_t channel, int lanes, bool grad)
{
	int64_t offset = channel * sizeof(ELEMENT(VECTOR));
	VECTOR largest[GROUP];

	TYPED(find_largest)(largest, run, window, windows, offset, lanes);
	if (grad)
		TYPED(route_grad)(largest, run, window, windows, offset, lanes);
	else
		for (int i = 0; i < windows; i++)
			TYPED(store)
	(run->y + (window + i) * run->y_stride + offset, largest[i], lanes);
}

VECTOR_INLINE void TYPED(pool_group)(const struct pooling_run *run, int64_t window, int windows,
				     bool grad)
{
	int64_t channel = 0;

	for (; channel + WIDTH <= run->channels; channel += WIDTH)
		TYPED(pool_vector)(run, window, windows, channel, WIDTH, grad);
	if (channel < run->channels)
		TYPED(pool_vector)(run, window, windows, channel, run->channels % WIDTH, grad);
}

/* The run comes by value, so that the compiler knows that no store changes it. */
VECTOR_INLINE void TYPED(pool)(struct pooling_run run, bool grad)
{
	int64_t window = 0;

	for (; window + GROUP <= run.windows; window += GROUP)
		TYPED(pool_group)(&run, window, GROUP, grad);
	for (; window < run.windows; window++)
		TYPED(pool_group)(&run, window, 1, grad);
}

static void TYPED(max)(const struct pooling_run *run)
{
	TYPED(pool)(*run, false);
}

static __attribute__((unused)) void TYPED(max_grad)(const struct pooling_run *run)
{
	TYPED(pool)(*run, true);
}

#undef TYPED
#undef VECTOR
#undef WIDTH
