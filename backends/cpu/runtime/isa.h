/* SPDX-License-Identifier: MIT */
/*
 * Instruction sets. Each C file in ukernels/ is compiled once for each set, which the macro ISA
 * names.
 */
#ifndef LT_BACKENDS_CPU_RUNTIME_ISA_H
#define LT_BACKENDS_CPU_RUNTIME_ISA_H

#include <libtensor/error.h>

#ifdef __x86_64__
#define FOR_EACH_ISA(X, argument) X(generic, argument) X(avx2, argument) X(avx512, argument)
#elif defined(__aarch64__)
#define FOR_EACH_ISA(X, argument) X(generic, argument) X(neon, argument)
#else
#define FOR_EACH_ISA(X, argument) X(generic, argument)
#endif

#define ISA_ENUMERATOR(isa, unused) ISA_##isa,
enum isa { FOR_EACH_ISA(ISA_ENUMERATOR, ) ISA_COUNT };

/*
 * The best set that the processor has, or the one in $LT_CPU_ISA. It is set before any command
 * runs.
 */
extern enum isa cpu_isa;

/* A processor may have these instructions beside its set. A micro-kernel says which it needs. */
enum feature {
	FEATURE_AVX_VNNI = 1,
	FEATURE_AVX512_VNNI = 2,
	FEATURE_NEON_DOT = 4,
	FEATURE_AVX512_BF16 = 8,
};

/* The features that the processor has, less those that $LT_CPU_ISA leaves out. */
extern unsigned cpu_features;

/*
 * Each C file in ukernels/ exports one table: `const struct cast_kernels KERNELS(cast) = { ... };`.
 */
#define KERNELS(name) KERNELS_OF(name, ISA)
#define KERNELS_OF(name, isa) KERNELS_PASTED(name, isa)
#define KERNELS_PASTED(name, isa) name##_kernels_##isa

/*
 * Put this after `struct name_kernels`. It defines name_kernels(), which returns cpu_isa's table.
 */
#define DECLARE_KERNELS(name)                                                        \
	FOR_EACH_ISA(KERNELS_EXTERN, name)                                           \
	static inline const struct name##_kernels *name##_kernels(void)              \
	{                                                                            \
		static const struct name##_kernels *const tables[] = { FOR_EACH_ISA( \
			KERNELS_ADDRESS, name) };                                    \
		return tables[cpu_isa];                                              \
	}
#define KERNELS_EXTERN(isa, name) extern const struct name##_kernels name##_kernels_##isa;
#define KERNELS_ADDRESS(isa, name) &name##_kernels_##isa,

lt_status isa_choose(void);

#endif
