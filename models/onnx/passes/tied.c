/* SPDX-License-Identifier: MIT */
/*
 * A language model's table of embeddings is often its last weight too. One packed copy serves both.
 */
#include "onnx/operators/call.h"
#include "onnx/passes/rewrite.h"

/* Folding the Transpose would hide that the two uses are of one weight. */
static lt_status absorb_transpose(lt_model *model, const struct rewrite *rewrite,
				  const struct match *match)
{
	static const int64_t yes = 1;
	static const struct attribute transposed = { "transB", INTEGER, 1, .integers = &yes };
	struct integers order = integers_attribute(matched(match, 't')->producer, "perm");
	struct value *weight = matched(match, 'W');

	if (weight->uses == 1 || lt_ndim(weight->constant) != 2 ||
	    !is_float(lt_dtype_of(weight->constant)) ||
	    (order.count && (order.count != 2 || order.at[0] != 1 || order.at[1] != 0)))
		return LT_OK;
	match->root->op = find_operator("com.microsoft", "FusedMatMul");
	match->root->attributes = (struct list){ (void *)&transposed, 1 };
	return set_input(model, match->root, 1, weight);
}

static lt_status share_packed_table(lt_model *model, const struct rewrite *rewrite,
				    const struct match *match)
{
	const struct value *table = matched(match, 'W');
	struct value *packed = table->forms[PACKED];

	if (!packed || lt_dtype_of(packed->constant) != lt_dtype_of(table->constant) ||
	    integer_attribute(match->root, "axis", 0))
		return LT_OK;
	return set_input(model, match->root, 0, packed);
}

const struct rewrite early_rewrites[] = {
	{ "MatMul(x, t=Transpose(W))", absorb_transpose },
	{ NULL },
};

const struct rewrite late_rewrites[] = {
	{ "Gather(W)", share_packed_table },
	{ NULL },
};
