/* SPDX-License-Identifier: MIT */
/* Choosing the files of math/ that a kernel needs. The compiler drops their uncalled functions. */
#include "vulkan/math.h"

#include <stdbool.h>
#include <string.h>

#include "gpu/templates.h"

/* Each file is listed with all the files that it depends on, which come earlier in the list. */
#define FOR_EACH_FILE(X)                                         \
	X(bits, 0)                                               \
	X(rounding, BIT(bits))                                   \
	X(pairs, BIT(bits))                                      \
	X(constants, BIT(bits))                                  \
	X(exponentials, BIT(bits) | BIT(pairs) | BIT(constants)) \
	X(trigonometry, BIT(bits) | BIT(pairs) | BIT(constants)) \
	X(logarithms, BIT(bits) | BIT(rounding) | BIT(pairs) | BIT(constants) | BIT(exponentials))

#define BIT(name) (1u << FILE_##name)
#define NUMBER(name, needs) FILE_##name,
#define EMBED(name, needs)                                                   \
	EMBED_TEMPLATE(math_##name, "backends/vulkan/math/" #name ".kernel") \
	DECLARE_TEMPLATE(math_##name)
#define ROW(name, needs) { math_##name##_template, BIT(name) | (needs) },

enum { FOR_EACH_FILE(NUMBER) FILE_COUNT };

FOR_EACH_FILE(EMBED)

static const struct {
	const char *text;
	unsigned needs;
} files[] = { FOR_EACH_FILE(ROW) };

static bool mentions(const char *kernel, const char *before, const char *word, const char *after)
{
	char phrase[64];

	snprintf(phrase, sizeof(phrase), "%s%s%s", before, word, after);
	return strstr(kernel, phrase);
}

/*
 * Returns true if the kernel calls a function of `file`. Formulas call math_exp() as fn_exp(), and
 * templates call it as MATH(exp)().
 */
static bool calls_into(const char *kernel, const char *file)
{
	static const char definition[] = "\nREAL math_";
	char name[16];

	while ((file = strstr(file, definition))) {
		file += strlen(definition);
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(file, "("), file);
		if (mentions(kernel, "fn_", name, "(") || mentions(kernel, "MATH(", name, ")"))
			return true;
	}
	return false;
}

static void write_files(FILE *out, const char *kernel, const char *type, unsigned chosen)
{
	if (!mentions(kernel, "#define TYPE ", type, "\n") &&
	    !mentions(kernel, "_WIDE ", type, "\n"))
		return;
	fprintf(out, "#define BY_TYPE(for_f32, for_f64) for_%s\n", type);
	for (int i = 0; i < FILE_COUNT; i++)
		if (chosen >> i & 1)
			fputs(files[i].text, out);
	fputs("#undef BY_TYPE\n", out);
}

void vulkan_write_math(FILE *out, const char *kernel)
{
	unsigned chosen = 0;

	for (int i = 0; i < FILE_COUNT; i++)
		if (calls_into(kernel, files[i].text))
			chosen |= files[i].needs;
	write_files(out, kernel, "f32", chosen);
	write_files(out, kernel, "f64", chosen);
}
