/* SPDX-License-Identifier: MIT */
/* Prints docs/ops.md from the op table. */
#include <stdio.h>
#include <string.h>

/* clang-format off */
static const char introduction[] =
"# Elementwise ops\n"
"\n"
"<!-- `make docs` writes this page from libtensor/command/ops.def and tools/op_reference.c. -->\n"
"\n"
"Each op has three forms: `lt_add(a, b)`, `lt_add_(a, b)` in place, and `lt_add_into(out, a, b)`.\n"
"Operands broadcast and promote, and any may be a weak scalar. The headers give the special cases, such as\n"
"integer division by 0. `isclose`, `add_n`, `mul_n` and `dropout` have the three forms too, and are built\n"
"from these rows.\n"
"\n"
"## Dtypes\n"
"\n"
"| Rule | Takes | Gives |\n"
"|---|---|---|\n"
"| ANY | Any dtype | The promoted dtype |\n"
"| NUMBER | Any but bool | The promoted dtype |\n"
"| FLOAT | Any | The promoted dtype; f32 for integers and bool |\n"
"| BITS | Integers and bool | The promoted dtype |\n"
"| INTEGER | Integers | The promoted dtype |\n"
"| U64 | u64 | u64 |\n"
"| COMPARE | Any | bool |\n"
"| LOGICAL | Any, cast to bool | bool |\n"
"| SELECT | Any; `a` is cast to bool | The promoted dtype of `b` and `c` |\n"
"| MASKED | Any; `b` is cast to bool | The promoted dtype of `a` and `c` |\n"
"| ROUNDED | An integer `a`; it is computed in f64 | The dtype of `a` |\n"
"\n"
"## Accuracy\n"
"\n"
"A bound is the greatest error on the CPU, in units in the last place (ulp): 0 is exact, and 0.5 is\n"
"correctly rounded. f16 and bf16 are computed in f32 and rounded once. Where a bound is above 0.5, a GPU\n"
"may add 3 to it. CUDA's functions are NVIDIA's. Vulkan's are the library's own, as are its division and\n"
"square root; but a Vulkan device may flush subnormal numbers to zero in +, -, * and comparisons. The ulp is\n"
"that of a scale:\n"
"\n"
"| Scale | Is | Holds for |\n"
"|---|---|---|\n"
"| RESULT | The result | All operands |\n"
"| NORMAL | The result, but at least 2^-100 (f32) or 2^-996 (f64) | All operands |\n"
"| ONE | The result, but at least 1 | All operands |\n"
"| INPUT | The larger of the result and `a` | All operands |\n"
"| OPERANDS | The largest of the result and the operands | Operands below 2^60 (f32) or 2^500 (f64) |\n"
"| PARAMETERS | The larger of NORMAL and `a` | `b` and `c` from 2^-10 to 2^10 |\n"
"\n"
"The tests sample every bound. `make sweep` tries every f32 on exp, log, log1p, tanh, erf, sigmoid, gelu and silu,\n"
"at minutes apiece; `FUNCTIONS=` names others. exp, log, log1p, pow, tanh, sigmoid, gelu and f32 erf, sin and cos are the\n"
"library's own, and the other functions come from SLEEF.\n"
"\n"
"## The ops\n"
"\n"
"| Op | Meaning | Dtypes | Gradient | f32 | f64 | Scale |\n"
"|---|---|---|---|---|---|---|\n";
/* clang-format on */

#define BOUND(f32, f64, scale) f32, f64, #scale

static const struct row {
	const char *name, *rule, *gradients, *meaning;
	int arity;
	double f32_ulps, f64_ulps;
	const char *scale;
} rows[] = {
#define INTERNAL_OP(...)
#define OP(name, NAME, arity, rule, formula, gradients, bound, meaning) \
	{ #name, #rule, #gradients, meaning, arity, BOUND bound },
#include "../libtensor/command/ops.def"
};

/* A bare * would start emphasis, and a bare < a tag. */
static void print_escaped(const char *text)
{
	for (; *text; text++)
		printf("%s%c", strchr("*<", *text) ? "\\" : "", *text);
}

int main(void)
{
	fputs(introduction, stdout);
	for (const struct row *row = rows; row < rows + sizeof(rows) / sizeof(rows[0]); row++) {
		printf("| `%s(%.*s)` | ", row->name, 3 * row->arity - 2, "a, b, c");
		print_escaped(row->meaning);
		printf(" | %s | %s | %g | %g | %s |\n", row->rule,
		       strcmp(row->gradients, "(NO_GRAD)") != 0 ? "yes" : "no", row->f32_ulps,
		       row->f64_ulps, row->scale);
	}
	return fflush(stdout) != 0;
}
