/* SPDX-License-Identifier: MIT */
/* Turning elements into keys, which are signed words that sort in the wanted order. */
#ifndef LT_BACKENDS_CPU_UKERNELS_SORT_ORDER_H
#define LT_BACKENDS_CPU_UKERNELS_SORT_ORDER_H

#include <stdbool.h>
#include <stdint.h>

#include "cpu/runtime/isa.h"

/*
 * Dense elements of 4 or 8 bytes, to which the bits of a narrower float have been sign-extended.
 * Both zeros get one key, and every NaN gets the key of `nan`, which is above that of infinity.
 */
struct keyed {
	const char *elements;
	int size;
	/*
	 * For a float, these are the mask of all bits but the sign, and two magnitudes. Otherwise
	 * 0.
	 */
	int64_t magnitude, infinity, nan;
	int64_t flip; /* the bits of each key that are inverted */
};

/*
 * The elements at `count` positions: those in the list, or if that is NULL, those from `first` on.
 */
struct selection {
	const int64_t *positions;
	int64_t first, count;
};

struct key_range {
	int64_t lowest, highest;
};

/*
 * How a key and a position share a 64-bit word. The key's distance from `lowest` is shifted left,
 * and the position then replaces the bits of `mask`.
 */
struct packing {
	int64_t lowest, mask;
	int shift;
};

struct order_kernels {
	/*
	 * Writes the keys of `count` elements from `first` on. Returns false if decode() would
	 * change some element: a negative zero, or another NaN than `nan`.
	 */
	bool (*encode)(char *keys, const struct keyed *keyed, int64_t first, int64_t count);
	void (*decode)(char *keys, const struct keyed *keyed, int64_t count);

	struct key_range (*range)(const struct keyed *keyed, const struct selection *selection);
	/* `words` may be the selection's own list. */
	void (*pack)(int64_t *words, const struct keyed *keyed, const struct selection *selection,
		     const struct packing *packing);

	/*
	 * Lists the positions from *next to `end` whose keys are below `limit`, and returns their
	 * number. It stops when it has `room` of them, and leaves *next after the last one.
	 */
	int64_t (*find_below)(int64_t *positions, int64_t room, const struct keyed *keyed,
			      int64_t *next, int64_t end, int64_t limit);
};
DECLARE_KERNELS(order)

#endif
