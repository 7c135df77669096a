/* SPDX-License-Identifier: MIT */
/* Turning a mask into bits, 64 at a time, and visiting the bits that are set. */
#include "cpu/ukernels/sort/compress.h"

#include "cpu/ukernels/sort/separate.h"

#define GROUP 64

/* With up to this many true elements, a group is quicker to take one by one than in vectors. */
#define MAX_SPARSE 4

VECTOR_INLINE uint64_t true_bits(const char *mask, int64_t count)
{
	uint64_t bits = 0;

	if (unlikely(count < GROUP)) {
		for (int i = 0; i < count; i++)
			bits |= (uint64_t)(mask[i] != 0) << i;
		return bits;
	}
	for (int i = 0; i < GROUP; i += VECTOR_BYTES)
		bits |= byte_bits((vu8)(vload(vu8, mask + i) != 0)) << i;
	return bits;
}

/* A size of 0 stands for the positions. */
VECTOR_INLINE void keep(struct compression part, int64_t to, int64_t from, int size)
{
	if (size)
		memcpy(part.out + to * size, part.elements + from * size, size);
	else
		((int64_t *)part.out)[to] = from;
}

/* Keeps the elements of a group. It may write as many results as the group has elements. */
VECTOR_INLINE void keep_group(struct compression part, int64_t to, int64_t from, uint64_t bits,
			      int size)
{
#ifdef CAN_SEPARATE
	const int bytes = size ?: (int)sizeof(int64_t), lanes = VECTOR_BYTES / bytes;

	if (bytes >= 4 && __builtin_popcountll(bits) > MAX_SPARSE) {
		for (int i = 0; i < GROUP; i += lanes) {
			unsigned dropped = ~bits >> i & ((1u << lanes) - 1);
			vu8 words = size ? vload(vu8, part.elements + (from + i) * size) :
					   (vu8)(LANE_NUMBERS(vi64) + (from + i));

			vstore(part.out + to * bytes, separate(words, dropped, bytes));
			to += lanes - __builtin_popcount(dropped);
		}
		return;
	}
#endif
	if (bits == UINT64_MAX)
		for (int i = 0; i < GROUP; i++)
			keep(part, to + i, from + i, size);
	else
		for (; bits; bits &= bits - 1)
			keep(part, to++, from + __builtin_ctzll(bits), size);
}

VECTOR_INLINE void compress_sized(struct compression part, int size)
{
	int64_t count = 0;

	for (int64_t at = part.first; at < part.end; at += GROUP) {
		uint64_t bits = true_bits(part.mask + at, part.end - at);

		if (unlikely(count + GROUP > part.room || at + GROUP > part.end)) {
			for (; bits && count < part.room; bits &= bits - 1)
				keep(part, count++, at + __builtin_ctzll(bits), size);
		} else {
			keep_group(part, count, at, bits, size);
			count += __builtin_popcountll(bits);
		}
	}
}

static void compress(const struct compression *part, int size)
{
	if (!part->elements)
		compress_sized(*part, 0);
	else if (size == 1)
		compress_sized(*part, 1);
	else if (size == 2)
		compress_sized(*part, 2);
	else if (size == 4)
		compress_sized(*part, 4);
	else
		compress_sized(*part, 8);
}

const struct compress_kernels KERNELS(compress) = { compress };
