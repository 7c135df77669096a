/* SPDX-License-Identifier: MIT */
/* A kernel for each row of ops.def and each of its compute dtypes. */
#include "cpu/map/tile.h"
#include "cpu/ukernels/map/formulas.h"

/*
 * A kernel prefetches this many cache lines at a time. More would fill the processor's queue of
 * cache misses, and stall the arithmetic.
 */
#define CHUNK_LINES 4

/*
 * A kernel takes one or more whole vectors and has no tail loop, so each formula is compiled once.
 */
typedef void op_kernel(char *out, const struct source *sources, size_t bytes,
		       const struct cache_hints *hints);

#define DEFINE_KERNEL(dtype, type, name, arity)                                                   \
	static void name##_##type##_kernel(char *out, const struct source *sources, size_t bytes, \
					   const struct cache_hints *hints)                       \
	{                                                                                         \
		struct source a = sources[0], b = sources[arity > 1], c = sources[arity - 1];     \
		const bool streams = hints && hints->streams;                                     \
                                                                                                  \
		for (size_t at = 0; at != bytes;) {                                               \
			size_t end = start_chunk(hints, at, bytes);                               \
                                                                                                  \
			do {                                                                      \
				type y = name##_##type((type)next(&a), (type)next(&b),            \
						       (type)next(&c));                           \
                                                                                                  \
				if (unlikely(streams))                                            \
					vstream(out + at, y);                                     \
				else                                                              \
					vstore(out + at, y);                                      \
				at += VECTOR_BYTES;                                               \
			} while (at != end);                                                      \
		}                                                                                 \
	}

/*
 * Prefetches for the chunk of results that starts at byte `at`, and returns the end of that chunk.
 */
VECTOR_INLINE size_t start_chunk(const struct cache_hints *hints, size_t at, size_t bytes)
{
	if (likely(!hints) || !hints->prefetch_count)
		return bytes;
	for (int i = 0; i < hints->prefetch_count; i++) {
		const struct prefetch *prefetch = &hints->prefetches[i];

		for (size_t line = 0; line < CHUNK_LINES; line++)
			__builtin_prefetch(prefetch->data +
					   (at / CACHE_LINE + line) * prefetch->bytes_per_line);
	}
	return min64(at + CHUNK_LINES * CACHE_LINE, bytes);
}

VECTOR_INLINE vu8 next(struct source *source)
{
	vu8 value = vload(vu8, source->data);

	source->data += (size_t)!source->uniform * VECTOR_BYTES;
	return value;
}

#define ROW(name, NAME, arity, FOR_DTYPES, formula) FOR_DTYPES(DEFINE_KERNEL, name, arity)
#include "cpu/ukernels/map/rows.def"

static op_kernel *const op_kernels[OPCODE_COUNT][DTYPE_COUNT] = {
#define KERNEL_ENTRY(dtype, type, name, opcode) [opcode][dtype] = name##_##type##_kernel,
#define ROW(name, NAME, arity, FOR_DTYPES, formula) FOR_DTYPES(KERNEL_ENTRY, name, OP_##NAME)
#include "cpu/ukernels/map/rows.def"
};

/* Stores a byte for each lane of `size` bytes: 0 if the lane's bits are all 0, and otherwise 1. */
VECTOR_INLINE void store_truths(char *out, vu8 lanes, int size)
{
#if defined(VECTOR_AVX512)
	const __m512i bits = (__m512i)lanes;
	const __mmask64 truths = size == 1 ? _mm512_test_epi8_mask(bits, bits) :
				 size == 2 ? _mm512_test_epi16_mask(bits, bits) :
				 size == 4 ? _mm512_test_epi32_mask(bits, bits) :
					     _mm512_test_epi64_mask(bits, bits);
	const __m512i bytes = _mm512_maskz_set1_epi8(truths, 1);

	memcpy(out, &bytes, VECTOR_BYTES / size);
#elif defined(VECTOR_AVX2)
	const __m256i zeros = size == 1 ? (__m256i)(lanes == 0) :
			      size == 2 ? (__m256i)((vu16)lanes == 0) :
			      size == 4 ? (__m256i)((vu32)lanes == 0) :
					  (__m256i)((vu64)lanes == 0);
	__m128i packed =
		_mm_packs_epi16(_mm256_castsi256_si128(zeros), _mm256_extracti128_si256(zeros, 1));

	for (int left = size; left > 2; left /= 2)
		packed = _mm_packs_epi16(packed, packed);
	packed = _mm_add_epi8(packed, _mm_set1_epi8(1));
	if (size == 1)
		vstore(out, (vu8)zeros + 1);
	else
		memcpy(out, &packed, VECTOR_BYTES / size);
#else
	for (int i = 0; i < VECTOR_BYTES / size; i++)
		out[i] = (size == 1 ? lanes[i] :
			  size == 2 ? ((vu16)lanes)[i] :
			  size == 4 ? ((vu32)lanes)[i] :
				      ((vu64)lanes)[i]) != 0;
#endif
}

