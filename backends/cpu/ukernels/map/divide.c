/* SPDX-License-Identifier: MIT */
/*
 * Division by a multiplication and two shifts, as in Granlund and Montgomery, "Division by
 * invariant integers using multiplication". It is exact for every dividend.
 */
#include "cpu/ukernels/map/divide.h"

#include "cpu/ukernels/vector.h"

struct divisor {
	uint64_t value, multiplier;
	int first_shift, second_shift;
};

struct mode {
	bool is_signed, truncates, gives_remainder;
};

static struct divisor divisor_of(uint64_t value, int bits)
{
	int logarithm = value == 1 ? 0 : 64 - __builtin_clzll(value - 1); /* rounded up */
	unsigned __int128 excess = ((unsigned __int128)1 << logarithm) - value;

	if (bits == 8)
		return (struct divisor){ value, UINT16_MAX / value };
	return (struct divisor){ value, (uint64_t)((excess << bits) / value) + 1, logarithm > 0,
				 logarithm - (logarithm > 0) };
}

/* These return the high half of each product. */
VECTOR_INLINE vu16 high_product_vu16(vu16 a, uint64_t multiplier)
{
#if defined(VECTOR_AVX512)
	return (vu16)_mm512_mulhi_epu16((__m512i)a, (__m512i)vsplat(vu16, multiplier));
#elif defined(VECTOR_AVX2)
	return (vu16)_mm256_mulhi_epu16((__m256i)a, (__m256i)vsplat(vu16, multiplier));
#else
	const uint32_t factor = (uint16_t)multiplier;

	return (vu16)(((vu32)a & UINT16_MAX) * factor >> 16 |
		      (((vu32)a >> 16) * factor & 0xffff0000));
#endif
}

VECTOR_INLINE vu64 product_of_low_halves(vu64 a, vu64 b)
{
#if defined(VECTOR_AVX512)
	return (vu64)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif defined(VECTOR_AVX2)
	return (vu64)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#else
	return (a & UINT32_MAX) * (b & UINT32_MAX);
#endif
}

VECTOR_INLINE vu32 high_product_vu32(vu32 a, uint64_t multiplier)
{
	const vu64 factor = vsplat(vu64, multiplier);

	return (vu32)(product_of_low_halves((vu64)a, factor) >> 32 |
		      (product_of_low_halves((vu64)a >> 32, factor) & ~(uint64_t)UINT32_MAX));
}

VECTOR_INLINE vu64 high_product_vu64(vu64 a, uint64_t multiplier)
{
	const vu64 low = vsplat(vu64, multiplier), high = low >> 32;
	vu64 middle = product_of_low_halves(a >> 32, low) + (product_of_low_halves(a, low) >> 32);
	vu64 other = product_of_low_halves(a, high) + (middle & UINT32_MAX);

	return product_of_low_halves(a >> 32, high) + (middle >> 32) + (other >> 32);
}

#define DEFINE_QUOTIENT(type)                                                                \
	VECTOR_INLINE type quotient_##type(type a, struct divisor divisor)                   \
	{                                                                                    \
		type high = high_product_##type(a, divisor.multiplier);                      \
                                                                                             \
		return (high + ((a - high) >> divisor.first_shift)) >> divisor.second_shift; \
	}
DEFINE_QUOTIENT(vu16)
DEFINE_QUOTIENT(vu32)
DEFINE_QUOTIENT(vu64)

/* In 16 bits, a byte's quotient needs no shifts: it is (a + 1) * (65535 / divisor) >> 16. */
VECTOR_INLINE vu8 quotient_vu8(vu8 a, struct divisor divisor)
{
	const uint64_t multiplier = divisor.multiplier;

	return (vu8)(high_product_vu16(((vu16)a & UINT8_MAX) + 1, multiplier) |
		     high_product_vu16(((vu16)a >> 8) + 1, multiplier) << 8);
}

/*
 * A negative dividend is inverted before and after the division, which rounds down. Negating it
 * instead rounds towards zero.
 */
#define DEFINE_DIVIDE(type, signed_type)                                                         \
	VECTOR_INLINE type divide_##type(type a, struct divisor divisor, struct mode mode)       \
	{                                                                                        \
		type negative = (type)((signed_type)a < 0) & (ELEMENT(type)) - mode.is_signed;   \
		type carry = negative & (ELEMENT(type)) - mode.truncates;                        \
		type quotient =                                                                  \
			(quotient_##type((a ^ negative) - carry, divisor) ^ negative) - carry;   \
                                                                                                 \
		return mode.gives_remainder ? a - quotient * (ELEMENT(type))divisor.value :      \
					      quotient;                                          \
	}                                                                                        \
                                                                                                 \
	static void divide_all_##type(char *out, const char *in, size_t count,                   \
				      struct divisor divisor, struct mode mode)                  \
	{                                                                                        \
		size_t rest = count % LANES(type), end = (count - rest) * sizeof(ELEMENT(type)); \
		size_t at = 0;                                                                   \
                                                                                                 \
		for (; !mode.is_signed && !mode.gives_remainder && at < end; at += VECTOR_BYTES) \
			vstore(out + at, quotient_##type(vload(type, in + at), divisor));        \
		for (; at < end; at += VECTOR_BYTES)                                             \
			vstore(out + at, divide_##type(vload(type, in + at), divisor, mode));    \
		if (rest)                                                                        \
			vstore_part(                                                             \
				out + end,                                                       \
				divide_##type(vload_part(type, in + end, rest), divisor, mode),  \
				rest);                                                           \
	}
DEFINE_DIVIDE(vu8, vi8)
DEFINE_DIVIDE(vu16, vi16)
DEFINE_DIVIDE(vu32, vi32)
DEFINE_DIVIDE(vu64, vi64)

static bool try_apply(enum opcode op, lt_dtype dtype, char *out, const struct source *sources,
		      int64_t count)
{
	const int size = dtypes[dtype].size;
	const struct mode mode = { dtypes[dtype].is_signed, op == OP_TRUNC_DIVIDE || op == OP_FMOD,
				   op == OP_REMAINDER || op == OP_FMOD };
	uint64_t value;

	if (!is_integer(dtype) || sources[0].uniform || !sources[1].uniform)
		return false;
	memcpy(&value, sources[1].data, sizeof(value));
	value >>= 64 - 8 * size;
	if (!value || (mode.is_signed && value >> (8 * size - 1)))
		return false;
	(size == 1 ? divide_all_vu8 :
	 size == 2 ? divide_all_vu16 :
	 size == 4 ? divide_all_vu32 :
		     divide_all_vu64)(out, sources[0].data, count, divisor_of(value, 8 * size),
				      mode);
	return true;
}

const struct divide_kernels KERNELS(divide) = { try_apply };
