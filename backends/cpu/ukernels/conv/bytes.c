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

/* Adds up each lane's four bytes. */
VECTOR_INLINE vu32 add_bytes(vu8 bytes)
{
	vu32 pairs = (vu32)(((vu16)bytes & 0xff) + ((vu16)bytes >> 8));

	return (pairs & 0xffff) + (pairs >> 16);
}

static void totals(int32_t *to, const struct window_runs *from, lt_dtype dtype)
{
	/* Flipping the top bit of an i8 adds 128 to it, and so does to a missing lane. */
	const uint8_t flip = dtype == LT_I8 ? 0x80 : 0;
	const int64_t rest = from->run_bytes % VECTOR_BYTES, whole = from->run_bytes - rest;

	for (int64_t i = 0; i < from->windows; i++) {
		uint32_t sum =
			-flip * (uint32_t)(from->runs * round_up(from->run_bytes, VECTOR_BYTES));
		vu32 sums = { 0 };

		for (int64_t j = 0; j < from->runs; j++) {
			const char *run =
				from->data + from->window_offsets[i] + from->run_offsets[j];

			for (int64_t at = 0; at < whole; at += VECTOR_BYTES)
				sums += add_bytes(vload(vu8, run + at) ^ flip);
			if (rest)
				sums += add_bytes(vload_part(vu8, run + whole, rest) ^ flip);
		}
		for (int lane = 0; lane < WIDTH; lane++)
			sum += sums[lane];
		to[i] = (int32_t)sum;
	}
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

const struct conv_byte_kernels KERNELS(conv_byte) = { gather, totals, store };
