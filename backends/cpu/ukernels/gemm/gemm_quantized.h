/* SPDX-License-Identifier: MIT */
/* Reading i8 weights as exactly the floats that lt_dequantize() makes. gemm.c includes it. */

enum b_form { B_PLAIN, B_SCALED, B_SHIFTED /* a zero point is subtracted first */ };

struct channel {
	vf32 scale;
	vi32 zero_point;
};

VECTOR_INLINE struct channel channel_of(const struct gemm_quantization *quantization,
					int64_t column)
{
	int64_t at = column * quantization->stride;

	return (struct channel){ vsplat(vf32, quantization->scales[at]),
				 vsplat(vi32, quantization->zero_points[at]) };
}

static bool has_zero_points(const struct gemm_quantization *quantization, int64_t columns)
{
	int8_t any = 0;

	for (int64_t j = 0; j < (quantization->stride ? columns : 1); j++)
		any |= quantization->zero_points[j];
	return any;
}

VECTOR_INLINE vi32 load_widened(const char *from)
{
#if defined(VECTOR_AVX512)
	return (vi32)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i_u *)from));
#elif defined(VECTOR_AVX2)
	return (vi32)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i_u *)from));
#else
	vi32 values;

	for (int i = 0; i < LANES(vi32); i++)
		values[i] = (int8_t)from[i];
	return values;
#endif
}

/* Dequantizes `count` values. The remaining lanes are zero. */
VECTOR_INLINE vf32 load_dequantized(const char *from, int count, struct channel channel,
				    enum b_form form)
{
	char part[LANES(vi32)];
	vi32 values;

	if (count < LANES(vi32)) {
		memset(part, form == B_SHIFTED ? channel.zero_point[0] : 0, sizeof(part));
		from = memcpy(part, from, count);
	}
	values = load_widened(from);
	if (form == B_SHIFTED)
		values -= channel.zero_point;
	return __builtin_convertvector(values, vf32) * channel.scale;
}

/* This writes whole vectors, so `to` needs room past `count`. */
VECTOR_INLINE void dequantize(float *to, const char *from, int64_t count, struct channel channel)
{
	int64_t p;

	for (p = 0; p + LANES(vf32) <= count; p += LANES(vf32))
		vstore(to + p, load_dequantized(from + p, LANES(vf32), channel, B_SHIFTED));
	if (p < count)
		vstore(to + p, load_dequantized(from + p, (int)(count - p), channel, B_SHIFTED));
}
