/* SPDX-License-Identifier: MIT */
/* What loading and saving safetensors share. */
#include "formats/safetensors.h"

#include <inttypes.h>

#include "core/error.h"

const char *const safetensors_dtype_names[DTYPE_COUNT] = {
	[LT_BOOL] = "BOOL", [LT_I8] = "I8",   [LT_I16] = "I16", [LT_I32] = "I32", [LT_I64] = "I64",
	[LT_U8] = "U8",	    [LT_U16] = "U16", [LT_U32] = "U32", [LT_U64] = "U64", [LT_F16] = "F16",
	[LT_BF16] = "BF16", [LT_F32] = "F32", [LT_F64] = "F64",
};

/*
 * Counts the JSON values inside the outermost one: each follows a comma or an opening bracket. The
 * loop has no branch to mispredict, so no choice of text can make it slow.
 */
static size_t count_values(const char *json, size_t bytes)
{
	static const uint8_t precedes_value[256] = { [','] = 1, ['['] = 1, ['{'] = 1 };
	unsigned int in_string = 0, is_escaped = 0;
	size_t count = 0;

	for (size_t i = 0; i < bytes; i++) {
		uint8_t letter = json[i];

		count += precedes_value[letter] & ~in_string;
		in_string ^= (letter == '"') & ~is_escaped;
		is_escaped = (letter == '\\') & in_string & ~is_escaped;
	}
	return count;
}

lt_status safetensors_check_header(const char *op, uint64_t bytes, size_t values)
{
	if (bytes > MAX_HEADER_BYTES)
		return fail(LT_ERR_LIMIT, op,
			    "a header of %" PRIu64 " bytes or more is past the limit of %d", bytes,
			    MAX_HEADER_BYTES);
	if (values > MAX_HEADER_VALUES)
		return fail(LT_ERR_LIMIT, op,
			    "a header of %zu JSON values is past the limit of %d (split the file)",
			    values, MAX_HEADER_VALUES);
	return LT_OK;
}

lt_status safetensors_measure_header(const char *op, const char *header, uint64_t bytes,
				     size_t *values)
{
	TRY(safetensors_check_header(op, bytes, 0));
	*values = count_values(header, bytes);
	return safetensors_check_header(op, bytes, *values);
}

lt_status safetensors_fail_for_tensor(const char *op, const char *name)
{
	record_error(failed(), 0, op, "tensor \"%.200s\": %s", name, lt_last_error()->text);
	return failed();
}
