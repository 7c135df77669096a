/* SPDX-License-Identifier: MIT */
/* Mapping elements to unsigned keys that sort in the same order. */
#ifndef LT_BACKENDS_CPU_SORT_KEYS_H
#define LT_BACKENDS_CPU_SORT_KEYS_H

#include <string.h>

#include "core/dtype.h"

#define KEY_INLINE static inline __attribute__((always_inline))

/*
 * A loop over elements is compiled for each key type. With these fields constant, making a key
 * takes only a few instructions.
 */
struct key_type {
	int size, kind;
	/* the sign bit (0 if unsigned), and the bits of a float's infinity */
	uint64_t sign, infinity;
};

/* +0 and -0 get the same key, and every NaN gets the largest key. */
KEY_INLINE uint64_t key_at(const char *elements, int64_t offset, struct key_type type)
{
	uint64_t bits = 0, magnitude, negative;

	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "this fills the low bytes");
	memcpy(&bits, elements + offset * type.size, type.size);
	if (type.kind == KIND_BOOL)
		return bits != 0;
	if (type.kind == KIND_INTEGER)
		return bits ^ type.sign;
	magnitude = bits & (type.sign - 1);
	negative = -(bits >> (8 * type.size - 1));
	return type.sign +
	       (magnitude > type.infinity ? type.infinity + 1 : (magnitude ^ negative) - negative);
}

KEY_INLINE struct key_type key_type(lt_dtype dtype, int size, int kind)
{
	uint64_t sign = (uint64_t)1 << (8 * size - 1);

	return (struct key_type){ size, kind, dtypes[dtype].is_signed ? sign : 0,
				  sign - ((uint64_t)1 << (dtypes[dtype].precision - 1)) };
}

/* Calls `function`, which is KEY_INLINE, with the dtype's key_type after its other arguments. */
#define WITH_KEY_TYPE(dtype, function, ...)                                                   \
	((dtype) == LT_BOOL	 ? function(__VA_ARGS__, key_type(dtype, 1, KIND_BOOL)) :     \
	 dtypes[dtype].size == 1 ? function(__VA_ARGS__, key_type(dtype, 1, KIND_INTEGER)) :  \
	 is_float(dtype)	 ? WITH_WIDE_KEYS(dtype, KIND_FLOAT, function, __VA_ARGS__) : \
				   WITH_WIDE_KEYS(dtype, KIND_INTEGER, function, __VA_ARGS__))
#define WITH_WIDE_KEYS(dtype, kind, function, ...)                                   \
	(dtypes[dtype].size == 2 ? function(__VA_ARGS__, key_type(dtype, 2, kind)) : \
	 dtypes[dtype].size == 4 ? function(__VA_ARGS__, key_type(dtype, 4, kind)) : \
				   function(__VA_ARGS__, key_type(dtype, 8, kind)))

#endif
