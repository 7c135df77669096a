/* SPDX-License-Identifier: MIT */
/* A quick hash, for hash tables and for detecting a damaged file. */
#ifndef LT_CORE_HASH_H
#define LT_CORE_HASH_H

#include <stdint.h>
#include <string.h>

/* Each step can be inverted, so two inputs that differ in one word never have the same hash. */
static inline uint64_t hash_bytes(const void *data, size_t bytes)
{
	uint64_t hash = bytes;

	for (size_t at = 0; at < bytes; at += sizeof(hash)) {
		uint64_t word = 0;

		if (bytes - at >= sizeof(word))
			memcpy(&word, (const char *)data + at, sizeof(word));
		else
			memcpy(&word, (const char *)data + at, bytes - at);
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

#endif
