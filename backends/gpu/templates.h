/* SPDX-License-Identifier: MIT */
/* The files in kernels/, as strings. */
#ifndef LT_BACKENDS_GPU_TEMPLATES_H
#define LT_BACKENDS_GPU_TEMPLATES_H

/* clang-format off */
#define FOR_EACH_TEMPLATE(X) \
	X(common) X(formulas) X(floats) X(integers) \
	X(map) X(reduce) X(scan) X(normalize) X(product) X(dots) X(pooling) \
	X(gather) X(scatter) X(sort)
/* clang-format on */

#define DECLARE_TEMPLATE(name) extern const char name##_template[];
FOR_EACH_TEMPLATE(DECLARE_TEMPLATE)

/* Defines name_template as the text of a file, whose path starts at the project's root. */
#define EMBED_TEMPLATE(name, path)                                  \
	__asm__(".pushsection .rodata\n"                            \
		".globl " #name "_template\n"                       \
		".hidden " #name "_template\n" #name "_template:\n" \
		".incbin \"" path "\"\n"                            \
		".byte 0\n"                                         \
		".popsection");

/* The values of sort.kernel's STEP. */
enum sort_step { SORT_RUNS, SORT_MERGE, SORT_SEARCH };

#endif
