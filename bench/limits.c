/* SPDX-License-Identifier: MIT */
/* Loops that measure the machine's limits, with the vector width that libtensor uses on it. */
#include <libtensor/device.h>
#include <string.h>

#include "native.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define TURNS (1 << 20)
#define CHAINS 12 /* enough to hide the latency, and few enough to fit in registers */
/* A thread reads this many ranges at once, which keeps more cache misses in flight. */
#define STREAMS 4

static volatile float unknown = 1;

/*
 * The asm statements hide each vector from the compiler, so that it merges no chains and drops no
 * load.
 */
#define DEFINE_LOOPS(isa, features, bytes, held, multiply_add, store)                             \
	typedef float isa##_vector __attribute__((vector_size(bytes)));                           \
                                                                                                  \
	features static double isa##_multiply(void)                                               \
	{                                                                                         \
		isa##_vector sums[CHAINS] = { 0 }, factor = sums[0] + unknown;                    \
                                                                                                  \
		for (int turn = 0; turn < TURNS; turn++)                                          \
			_Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++)                 \
			{                                                                         \
				sums[i] = multiply_add(sums[i], factor, factor);                  \
				__asm__ volatile("" : "+" held(sums[i]));                         \
			}                                                                         \
		return 2.0 * TURNS * CHAINS * (bytes) / sizeof(float);                            \
	}                                                                                         \
                                                                                                  \
	features static void isa##_stream(const float *a, const float *b, float *sums,            \
					  size_t count)                                           \
	{                                                                                         \
		size_t lanes = (bytes) / sizeof(float), part = count / STREAMS;                   \
                                                                                                  \
		for (size_t i = 0; sums && i < count; i += lanes)                                 \
			store(sums + i, *(isa##_vector *)(a + i) + *(isa##_vector *)(b + i));     \
		for (size_t i = 0; !sums && i < part; i += lanes)                                 \
			_Pragma("GCC unroll 4") for (                                             \
				int j = 0; j < STREAMS;                                           \
				j++) __asm__ volatile("" : :                                      \
						      held(*(isa##_vector *)(a + j * part + i))); \
	}

#define PLAIN_MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))

#ifdef __x86_64__
DEFINE_LOOPS(avx512, __attribute__((target("avx512f"))), 64, "v", _mm512_fmadd_ps, _mm512_stream_ps)
DEFINE_LOOPS(avx2, __attribute__((target("avx2,fma"))), 32, "x", _mm256_fmadd_ps, _mm256_stream_ps)
DEFINE_LOOPS(generic, , 16, "x", PLAIN_MULTIPLY_ADD, _mm_stream_ps)
#define CHOSEN(loop)                                       \
	(!strcmp(lt_cpu_isa(), "avx512") ? avx512_##loop : \
	 !strcmp(lt_cpu_isa(), "avx2")	 ? avx2_##loop :   \
					   generic_##loop)
#else
#define PLAIN_STORE(to, vector) (*(generic_vector *)(to) = (vector))
DEFINE_LOOPS(generic, , 16, "w", PLAIN_MULTIPLY_ADD, PLAIN_STORE)
#define CHOSEN(loop) generic_##loop
#endif

double multiply_and_add(int threads)
{
	double operations = 0;

#pragma omp parallel for num_threads(threads) reduction(+ : operations)
	for (int i = 0; i < threads; i++)
		operations += CHOSEN(multiply)();
	return operations;
}

void stream(int threads, const float *a, const float *b, float *sums, size_t count)
{
	size_t share = count / threads / 1024 * 1024;

#pragma omp parallel for num_threads(threads)
	for (int i = 0; i < threads; i++)
		CHOSEN(stream)
	(a + i * share, sums ? b + i * share : NULL, sums ? sums + i * share : NULL, share);
}
