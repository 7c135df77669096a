/* SPDX-License-Identifier: MIT */
/* The FNV-1a hash, which lets ranks compare a number in place of a text. */
#ifndef LT_MPI_HASH_H
#define LT_MPI_HASH_H

#include <stddef.h>
#include <stdint.h>

#define FNV_PRIME UINT64_C(0x100000001b3)

static inline uint64_t hash_of(const void *data, size_t bytes)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < bytes; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * FNV_PRIME;
	return hash;
}

/* Mixes one more number into a hash. */
static inline uint64_t hash_with(uint64_t hash, uint64_t number)
{
	for (int shift = 0; shift < 64; shift += 8)
		hash = (hash ^ (uint8_t)(number >> shift)) * FNV_PRIME;
	return hash;
}

#endif
