/* SPDX-License-Identifier: MIT */
/* Making keys from elements, and packing keys with their positions. */
#include "cpu/ukernels/sort/order.h"

#include "cpu/ukernels/lanes.h"

#define WORD int32_t
#define VECTOR vi32
#define TYPED(name) name##_32
#include "cpu/ukernels/sort/order_typed.h"

#define WORD int64_t
#define VECTOR vi64
#define TYPED(name) name##_64
#include "cpu/ukernels/sort/order_typed.h"

#define WIDTH LANES(vi64)

typedef int32_t half_vector __attribute__((vector_size(VECTOR_BYTES / 2)));

static bool encode(char *keys, const struct keyed *keyed, int64_t first, int64_t count)
{
	return keyed->size == 4 ? encode_32((int32_t *)keys, *keyed, first, count) :
				  encode_64((int64_t *)keys, *keyed, first, count);
}

static void decode(char *keys, const struct keyed *keyed, int64_t count)
{
	if (keyed->size == 4)
		decode_32((int32_t *)keys, *keyed, count);
	else
		decode_64((int64_t *)keys, *keyed, count);
}

static int64_t find_below(int64_t *positions, int64_t room, const struct keyed *keyed,
			  int64_t *next, int64_t end, int64_t limit)
{
	return keyed->size == 4 ?
		       find_below_32(positions, room, *keyed, next, end, (int32_t)limit) :
		       find_below_64(positions, room, *keyed, next, end, limit);
}

/*
 * Returns the keys of the selection's elements from number `at` on, and sets their positions. Lanes
 * past the selection's end repeat its last element.
 */
VECTOR_INLINE vi64 selected_keys(struct keyed keyed, struct selection selection, int64_t at,
				 vi64 *positions)
{
	half_vector narrow;
	vi64 bits = { 0 };

	*positions = LANE_NUMBERS(vi64) + (selection.first + at);
	if (selection.positions || at + WIDTH > selection.count) {
#pragma GCC unroll 8
		for (int lane = 0; lane < WIDTH; lane++) {
			int64_t i = min64(at + lane, selection.count - 1);

			i = selection.positions ? selection.positions[i] : selection.first + i;
			(*positions)[lane] = i;
			bits[lane] = keyed.size == 4 ? ((const int32_t *)keyed.elements)[i] :
						       ((const int64_t *)keyed.elements)[i];
		}
	} else if (keyed.size == 4) {
		memcpy(&narrow, keyed.elements + 4 * (selection.first + at), sizeof(narrow));
		bits = __builtin_convertvector(narrow, vi64);
	} else {
		bits = vload(vi64, keyed.elements + 8 * (selection.first + at));
	}
	return keys_of_64(bits, keyed);
}

static struct key_range range(const struct keyed *keyed, const struct selection *selection)
{
	vi64 lowest = vsplat(vi64, INT64_MAX), highest = vsplat(vi64, INT64_MIN), positions;
	struct key_range found = { INT64_MAX, INT64_MIN };

	for (int64_t at = 0; at < selection->count; at += WIDTH) {
		vi64 keys = selected_keys(*keyed, *selection, at, &positions);

		lowest = pick(keys < lowest, keys, lowest);
		highest = pick(keys > highest, keys, highest);
	}
	for (int lane = 0; lane < WIDTH; lane++) {
		found.lowest = min64(found.lowest, lowest[lane]);
		found.highest = max64(found.highest, highest[lane]);
	}
	return found;
}

/* The distances are unsigned, so their top bit is inverted to make signed words. */
static void pack(int64_t *words, const struct keyed *keyed_in, const struct selection *selection_in,
		 const struct packing *packing_in)
{
	const struct keyed keyed = *keyed_in;
	const struct selection selection = *selection_in;
	const struct packing packing = *packing_in;

	for (int64_t at = 0; at < selection.count; at += WIDTH) {
		vi64 positions, keys = selected_keys(keyed, selection, at, &positions);
		vi64 distances = (vi64)(((vu64)keys - (uint64_t)packing.lowest) << packing.shift);
		vi64 packed = ((distances ^ INT64_MIN) & ~packing.mask) | positions;

		if (likely(at + WIDTH <= selection.count))
			vstore(words + at, packed);
		else
			vstore_part(words + at, packed, selection.count - at);
	}
}

const struct order_kernels KERNELS(order) = { encode, decode, range, pack, find_below };
