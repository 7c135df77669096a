/* SPDX-License-Identifier: MIT */
/* An npy file is refused, or its tensor holds the file's last bytes, in either byte order. */
#include <string.h>

#include "fuzz.h"

static bool is_swapped(const uint8_t *a, const uint8_t *b, size_t bytes, size_t element)
{
	for (size_t i = 0; i < bytes; i++)
		if (a[i] != b[i ^ (element - 1)])
			return false;
	return true;
}

/*
 * An input that begins with its header gets the mark and the right length, to a newline, in front.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *newline = size && data[0] == '{' ? memchr(data, '\n', size) : NULL;
	size_t length = newline ? newline + 1 - data : 0, bytes;
	uint8_t prefix[] = { 0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, length, length >> 8 };
	const char *path = file_holding((struct bytes){ prefix, newline ? sizeof(prefix) : 0 },
					(struct bytes){ data, size });
	lt_tensor *x = (size % 2 ? lt_mmap_npy : lt_load_npy)(path, NULL);

	if (!x) {
		require_refusal(path);
		return 0;
	}
	bytes = lt_nbytes(x);
	REQUIRE(bytes < size);
	data += size - bytes;
	REQUIRE(!bytes || !memcmp(lt_data(x), data, bytes) ||
		is_swapped(lt_data(x), data, bytes, lt_dtype_size(lt_dtype_of(x))));
	lt_release(x);
	return 0;
}
