/* SPDX-License-Identifier: MIT */
/* The part of order.c that works in lanes of the elements' own size, that of WORD. */
#define WIDTH LANES(VECTOR)
#define SIGNS(x) ((x) < vsplat(VECTOR, 0))

VECTOR_INLINE VECTOR TYPED(keys_of)(VECTOR bits, struct keyed keyed)
{
	VECTOR magnitude = bits & (WORD)keyed.magnitude;

	if (keyed.magnitude)
		bits = pick(magnitude > (WORD)keyed.infinity, vsplat(VECTOR, keyed.nan),
			    (magnitude ^ SIGNS(bits)) - SIGNS(bits));
	return bits ^ (WORD)keyed.flip;
}

VECTOR_INLINE VECTOR TYPED(bits_of)(VECTOR keys, struct keyed keyed)
{
	keys ^= (WORD)keyed.flip;
	if (!keyed.magnitude)
		return keys;
	return ((keys ^ SIGNS(keys)) - SIGNS(keys)) | (SIGNS(keys) & (WORD)~keyed.magnitude);
}

static bool TYPED(encode)(WORD *keys, struct keyed keyed, int64_t first, int64_t count)
{
	const WORD *elements = (const WORD *)keyed.elements + first;
	VECTOR changes = { 0 }, bits, encoded;
	int64_t i = 0;

	for (; i + WIDTH <= count; i += WIDTH) {
		bits = vload(VECTOR, elements + i);
		encoded = TYPED(keys_of)(bits, keyed);
		changes |= bits ^ TYPED(bits_of)(encoded, keyed);
		vstore(keys + i, encoded);
	}
	bits = vload_part(VECTOR, elements + i, count - i);
	encoded = TYPED(keys_of)(bits, keyed);
	vstore_part(keys + i, encoded, count - i);
	return !vany(changes | (bits ^ TYPED(bits_of)(encoded, keyed)));
}

static void TYPED(decode)(WORD *keys, struct keyed keyed, int64_t count)
{
	int64_t i = 0;

	if (!keyed.magnitude && !keyed.flip)
		return;
	for (; i + WIDTH <= count; i += WIDTH)
		vstore(keys + i, TYPED(bits_of)(vload(VECTOR, keys + i), keyed));
	vstore_part(keys + i, TYPED(bits_of)(vload_part(VECTOR, keys + i, count - i), keyed),
		    count - i);
}

static int64_t TYPED(find_below)(int64_t *positions, int64_t room, struct keyed keyed,
				 int64_t *next, int64_t end, WORD limit)
{
	const uint64_t lane_starts = UINT64_MAX / ((1 << sizeof(WORD)) - 1);
	const WORD *elements = (const WORD *)keyed.elements;
	int64_t count = 0;

	for (int64_t i = *next; i < end; i += WIDTH) {
		VECTOR below;

		if (likely(i + WIDTH <= end))
			below = TYPED(keys_of)(vload(VECTOR, elements + i), keyed) < limit;
		else
			below = (TYPED(keys_of)(vload_part(VECTOR, elements + i, end - i), keyed) <
				 limit) &
				(LANE_NUMBERS(VECTOR) < (WORD)(end - i));
		for (uint64_t found = byte_bits((vu8)below) & lane_starts; unlikely(found);
		     found &= found - 1) {
			positions[count] = i + __builtin_ctzll(found) / (int)sizeof(WORD);
			if (++count == room) {
				*next = positions[count - 1] + 1;
				return count;
			}
		}
	}
	*next = end;
	return count;
}

#undef WIDTH
#undef SIGNS
#undef WORD
#undef VECTOR
#undef TYPED
