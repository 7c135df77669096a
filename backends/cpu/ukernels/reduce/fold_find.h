/* SPDX-License-Identifier: MIT */
/* The part of fold.c that finds the positions of extremes. */

/* Returns all ones in the lanes where the element equals the extreme. */
typedef vu8 matcher(vu8 elements, vu8 extremes);

/*
 * Returns, in every byte of each lane, the number of the first of `count` vectors that matches in
 * that lane, or 255 if none does.
 */
VECTOR_INLINE vu8 first_matches(const char *data, size_t stride, int count, const char *end,
				vu8 extremes, matcher *matches)
{
	vu8 first = vsplat(vu8, 255), number = vsplat(vu8, count);

	while (count--) {
		number -= 1;
		first = pick(matches(load_before(data, count * stride, end), extremes), number,
			     first);
	}
	return first;
}

VECTOR_INLINE bool any_of_four(const char *data, vu8 extreme, matcher *matches)
{
	vu8 found = { 0 };

	for (int v = 0; v < 4; v++)
		found |= matches(vload(vu8, data + v * VECTOR_BYTES), extreme);
	return byte_bits(found);
}

VECTOR_INLINE void find(uint16_t *positions, const char *extremes, const struct fold_block *block,
			int size, matcher *matches)
{
	const int lanes = VECTOR_BYTES / size, inner = block->inner, length = block->length;
	size_t stride = inner * size, bytes = length * stride;
	const char *data = block->data, *last = data + block->outer * bytes, *end = block->end;

	/* Reading past the end of a row is harmless, because the row's own match comes first. */
	for (; inner == 1 && data < last; data += bytes, extremes += size) {
		const vu8 extreme = vrepeat(extremes, size);
		uint64_t found = 0;
		size_t at = 0;

		while (at + 4 * VECTOR_BYTES <= bytes && !any_of_four(data + at, extreme, matches))
			at += 4 * VECTOR_BYTES;
		for (; at < bytes; at += VECTOR_BYTES) {
			found = byte_bits(matches(load_before(data, at, end), extreme));
			if (found)
				break;
		}
		*positions++ =
			min64((at + (found ? __builtin_ctzll(found) : 0)) / size, length - 1);
	}
	for (; data < last; data += bytes, extremes += stride, positions += inner) {
		for (int j = 0; j < inner; j += lanes) {
			vu8 first = first_matches(data + j * size, stride, length, end,
						  vload(vu8, extremes + j * size), matches);

			for (int i = 0; i < lanes; i++)
				positions[j + i] = first[i * size];
		}
	}
}

/* A NaN element always matches, because the extreme of a block that contains a NaN is NaN. */
#define DEFINE_FIND(dtype, type, ...)                                                      \
	static inline vu8 matches_##type(vu8 a, vu8 b)                                     \
	{                                                                                  \
		return (vu8)(((type)a == (type)b) | ((type)a != (type)a));                 \
	}                                                                                  \
	static __attribute__((flatten)) void find_##type(                                  \
		uint16_t *positions, const char *extremes, const struct fold_block *block) \
	{                                                                                  \
		find(positions, extremes, block, sizeof(ELEMENT(type)), matches_##type);   \
	}
FOR_ANY(DEFINE_FIND, )
