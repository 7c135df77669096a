/* SPDX-License-Identifier: MIT */
/* Reading attention's operands into scratch space. attention.c includes it. */

typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2), aligned(2), may_alias));

VECTOR_INLINE vu32 load_extended(const void *from)
{
#if defined(VECTOR_AVX512)
	return (vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
#elif defined(VECTOR_AVX2)
	return (vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
#else
	return __builtin_convertvector(*(const halves *)from, vu32);
#endif
}

VECTOR_INLINE vf32 load_f16(const void *from)
{
#if defined(VECTOR_AVX512)
	return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif defined(VECTOR_AVX2)
	return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(VECTOR_NEON)
	return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
	vf32 floats;

	cast_kernels()->convert(&floats, LT_F32, from, LT_F16, WIDTH);
	return floats;
#endif
}

VECTOR_INLINE vf32 load_floats(const void *from, lt_dtype dtype)
{
	if (dtype == LT_F32)
		return vload(vf32, from);
	return dtype == LT_F16 ? load_f16(from) : (vf32)(load_extended(from) << 16);
}

VECTOR_INLINE void widen_row(float *to, const char *row, int64_t width, int64_t step, float scale,
			     lt_dtype dtype)
{
	const int size = dtype == LT_F32 ? 4 : 2;
	int64_t i = 0;

	if (unlikely(!row)) {
		memset(to, 0, round_up(width, WIDTH) * sizeof(float));
		return;
	}
	if (likely(step == size)) {
#pragma GCC unroll 2
		for (; i + WIDTH <= width; i += WIDTH)
			vstore(to + i, load_floats(row + i * size, dtype) * scale);
	}
	for (; i < width; i += WIDTH) {
		_Alignas(VECTOR_BYTES) char gathered[VECTOR_BYTES] = { 0 };
		int lanes = (int)min64(WIDTH, width - i);

#pragma GCC unroll 1
		for (int lane = 0; lane < lanes; lane++)
			memcpy(gathered + lane * size, row + (i + lane) * step, size);
		vstore(to + i, load_floats(gathered, dtype) * scale);
	}
}

VECTOR_INLINE void pack_dtype(struct matrix to, struct row_list from, float scale, lt_dtype dtype)
{
	for (int64_t i = 0; i < from.count; i++)
		widen_row(matrix_row(to, i), from.rows[i], from.width, from.step, scale, dtype);
}

static void pack(struct matrix to, const struct row_list *from, float scale)
{
	if (from->dtype == LT_F32)
		pack_dtype(to, *from, scale, LT_F32);
	else if (from->dtype == LT_F16)
		pack_dtype(to, *from, scale, LT_F16);
	else
		pack_dtype(to, *from, scale, LT_BF16);
}

/* Fills each 128-bit part of a vector from a row of its own: rows[0], rows[4] and so on. */
VECTOR_INLINE vf32 load_quads(const float *const *rows, int64_t column)
{
#if defined(VECTOR_AVX512)
	__m512 quads = _mm512_castps128_ps512(_mm_loadu_ps(rows[0] + column));

	quads = _mm512_insertf32x4(quads, _mm_loadu_ps(rows[4] + column), 1);
	quads = _mm512_insertf32x4(quads, _mm_loadu_ps(rows[8] + column), 2);
	return _mm512_insertf32x4(quads, _mm_loadu_ps(rows[12] + column), 3);
#elif defined(VECTOR_AVX2)
	return _mm256_loadu2_m128(rows[4] + column, rows[0] + column);
#else
	vf32 quads;

	for (int i = 0; i < WIDTH; i += 4)
		memcpy((float *)&quads + i, rows[i] + column, 4 * sizeof(float));
	return quads;
#endif
}

/* Interleaves two lanes of `a` and of `b`, from lane `first` on, within each 128-bit part. */
#define ZIP_QUAD(at) (at), WIDTH + (at), (at) + 1, WIDTH + (at) + 1
#if VECTOR_BYTES == 64
#define ZIP_LANES(at) ZIP_QUAD(at), ZIP_QUAD((at) + 4), ZIP_QUAD((at) + 8), ZIP_QUAD((at) + 12)
#elif VECTOR_BYTES == 32
#define ZIP_LANES(at) ZIP_QUAD(at), ZIP_QUAD((at) + 4)
#else
#define ZIP_LANES(at) ZIP_QUAD(at)
#endif
#define ZIP(a, b, first) __builtin_shufflevector(a, b, ZIP_LANES(first))

/* Transposes WIDTH rows, four columns at a time. */
VECTOR_INLINE void transpose(struct matrix to, const float *const *rows, int64_t width)
{
	for (int64_t i = 0; i < width; i += 4) {
		vf32 a = load_quads(rows, i), b = load_quads(rows + 1, i);
		vf32 c = load_quads(rows + 2, i), d = load_quads(rows + 3, i);
		vf32 ac_low = ZIP(a, c, 0), ac_high = ZIP(a, c, 2);
		vf32 bd_low = ZIP(b, d, 0), bd_high = ZIP(b, d, 2);

		vstore(matrix_row(to, i), ZIP(ac_low, bd_low, 0));
		vstore(matrix_row(to, i + 1), ZIP(ac_low, bd_low, 2));
		vstore(matrix_row(to, i + 2), ZIP(ac_high, bd_high, 0));
		vstore(matrix_row(to, i + 3), ZIP(ac_high, bd_high, 2));
	}
}

static void pack_transposed(struct matrix to, const struct row_list *from, struct matrix spare)
{
	bool is_direct = from->dtype == LT_F32 && from->step == sizeof(float) && !(from->width % 4);

	if (is_direct)
		memset(spare.data, 0, from->width * sizeof(float));
	for (int64_t first = 0; first < from->count; first += WIDTH) {
		struct row_list group = *from;
		const float *rows[WIDTH];

		group.rows += first;
		group.count = min64(WIDTH, from->count - first);
		if (!is_direct)
			pack(spare, &group, 1);
		for (int i = 0; i < WIDTH; i++) {
			if (i >= group.count || !group.rows[i])
				rows[i] = spare.data;
			else
				rows[i] = is_direct ? (const float *)group.rows[i] :
						      matrix_row(spare, i);
		}
		transpose(submatrix(to, 0, first), rows, from->width);
	}
}

/* Returns a bit for each of 8 bytes, which is set unless the byte is 0. */
VECTOR_INLINE uint64_t nonzero_bytes(const void *bytes)
{
	const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	word = le64toh(word);
	/* The sum sets a byte's top bit, and the product gathers those bits in the top byte. */
	return ((((word & low_bits) + low_bits) | word) & ~low_bits) * 0x0002040810204081 >> 56;
}

static key_set unmasked_keys(const struct row_list *mask)
{
	const char *flags = mask->rows[0];
	uint64_t words[KEY_BLOCK / 64] = { 0 };
	char copy[KEY_BLOCK];

	if (mask->dtype != LT_BOOL) {
		float biases[KEY_BLOCK] = { 0 };

		pack((struct matrix){ biases }, mask, 1);
		for (int i = 0; i < KEY_BLOCK; i++)
			copy[i] = (char)(biases[i] != -INFINITY);
		flags = copy;
	} else if (mask->step != 1 || mask->width < KEY_BLOCK) {
		memset(copy, 0, sizeof(copy));
		for (int i = 0; i < mask->width; i++)
			copy[i] = flags[i * mask->step];
		flags = copy;
	}
	UNROLLED
	for (int i = 0; i < KEY_BLOCK; i += 8)
		words[i / 64] |= nonzero_bytes(flags + i) << i % 64;
	return ((key_set)words[1] << 64 | words[0]) & first_keys((int)mask->width);
}

VECTOR_INLINE vi32 non_finite_lanes(vf32 a)
{
	return (vi32)abs_f32(a) > (vi32)lit(FLT_MAX);
}

static bool is_finite(struct matrix matrix, int64_t rows, int64_t columns)
{
	vi32 found = { 0 };

	for (int64_t i = 0; i < rows; i++)
		for (int64_t j = 0; j < columns; j += WIDTH)
			found |= non_finite_lanes(vload(vf32, matrix_row(matrix, i) + j));
	return !vany(found);
}

static void zero_non_finite(struct matrix matrix, int64_t rows, int64_t columns)
{
	for (int64_t i = 0; i < rows; i++) {
		for (int64_t j = 0; j < columns; j += WIDTH) {
			vf32 a = vload(vf32, matrix_row(matrix, i) + j);

			vstore(matrix_row(matrix, i) + j, pick(non_finite_lanes(a), lit(0), a));
		}
	}
}
