/* SPDX-License-Identifier: MIT */
/* Converting big-endian elements. */
#ifndef LT_FORMATS_BYTE_ORDER_H
#define LT_FORMATS_BYTE_ORDER_H

#include <stdint.h>
#include <string.h>

#define SWAP_EACH(bits)                                             \
	for (size_t i = 0; size == (bits) / 8 && i < count; i++) {  \
		uint##bits##_t element;                             \
                                                                    \
		memcpy(&element, data + i * size, sizeof(element)); \
		element = __builtin_bswap##bits(element);           \
		memcpy(data + i * size, &element, sizeof(element)); \
	}

/* Reverses the bytes of each of `count` elements of `size` bytes, which need not be aligned. */
static inline void swap_bytes(char *data, size_t count, size_t size)
{
	SWAP_EACH(16)
	SWAP_EACH(32)
	SWAP_EACH(64)
}

#undef SWAP_EACH

#endif
