/* SPDX-License-Identifier: MIT */
/* A safetensors file is refused, or its tensors are its data, each byte once. */
#include <string.h>

#include "fuzz.h"

static uint64_t sum_of(const uint8_t *data, size_t size)
{
	uint64_t sum = size;

	for (size_t i = 0; i < size; i++)
		sum += (uint64_t)data[i] << 32;
	return sum;
}

/* False if a tensor has a dtype that the library lacks. */
static bool sum_tensors(const lt_dict *dict, uint64_t *sum)
{
	for (size_t i = 0; i < lt_dict_count(dict); i++) {
		const lt_tensor *tensor = lt_dict_get(dict, lt_dict_name(dict, i));

		if (!tensor) {
			REQUIRE(lt_error_status() == LT_ERR_DTYPE);
			lt_error_clear();
			return false;
		}
		if (lt_is_quantized(tensor))
			tensor = lt_quantized_values(tensor);
		REQUIRE(lt_is_contiguous(tensor));
		*sum += sum_of(lt_data(tensor), lt_nbytes(tensor));
	}
	return true;
}

/* An input that begins with its JSON gets the right length, up to a zero byte, put in front. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bool is_bare = size && data[0] == '{';
	uint64_t length = is_bare ? strnlen((const char *)data, size) : 0;
	const char *path = file_holding((struct bytes){ (uint8_t *)&length, is_bare ? 8 : 0 },
					(struct bytes){ data, size });
	lt_dict *dict = (size % 2 ? lt_mmap_safetensors : lt_load_safetensors)(path, NULL);
	uint64_t sum = 0;

	if (!dict) {
		require_refusal(path);
		return 0;
	}
	if (!is_bare) {
		memcpy(&length, data, sizeof(length));
		length += sizeof(length);
	}
	REQUIRE(length <= size);
	REQUIRE(!sum_tensors(dict, &sum) || sum == sum_of(data + length, size - length));
	lt_dict_free(dict);
	return 0;
}