/* A test is the kernel of a comparison that gives bool. `bytes` counts those of an operand. */
#define DEFINE_TEST(dtype, type, name, arity)                                                    \
	static void name##_##type##_test(char *out, const struct source *sources, size_t bytes,  \
					 const struct cache_hints *unused)                       \
	{                                                                                        \
		struct source a = sources[0], b = sources[arity - 1];                            \
                                                                                                 \
		_Pragma("GCC unroll 2") for (; bytes; bytes -= VECTOR_BYTES, out += LANES(type)) \
			store_truths(                                                            \
				out,                                                             \
				(vu8)name##_##type((type)next(&a), (type)next(&b), (type){ 0 }), \
				sizeof(ELEMENT(type)));                                          \
	}

#define OP(name, NAME, arity, rule, ...) TESTED_##rule(DEFINE_TEST, name, arity)
#include "command/ops.def"

static op_kernel *const test_kernels[OPCODE_COUNT][DTYPE_COUNT] = {
#define TEST_ENTRY(dtype, type, name, opcode) [opcode][dtype] = name##_##type##_test,
#define OP(name, NAME, arity, rule, ...) TESTED_##rule(TEST_ENTRY, name, OP_##NAME)
#include "command/ops.def"
};

/*
 * Pads the bytes from `start` to `end`, which are less than a vector, and runs the kernel on them.
 * Its results take `out_bytes` at `out`.
 */
static __attribute__((noinline)) void apply_to_tail(op_kernel *kernel, int arity, char *out,
						    size_t out_bytes, const struct source *sources,
						    size_t start, size_t end)
{
	size_t bytes = end - start;
	struct source tails[MAX_ARITY] = { 0 };
	vu32 padded[MAX_ARITY], result;

	for (int i = 0; i < arity; i++) {
		tails[i] = sources[i];
		if (sources[i].uniform)
			continue;
		padded[i] = bytes % 4 ? (vu32)vload_part(vu8, sources[i].data + start, bytes) :
					vload_part(vu32, sources[i].data + start, bytes / 4);
		tails[i].data = (const char *)&padded[i];
	}
	kernel((char *)&result, tails, VECTOR_BYTES, NULL);
	if (out_bytes % 4)
		vstore_part(out, (vu8)result, out_bytes);
	else
		vstore_part(out, result, out_bytes / 4);
}

static void apply(enum opcode op, lt_dtype dtype, char *out, const struct source *sources,
		  int64_t count)
{
	size_t bytes = count * dtypes[dtype].size, whole = bytes - bytes % VECTOR_BYTES;

	if (whole)
		op_kernels[op][dtype](out, sources, whole, NULL);
	if (whole < bytes)
		apply_to_tail(op_kernels[op][dtype], opcode_arity(op), out + whole, bytes - whole,
			      sources, whole, bytes);
}

static void test(enum opcode op, lt_dtype dtype, char *out, const struct source *sources,
		 int64_t count)
{
	size_t size = dtypes[dtype].size, bytes = count * size,
	       whole = bytes - bytes % VECTOR_BYTES;

	test_kernels[op][dtype](out, sources, whole, NULL);
	if (whole < bytes)
		apply_to_tail(test_kernels[op][dtype], opcode_arity(op), out + whole / size,
			      count - whole / size, sources, whole, bytes);
}

/*
 * A streaming store must be aligned, so the bytes before the first aligned vector are done apart.
 */
static void apply_with_hints(const struct cache_hints *hints, enum opcode op, lt_dtype dtype,
			     char *out, const struct source *sources, int64_t count)
{
	size_t bytes = count * dtypes[dtype].size;
	size_t start = min64(-(uintptr_t)out % VECTOR_BYTES, bytes);
	size_t end = bytes - (bytes - start) % VECTOR_BYTES;
	op_kernel *kernel = op_kernels[op][dtype];
	struct source middle[MAX_ARITY] = { 0 };

	for (int i = 0; i < opcode_arity(op); i++) {
		middle[i] = sources[i];
		middle[i].data += sources[i].uniform ? 0 : start;
	}
	if (start)
		apply_to_tail(kernel, opcode_arity(op), out, start, sources, 0, start);
	if (start < end)
		kernel(out + start, middle, end - start, hints);
	if (end < bytes)
		apply_to_tail(kernel, opcode_arity(op), out + end, bytes - end, sources, end,
			      bytes);
}

const struct elementwise_kernels KERNELS(elementwise) = { apply, apply_with_hints, test };
