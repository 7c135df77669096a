/* SPDX-License-Identifier: MIT */
/* What the libFuzzer targets share. */
#ifndef LT_TESTS_FUZZ_H
#define LT_TESTS_FUZZ_H

#include <libtensor/tensor.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                  \
	((condition) ? (void)0 :                                                            \
		       (fprintf(stderr, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition, \
				lt_error_message()),                                        \
			abort()))

struct bytes {
	const uint8_t *data;
	size_t size;
};

/* The path of a file that holds the two parts, until the next call. */
const char *file_holding(struct bytes first, struct bytes second);

/* A larger mapping fails, as if memory had run out. There is no limit at first. */
extern size_t max_mapping_bytes;

/* A loader has refused a file: the error must blame that, and name it. */
void require_refusal(const char *path);

#endif
