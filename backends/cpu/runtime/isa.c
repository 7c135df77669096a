/* SPDX-License-Identifier: MIT */
/* Choosing the instruction set at run time. */
#include "cpu/runtime/isa.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "device/backend.h"

enum isa cpu_isa;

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

lt_status isa_choose(void)
{
	const char *wanted = getenv("LT_CPU_ISA");
	enum isa best = best_isa();

	cpu_isa = best;
	if (!wanted || !*wanted)
		return LT_OK;
	for (cpu_isa = ISA_generic; cpu_isa <= best; cpu_isa++)
		if (!strcmp(wanted, names[cpu_isa]))
			return LT_OK;
	return fail(
		LT_ERR_UNAVAILABLE, NULL,
		"LT_CPU_ISA=%s: not an instruction set that this processor runs (its best is %s)",
		wanted, names[best]);
}
