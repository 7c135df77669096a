/* SPDX-License-Identifier: MIT */
#include "onnx/operators/table.h"

static const struct {
	const char *domain;
	const struct operator_row *rows;
} families[] = {
	{ "", shape_operators },
	{ "", arithmetic_operators },
	{ "", creation_operators },
	{ "", index_operators },
	{ "", activation_operators },
	{ "", product_operators },
	{ "", reduction_operators },
	{ "", convolution_operators },
	{ "", norm_operators },
	{ "", quantized_operators },
	{ "", pooling_operators },
	{ "", attention_operators },
	{ "", control_operators },
	{ "", detection_operators },
	{ "", loss_operators },
	{ "", recurrent_operators },
	{ "", resize_operators },
	{ "", sampling_operators },
	{ "", signal_operators },
	{ "com.microsoft", microsoft_operators },
	{ "com.microsoft", microsoft_attention_operators },
	{ "com.microsoft", microsoft_quantized_operators },
	{ "com.microsoft", microsoft_recurrent_operators },
};

const struct operator_row *find_row(const struct operator_row *rows, const char *name)
{
	for (; rows->name; rows++)
		if (*rows->name == *name && same_text(rows->name, name))
			return rows;
	return NULL;
}

const struct operator_row *find_operator(const char *domain, const char *name)
{
	const struct operator_row *row = NULL;

	for (size_t i = 0; !row && i < ARRAY_SIZE(families); i++)
		if (same_text(families[i].domain, domain))
			row = find_row(families[i].rows, name);
	return row;
}

char input_kind(const struct operator_row *op, size_t position)
{
	size_t length = strlen(op->inputs);

	if (length && op->inputs[length - 1] == '*')
		return op->inputs[position < length - 1 ? position : length - 2];
	return op->inputs[position < length ? position : length];
}

lt_dtype dtype_from_onnx(int64_t type)
{
	static const lt_dtype dtypes[] = {
		[1] = LT_F32,  LT_U8,  LT_I8,  LT_U16, LT_I16, LT_I32,	       LT_I64,
		[9] = LT_BOOL, LT_F16, LT_F64, LT_U32, LT_U64, [16] = LT_BF16,
	};

	return (uint64_t)type < ARRAY_SIZE(dtypes) ? dtypes[type] : LT_NO_DTYPE;
}
