/* SPDX-License-Identifier: MIT */
/* Choosing the instruction set at run time. */
#include "cpu/runtime/isa.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "device/backend.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

enum isa cpu_isa;
unsigned cpu_features;

#define ISA_NAME(isa, unused) #isa,
static const char *const names[] = { FOR_EACH_ISA(ISA_NAME, ) };

const char *cpu_isa_name(void)
{
	return names[cpu_isa];
}

/* The levels are those that mk/library.mk compiles for, and each includes the ones before it. */
static enum isa best_isa(void)
{
#ifdef __x86_64__
	__builtin_cpu_init();
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
		return ISA_generic;
	if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
	    !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl"))
		return ISA_avx2;
	return ISA_avx512;
#elif defined(__aarch64__)
	return ISA_neon;
#else
	return ISA_generic;
#endif
}

/* Returns the features with which `isa` multiplies narrow numbers directly on this processor. */
static unsigned dot_features(enum isa isa)
{
#ifdef __x86_64__
	enum { LEAF = 7, SUBLEAF = 1, AVX_VNNI_IN_EAX = 1 << 4 };
	unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

	__get_cpuid_count(LEAF, SUBLEAF, &eax, &ebx, &ecx, &edx);
	if (isa == ISA_avx2 && eax & AVX_VNNI_IN_EAX)
		return FEATURE_AVX_VNNI;
	/* On Intel's cores, one bf16 instruction is slower than two f32 multiply-adds. */
	if (isa == ISA_avx512 && __builtin_cpu_supports("avx512vnni"))
		return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd") ?
			       FEATURE_AVX512_VNNI | FEATURE_AVX512_BF16 :
			       FEATURE_AVX512_VNNI;
#elif defined(__aarch64__)
	if (isa == ISA_neon && getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
		return FEATURE_NEON_DOT;
#endif
	return 0;
}

/* $LT_CPU_ISA names a set, and allows that set's dot products only if "+dot" follows. */
lt_status isa_choose(void)
{
	const char *wanted = getenv("LT_CPU_ISA");
	enum isa best = best_isa();

	cpu_isa = best;
	cpu_features = dot_features(best);
	if (!wanted || !*wanted)
		return LT_OK;
	for (cpu_isa = ISA_generic; cpu_isa <= best; cpu_isa++) {
		size_t length = strlen(names[cpu_isa]);

		if (strncmp(wanted, names[cpu_isa], length) != 0)
			continue;
		cpu_features = strcmp(wanted + length, "+dot") ? 0 : dot_features(cpu_isa);
		if (!wanted[length] || cpu_features)
			return LT_OK;
	}
	return fail(
		LT_ERR_UNAVAILABLE, NULL,
		"LT_CPU_ISA=%s: not an instruction set that this processor runs (its best is %s%s)",
		wanted, names[best], dot_features(best) ? "+dot" : "");
}
