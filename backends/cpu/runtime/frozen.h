/* SPDX-License-Identifier: MIT */
/* Copies of a frozen operand in the form that a kernel reads, kept with its storage. */
#ifndef LT_BACKENDS_CPU_RUNTIME_FROZEN_H
#define LT_BACKENDS_CPU_RUNTIME_FROZEN_H

#include "device/backend.h"

typedef void frozen_maker(const struct device *device, void *copy, const void *context);

struct frozen_form {
	frozen_maker *make;
	const void *context;
	size_t bytes;

	/*
	 * The key and `make` together identify the copy. The key is compared bytewise, so it must
	 * contain no padding.
	 */
	const void *key;
	size_t key_bytes;
};

/*
 * Finds the copy, making it on first use. *copy is NULL if the storage already has too many, or is
 * a temporary.
 */
lt_status frozen_copy(const struct device *device, struct storage *storage,
		      const struct frozen_form *form, void **copy);

#endif
