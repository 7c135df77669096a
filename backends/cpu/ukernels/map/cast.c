/* SPDX-License-Identifier: MIT */
/* Conversions between all dtypes, as loops without branches that the compiler vectorises. */
#include <float.h>
#include <math.h>

#include "cpu/map/tile.h"
#include "cpu/ukernels/halves.h"

/* A kernel converts only whole groups. A group fills one vector of the narrowest dtype. */
#define GROUP VECTOR_BYTES

typedef void cast_kernel(void *restrict out, const void *restrict in, size_t groups);

VECTOR_INLINE uint32_t bits_of(float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

VECTOR_INLINE float float_of(uint32_t bits)
{
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/*
 * Selects with masks. Given ?:, the compiler could move arithmetic that may trap into a branch, and
 * then would not vectorise the loop.
 */
VECTOR_INLINE uint32_t choose(bool condition, uint32_t yes, uint32_t no)
{
	return (yes & -(uint32_t)condition) | (no & ((uint32_t)condition - 1));
}

VECTOR_INLINE float from_bf16(uint16_t half)
{
	return float_of((uint32_t)half << 16);
}

VECTOR_INLINE float from_f16(uint16_t half)
{
	int32_t magnitude = half & 0x7fff;
	uint32_t normal = (magnitude << 13) + ((127 - 15) << 23);
	uint32_t bits = choose(magnitude < 0x400, bits_of((float)magnitude * 0x1p-24f), normal);

	return float_of(bits | choose(magnitude >= 0x7c00, 0x7f800000, 0) | (half & 0x8000u) << 16);
}

/* Drops the low bits, rounding to nearest with ties to even. */
VECTOR_INLINE uint32_t round_off(uint32_t bits, int dropped)
{
	return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

VECTOR_INLINE uint16_t to_bf16(float value)
{
	return choose(value != value, bits_of(value) >> 16 | 0x40, round_off(bits_of(value), 16));
}

VECTOR_INLINE uint16_t to_f16(float value)
{
	float magnitude = fabsf(value);
	/*
	 * One ulp of 0.5 in f32 equals one ulp of a subnormal f16, so adding 0.5 does the rounding.
	 */
	uint32_t half = choose(magnitude < 0x1p-14f, bits_of(magnitude + 0.5f) - bits_of(0.5f),
			       round_off(bits_of(magnitude) - ((127 - 15) << 23), 13));

	half = choose(magnitude >= 0x1p16f, 0x7c00, half);
	return choose(value != value, 0x7e00, half) | (bits_of(value) >> 16 & 0x8000);
}

/*
 * Rounds to odd: towards zero, with the last bit set if anything was lost. Rounding this result
 * again, to at least two bits fewer, gives the same value as rounding once.
 */
VECTOR_INLINE float odd_float(double value)
{
	float nearest = (float)value;

	return float_of((bits_of(nearest) - (fabsf(nearest) > fabs(value))) | (nearest != value));
}

/*
 * Rounds a large 64-bit integer to odd: its low bits become one sticky bit that a double can hold.
 */
#define STICKY(value) (((value) & ~0x7ffll) | ((((value)&0x7ff) + 0x7ff) & 0x800))

VECTOR_INLINE double odd_double_of_i64(int64_t value)
{
	return (double)(((uint64_t)value + (1ull << 53)) >> 54 ? STICKY(value) : value);
}

VECTOR_INLINE double odd_double_of_u64(uint64_t value)
{
	return (double)(value >> 53 ? STICKY(value) : value);
}

#define ODD_DOUBLE(value)                                        \
	_Generic((value), int64_t                                \
		 : odd_double_of_i64((int64_t)(value)), uint64_t \
		 : odd_double_of_u64((uint64_t)(value)), default \
		 : (value))

VECTOR_INLINE float exact_float(float value)
{
	return value;
}

#define BEFORE_HALF(value)             \
	_Generic((value), double       \
		 : odd_float, int32_t  \
		 : odd_float, uint32_t \
		 : odd_float, int64_t  \
		 : odd_float, uint64_t \
		 : odd_float, default  \
		 : exact_float)(ODD_DOUBLE(value))

VECTOR_INLINE float float_if(bool condition, float value)
{
	return float_of(choose(condition, bits_of(value), 0));
}

VECTOR_INLINE double double_if(bool condition, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits &= -(uint64_t)condition;
	memcpy(&value, &bits, sizeof(value));
	return value;
}

#define KEEP_IF(condition, value) \
	_Generic((value), float : float_if, double : double_if)(condition, value)

/*
 * C's conversion is undefined out of range, so it is given only values in range. The limit is
 * `high` + 1, which is exact as a float even where `high` is not.
 */
#define DEFINE_SATURATE(name, from, type, low, high)                                         \
	VECTOR_INLINE type name(from value)                                                  \
	{                                                                                    \
		from limit = (from)(((high) >> 1) + 1) * 2;                                  \
		type below = -(type)(value <= (from)(low)), above = -(type)(value >= limit); \
		from inside = KEEP_IF((value > (from)(low)) & (value < limit), value);       \
                                                                                             \
		return (type)inside | (below & (low)) | (above & (high));                    \
	}

/* clang-format off */
#define INTEGERS(X)                               \
	X(int8_t, INT8_MIN, INT8_MAX)     X(uint8_t, 0, UINT8_MAX)   \
	X(int16_t, INT16_MIN, INT16_MAX)  X(uint16_t, 0, UINT16_MAX) \
	X(int32_t, INT32_MIN, INT32_MAX)  X(uint32_t, 0, UINT32_MAX) \
	X(int64_t, INT64_MIN, INT64_MAX)  X(uint64_t, 0, UINT64_MAX)
/* clang-format on */
#define DEFINE_SATURATIONS(type, low, high)                      \
	DEFINE_SATURATE(float_to_##type, float, type, low, high) \
	DEFINE_SATURATE(double_to_##type, double, type, low, high)
INTEGERS(DEFINE_SATURATIONS)

/* AS_IS and FROM_ turn a stored element into a C number. The TO_ macros turn any C number back. */
#define AS_IS(element) (element)
#define FROM_BOOL(element) ((uint8_t)((element) != 0))
#define TO_BOOL(type, value) ((value) != 0)
#define TO_INTEGER(type, value)                     \
	_Generic((value), float                     \
		 : float_to_##type(value), double   \
		 : double_to_##type(value), default \
		 : (type)(value))
#define TO_F16(type, value) to_f16(BEFORE_HALF(value))
#define TO_BF16(type, value) to_bf16(BEFORE_HALF(value))
#ifdef __aarch64__
/* Clang converts a vector of 64-bit integers to float by way of double, which would round twice. */
#define TO_FLOAT(type, value) \
	_Generic((type)0, float : (float)ODD_DOUBLE(value), default : (type)(value))
#else
#define TO_FLOAT(type, value) ((type)(value))
#endif

/* clang-format off */
#define SOURCES(X)                                                  \
	X(LT_BOOL, uint8_t, FROM_BOOL)                              \
	X(LT_I8, int8_t, AS_IS)       X(LT_U8, uint8_t, AS_IS)      \
	X(LT_I16, int16_t, AS_IS)     X(LT_U16, uint16_t, AS_IS)    \
	X(LT_I32, int32_t, AS_IS)     X(LT_U32, uint32_t, AS_IS)    \
	X(LT_I64, int64_t, AS_IS)     X(LT_U64, uint64_t, AS_IS)    \
	X(LT_F16, uint16_t, from_f16) X(LT_BF16, uint16_t, from_bf16) \
	X(LT_F32, float, AS_IS)       X(LT_F64, double, AS_IS)
#define TARGETS(X, ...)                                                                      \
	X(LT_BOOL, uint8_t, TO_BOOL, __VA_ARGS__)                                            \
	X(LT_I8, int8_t, TO_INTEGER, __VA_ARGS__)   X(LT_U8, uint8_t, TO_INTEGER, __VA_ARGS__)   \
	X(LT_I16, int16_t, TO_INTEGER, __VA_ARGS__) X(LT_U16, uint16_t, TO_INTEGER, __VA_ARGS__) \
	X(LT_I32, int32_t, TO_INTEGER, __VA_ARGS__) X(LT_U32, uint32_t, TO_INTEGER, __VA_ARGS__) \
	X(LT_I64, int64_t, TO_INTEGER, __VA_ARGS__) X(LT_U64, uint64_t, TO_INTEGER, __VA_ARGS__) \
	X(LT_F16, uint16_t, TO_F16, __VA_ARGS__)    X(LT_BF16, uint16_t, TO_BF16, __VA_ARGS__)   \
	X(LT_F32, float, TO_FLOAT, __VA_ARGS__)     X(LT_F64, double, TO_FLOAT, __VA_ARGS__)
/* clang-format on */

#if defined(VECTOR_AVX512)
#define store_f16(to, x) \
	_mm256_storeu_si256((void *)(to), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
#elif defined(VECTOR_AVX2)
#define store_f16(to, x) \
	_mm_storeu_si128((void *)(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))
#endif

/* Converts a group and returns true if the processor has an instruction for this pair of dtypes. */
VECTOR_INLINE bool convert_natively(void *out, lt_dtype to, const void *in, lt_dtype from)
{
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
	for (int i = 0; to == LT_F32 && from == LT_F16 && i < GROUP; i += LANES(vf32))
		vstore((float *)out + i, load_f16((const uint16_t *)in + i));
	for (int i = 0; to == LT_F16 && from == LT_F32 && i < GROUP; i += LANES(vf32))
		store_f16((uint16_t *)out + i, vload(vf32, (const float *)in + i));
#ifdef VECTOR_AVX512
	if (to == LT_BF16 && from == LT_F32) {
		for (int i = 0; i < GROUP; i += LANES(vf32))
			store_bf16((uint16_t *)out + i, vload(vf32, (const float *)in + i));
		return true;
	}
#endif
	return (to == LT_F32 && from == LT_F16) || (to == LT_F16 && from == LT_F32);
#else
	return false;
#endif
}

/*
 * f32 holds every f16, and every integer that is finite as an f16. So f16 is converted by way of
 * f32, in two steps that the processor may have instructions for.
 */
#define GOES_BY_F32(from, to) \
	((from) == LT_F16 ? (to) != LT_F16 && (to) != LT_F32 : (to) == LT_F16 && (from) != LT_F32)

static void convert_by_f32(char *out, lt_dtype to, const char *in, lt_dtype from, size_t groups);

/* This is true for a cast from f32 or f64 to an integer. */
#define TRUNCATES(from, to) \
	(((from) == LT_F32 || (from) == LT_F64) && (to) != LT_BOOL && (to) < LT_F16)

#define CLAMPED(a, low, high) vmin(lit(high), vmax(lit(low), pick(a == a, a, lit(0))))

/*
 * Copies a group of floats, clamped to the range of an integer, and with 0 in place of a NaN. The
 * integer must be narrower than the floats, which then hold its bounds exactly.
 */
VECTOR_INLINE void clamp_group(void *out, const void *in, size_t size, size_t to_size,
			       bool is_signed)
{
	const double values = (double)(UINT64_MAX >> (64 - 8 * to_size)) + 1;
	const double low = is_signed ? -values / 2 : 0, high = low + values - 1;

	for (size_t i = 0; i < GROUP * size; i += VECTOR_BYTES) {
		if (size == sizeof(float)) {
			vf32 a = vload(vf32, (const char *)in + i);

			vstore((char *)out + i, CLAMPED(a, low, high));
		} else {
			vf64 a = vload(vf64, (const char *)in + i);

			vstore((char *)out + i, CLAMPED(a, low, high));
		}
	}
}

/* Returns true if a 64-bit integer can hold each float of a group, as it nearly always can. */
VECTOR_INLINE bool group_fits(const void *in, size_t size, bool is_signed)
{
	const double low = is_signed ? -0x1p63 : -1, limit = is_signed ? 0x1p63 : 0x1p64;
	vu8 fits = vsplat(vu8, 0xff);

	for (size_t i = 0; i < GROUP * size; i += VECTOR_BYTES) {
		vf32 floats = vload(vf32, (const char *)in + i);
		vf64 doubles = (vf64)floats;

		fits &= size == sizeof(float) ?
				(vu8)((floats > (float)low) & (floats < (float)limit)) :
				(vu8)((doubles > low) & (doubles < limit));
	}
	return !vany(~fits);
}

/* The tests of dtypes and sizes are constants, so each kernel keeps only its own way. */
#define DEFINE_CAST(to, to_type, write, from, from_type, read)                                   \
	VECTOR_INLINE void from##_to_##to##_group(to_type *restrict out,                         \
						  const from_type *restrict in)                  \
	{                                                                                        \
		const bool is_signed = (to_type)-1 < (to_type)1;                                 \
		from_type clamped[GROUP];                                                        \
                                                                                                 \
		if (convert_natively(out, to, in, from))                                         \
			return;                                                                  \
		if (TRUNCATES(from, to) && sizeof(to_type) < sizeof(from_type)) {                \
			clamp_group(clamped, in, sizeof(from_type), sizeof(to_type), is_signed); \
			for (int i = 0; i < GROUP; i++)                                          \
				out[i] = (to_type)clamped[i];                                    \
		} else if (TRUNCATES(from, to) && sizeof(to_type) == 8 &&                        \
			   likely(group_fits(in, sizeof(from_type), is_signed))) {               \
			for (int i = 0; i < GROUP; i++)                                          \
				out[i] = (to_type)in[i];                                         \
		} else {                                                                         \
			for (int i = 0; i < GROUP; i++)                                          \
				out[i] = write(to_type, read(in[i]));                            \
		}                                                                                \
	}                                                                                        \
                                                                                                 \
	static void from##_to_##to(void *restrict out, const void *restrict in, size_t groups)   \
	{                                                                                        \
		if (GOES_BY_F32(from, to))                                                       \
			convert_by_f32(out, to, in, from, groups);                               \
		else                                                                             \
			for (size_t at = 0; at < groups * GROUP; at += GROUP)                    \
				from##_to_##to##_group((to_type *)out + at,                      \
						       (const from_type *)in + at);              \
	}
#define DEFINE_CASTS_FROM(...) TARGETS(DEFINE_CAST, __VA_ARGS__)
SOURCES(DEFINE_CASTS_FROM)

#define CAST_ENTRY(to, to_type, write, from) [from][to] = from##_to_##to,
#define CAST_ENTRIES_FROM(from, ...) TARGETS(CAST_ENTRY, from)
static cast_kernel *const casts[DTYPE_COUNT][DTYPE_COUNT] = { SOURCES(CAST_ENTRIES_FROM) };

/* Works as odd_float() does, more quickly, for the range of numbers that f16 can hold. */
static void doubles_to_odd(void *restrict out, const void *restrict in, size_t groups)
{
	const uint64_t lost = (UINT64_C(1) << (DBL_MANT_DIG - FLT_MANT_DIG)) - 1;

	for (size_t i = 0; i < groups * GROUP; i++) {
		uint64_t bits = ((const any64 *)in)[i];
		double odd;

		bits = (bits | ((bits & lost) + lost)) & ~lost;
		memcpy(&odd, &bits, sizeof(odd));
		((float *)out)[i] = (float)odd;
	}
}

static void convert_by_f32(char *out, lt_dtype to, const char *in, lt_dtype from, size_t groups)
{
	cast_kernel *to_floats = from == LT_F64 ? doubles_to_odd : casts[from][LT_F32];
	_Alignas(VECTOR_BYTES) float floats[16 * GROUP];
	const size_t step = ARRAY_SIZE(floats) / GROUP;

	for (size_t i = 0; i < groups; i += step) {
		to_floats(floats, in + i * GROUP * dtypes[from].size, min64(step, groups - i));
		casts[LT_F32][to](out + i * GROUP * dtypes[to].size, floats,
				  min64(step, groups - i));
	}
}

static void convert(void *out, lt_dtype to, const void *in, lt_dtype from, int64_t count)
{
	size_t rest = (size_t)count % GROUP, whole = count - rest;
	vu8 padded[sizeof(double)], converted[sizeof(double)];

	if (whole)
		casts[from][to](out, in, whole / GROUP);
	if (!rest)
		return;
	memset(padded, 0, GROUP * dtypes[from].size);
	memcpy(padded, (const char *)in + whole * dtypes[from].size, rest * dtypes[from].size);
	casts[from][to](converted, padded, 1);
	memcpy((char *)out + whole * dtypes[to].size, converted, rest * dtypes[to].size);
}

const struct cast_kernels KERNELS(cast) = { convert };
