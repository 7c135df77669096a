/* SPDX-License-Identifier: MIT */
/* The loops of one instruction set that come before and after a typed convolution's product. */
#include "cpu/ukernels/conv/bytes.h"

#include "cpu/ukernels/conv/byte_lanes.h"

enum { WIDTH = LANES(vu32) };

/* Copies runs of at least `unit` bytes. A run's last unit may overlap the one before it. */
VECTOR_INLINE void gather_in_units(char *to, int64_t pitch, struct window_runs from, int unit)
{
	int64_t last = from.run_bytes - unit;

	for (int64_t i = 0; i < from.windows; i++) {
		const char *window = from.data + from.window_offsets[i];
		char *next = to + i * pitch;

		for (int64_t j = 0; j < from.runs; j++, next += from.run_bytes) {
			const char *run = window + from.run_offsets[j];

			for (int64_t at = 0; at < last; at += unit) {
				memcpy(next + at, run + at, unit);
				/* Without this, the compiler would make the loop a call. */
				__asm__("" : "+r"(at));
			}
			memcpy(next + last, run + last, unit);
		}
	}
}

static void gather(char *to, int64_t pitch, const struct window_runs *from)
{
	UNROLLED
	for (int unit = VECTOR_BYTES; unit; unit /= 2) {
		if (from->run_bytes >= unit) {
			gather_in_units(to, pitch, *from, unit);
			return;
		}
	}
}

static int32_t total(const char *from, int64_t count, lt_dtype dtype)
{
	/* Flipping the top bit of an i8 adds 128 to it, and so does to a missing lane. */
	const uint32_t flip = dtype == LT_I8 ? 0x80 : 0;
	uint32_t sum = -flip * (uint32_t)round_up(count, VECTOR_BYTES);
	vu32 sums = { 0 };

	for (int64_t i = 0; i < count; i += VECTOR_BYTES) {
		vu8 bytes = count - i >= VECTOR_BYTES ? vload(vu8, from + i) :
							vload_part(vu8, from + i, count - i);
		vu16 pairs = (vu16)(bytes ^ (uint8_t)flip);
		vu32 quads = (vu32)((pairs & 0xff) + (pairs >> 8));

		sums += (quads & 0xffff) + (quads >> 16);
	}
	for (int i = 0; i < WIDTH; i++)
		sum += sums[i];
	return (int32_t)sum;
}

VECTOR_INLINE void store_vector(const struct pixel_sums *from, int64_t pixel, char *to,
				int64_t channel, int lanes)
{
	const int32_t *first = from->sums + pixel * from->channels + channel;
	vu32 sums = (vu32)load_lanes((const float *)first, lanes);

	if (from->filter_zeros)
		sums -= (vu32)load_lanes((const float *)from->filter_zeros + channel, lanes) *
			(uint32_t)from->window_totals[pixel];
	store_sums(to, channel, sums, lanes, from->requantization);
}

static void store(const struct pixel_sums *sums)
{
	/* The compiler knows that no store changes a copy. */
	const struct pixel_sums from = *sums;

	for (int64_t pixel = 0; pixel < from.pixels; pixel++) {
		char *to = from.result + from.offsets[pixel];
		int64_t channel = 0;

		for (; channel + WIDTH <= from.channels; channel += WIDTH)
			store_vector(&from, pixel, to, channel, WIDTH);
		if (channel < from.channels)
			store_vector(&from, pixel, to, channel, (int)(from.channels % WIDTH));
	}
}

const struct conv_byte_kernels KERNELS(conv_byte) = { gather, total, store };
