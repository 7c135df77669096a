/* SPDX-License-Identifier: MIT */
#include "onnx/batch_rules.h"

#include "onnx/operators/call.h"

struct rule {
	const char *operators; /* each has a space on both sides */
	/*
	 * Each input has a letter, and the last letter stands for any further inputs:
	 *   r  it holds the rows
	 *   s  it is the same in both walks
	 *   e  it is either of those
	 *   c  it is a constant weight, whose products add in one order for any number of rows
	 *   a  it is anything that is known, since it only decides the result's shape
	 */
	const char *inputs;
	bool (*holds)(const struct step *step); /* for each output; NULL if shapes say enough */
};

static const struct operand left_out = { { LT_NONE, LT_NONE }, SAME, true };

static const struct operand *input(const struct step *step, size_t position)
{
	return position < step->node->input_count ? &step->in[position] : &left_out;
}

static int rank_of(const struct operand *x)
{
	return lt_ndim(x->tensors[ALONE]);
}

static int axes_after_rows(const struct operand *x)
{
	return rank_of(x) - 1 - x->role;
}

static int64_t extent_of_row(const struct operand *x)
{
	return lt_dim(x->tensors[ALONE], x->role);
}

static int from_start(int64_t axis, const struct operand *x)
{
	return (int)(axis < 0 ? axis + rank_of(x) : axis);
}

static bool is_named(const struct node *node, const char *names)
{
	size_t length = strlen(node->op->name);

	for (const char *at = names; (at = strstr(at, node->op->name)); at += length)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

static bool are_equal(const lt_tensor *a, const lt_tensor *b)
{
	const void *x = a && b ? host_elements(a, lt_dtype_of(a)) : NULL;
	const void *y = x ? host_elements(b, lt_dtype_of(b)) : NULL;

	return y && lt_nbytes(a) == lt_nbytes(b) && !memcmp(x, y, lt_nbytes(a));
}

/* Returns the one axis that the batch has made `rows` times as long, or SAME, or UNRELATED. */
static int role_by_shape(const struct operand *x, int64_t rows)
{
	lt_shape alone = lt_shape_of(x->tensors[ALONE]), batch = lt_shape_of(x->tensors[BATCH]);
	int role = alone.ndim == batch.ndim ? SAME : UNRELATED;

	for (int i = 0; role != UNRELATED && i < alone.ndim; i++) {
		bool has_grown = batch.dims[i] % rows == 0 && batch.dims[i] / rows == alone.dims[i];

		if (batch.dims[i] != alone.dims[i])
			role = role == SAME && has_grown ? i : UNRELATED;
	}
	return role;
}

/* Returns whether each row's part of a known value is the single row's, plus `stride` for each. */
static bool repeats(const struct operand *x, int axis, int64_t rows, const lt_tensor *stride)
{
	int64_t extent = lt_dim(x->tensors[ALONE], axis);
	lt_tensor *expected = x->tensors[ALONE];

	for (int64_t i = 0; i < rows; i++) {
		if (!are_equal(lt_slice(x->tensors[BATCH], axis, i * extent, (i + 1) * extent, 1),
			       expected))
			return false;
		expected = plus(expected, stride);
	}
	return true;
}

int role_of(const struct operand *x, int64_t rows)
{
	int role = role_by_shape(x, rows);

	if (!x->is_known)
		return role == SAME ? UNRELATED : role;
	if (role == SAME)
		return are_equal(x->tensors[ALONE], x->tensors[BATCH]) ? SAME : UNRELATED;
	return role >= 0 && repeats(x, role, rows, LT_NONE) ? role : UNRELATED;
}

static bool has_no_negative(struct integers list)
{
	for (int64_t i = 0; list.at && i < list.count; i++)
		if (list.at[i] < 0)
			return false;
	return list.at;
}

/* A reshape keeps the rows apart if as many elements lie before their axis as did. */
static bool keeps_order(const struct step *step)
{
	return extent_between(lt_shape_of(step->in->tensors[ALONE]), 0, step->in->role) ==
	       extent_between(lt_shape_of(step->out->tensors[ALONE]), 0, step->out->role);
}

static bool keeps_extent(const struct step *step)
{
	return step->in->role == step->out->role &&
	       extent_of_row(step->in) == extent_of_row(step->out);
}

static bool slices_forwards(const struct step *step)
{
	return keeps_extent(step) && has_no_negative(integers_of(input(step, 4)->tensors[ALONE]));
}

static bool pads_outwards(const struct step *step)
{
	return keeps_extent(step) &&
	       has_no_negative(find_attribute(step->node, "pads") ?
				       integers_attribute(step->node, "pads") :
				       integers_of(input(step, 1)->tensors[ALONE]));
}

static bool has_rows_first(const struct step *step)
{
	for (size_t i = 0; i < step->node->input_count; i++)
		if (step->in[i].role >= 0 &&
		    (step->in[i].role || extent_of_row(&step->in[i]) != extent_of_row(step->out)))
			return false;
	return step->out->role == 0;
}

/* MaxPool's positions count through the batch, and a batch norm in training averages over it. */
static bool treats_images_alone(const struct step *step)
{
	return has_rows_first(step) && (step->node->output_count < 2 || !step->node->outputs[1]) &&
	       !integer_attribute(step->node, "training_mode", 0);
}

/* A scale such as 1.02 leaves a small batch as long as it was, and yet blends its rows. */
static bool scales_rows(const struct step *step)
{
	const struct node *node = step->node;
	const struct attribute *given = find_attribute(node, "scales");
	struct integers axes = integers_attribute(node, "axes");
	struct reals scales =
		given ? (struct reals){ given->reals, (int64_t)given->count } :
			reals_of(input(step, node->opset < 11 ? 1 : 2)->tensors[ALONE]);

	if (!scales.at || !axes.at)
		return true;
	for (int64_t i = 0; i < scales.count; i++)
		if (from_start(i < axes.count ? axes.at[i] : i, step->in) == 0 && scales.at[i] != 1)
			return true;
	return false;
}

static bool resizes_images(const struct step *step)
{
	const struct node *node = step->node;

	return has_rows_first(step) && extent_of_row(step->in) == 1 && !scales_rows(step) &&
	       strncmp(text_attribute(node, "coordinate_transformation_mode", ""), "tf_", 3) &&
	       same_text(text_attribute(node, "keep_aspect_ratio_policy", "stretch"), "stretch");
}

/* Returns whether the attribute "axis" names another axis than that of the rows. */
static bool spares_rows(const struct step *step)
{
	int64_t axis =
		integer_attribute(step->node, "axis", is_named(step->node, " TopK ") ? -1 : 0);

	return from_start(axis, step->in) != step->in->role;
}

static bool runs_along_other_axis(const struct step *step)
{
	struct integers axis = integers_of(input(step, 1)->tensors[ALONE]);

	return axis.at && axis.count == 1 && from_start(*axis.at, step->in) != step->in->role;
}

/* Some of these operators take in every axis from theirs on, so the rows must come before it. */
static bool works_within_rows(const struct step *step)
{
	bool is_old =
		step->node->opset < 13 && is_named(step->node, " Softmax LogSoftmax Hardmax ");

	return step->out->role <
	       from_start(integer_attribute(step->node, "axis", is_old ? 1 : -1), step->out);
}

/* The right operand is a weight, or else each row has matrices of its own on both sides. */
static bool multiplies_apart(const struct step *step)
{
	const struct operand *a = input(step, 0), *b = input(step, 1);

	return constant_of(step->node, 1) ||
	       (b->role >= 0 && !b->is_known && axes_after_rows(a) >= 2 &&
		axes_after_rows(a) == axes_after_rows(b));
}

static bool attends_apart(const struct step *step)
{
	struct integers axis = integers_of(input(step, 5)->tensors[ALONE]);
	int after = axes_after_rows(step->out);

	for (size_t i = 0; i < 4; i++)
		if (input(step, i)->role >= 0 && axes_after_rows(input(step, i)) != after)
			return false;
	return after >= 2 && axis.at && axis.count == 1 &&
	       from_start(*axis.at, step->out) > step->out->role;
}

/* Microsoft's Attention begins at opset 1. The standard's aligns its mask at the last axis. */
static bool has_mask_by_rows(const struct step *step)
{
	const struct operand *mask = input(step, 3);

	if (step->node->op->first_opset == 1)
		return has_rows_first(step) && constant_of(step->node, 1) &&
		       input(step, 2)->role == SAME && input(step, 4)->role == SAME;
	return has_rows_first(step) && input(step, 1)->role == 0 && input(step, 2)->role == 0 &&
	       (mask->role == SAME || rank_of(mask) == 4);
}

/*
 * Exporters read a mask with indices that name each row by its number. Each row's indices must be
 * the single row's, moved on by `stride`. None may be negative, or reach the next row.
 */
static bool indexes_own_row(const struct step *step, const lt_tensor *stride)
{
	const struct operand *index = input(step, 1);
	int axis = index->is_known ? role_by_shape(index, step->rows) : UNRELATED;
	lt_tensor *room;

	if (axis < 0 || !repeats(index, axis, step->rows, stride))
		return false;
	room = lt_sub(lt_sub(stride, lt_int(1)), index->tensors[ALONE]);
	return has_no_negative(integers_of(index->tensors[ALONE])) &&
	       has_no_negative(integers_of(lt_mul(room, lt_sign(stride))));
}

static bool gathers_apart(const struct step *step)
{
	if (step->in->role == SAME)
		return input(step, 1)->role >= 0;
	if (spares_rows(step))
		return input(step, 1)->role == SAME;
	return indexes_own_row(step, lt_int(extent_of_row(step->in)));
}

static bool gathers_tuples_apart(const struct step *step)
{
	lt_tensor *places = lt_arange(lt_int(0), lt_int(lt_dim(input(step, 1)->tensors[ALONE], -1)),
				      lt_int(1), LT_I64, NULL);

	return step->in->role == 0 && !integer_attribute(step->node, "batch_dims", 0) &&
	       indexes_own_row(step,
			       lt_mul(lt_eq(places, lt_int(0)), lt_int(extent_of_row(step->in))));
}

/* An operator that has no row here is taken to mix rows. */
static const struct rule rules[] = {
	{ " Abs Acos Acosh Add And Asin Asinh Atan Atanh BiasGelu BitShift BitwiseAnd BitwiseNot "
	  "BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Expm1 "
	  "FastGelu Floor FusedGelu FusedGeluTanh FusedSilu GeGLU Gelu Greater GreaterOrEqual "
	  "HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Log1p Max "
	  "Mean Min Mish Mod Mul Neg Not Or PRelu Pow QuickGelu Reciprocal Relu Round Selu Shrink "
	  "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum SwiGLU Swish Tan Tanh "
	  "ThresholdedRelu Transpose Where Xor ",
	  "e" },
	{ " ArgMax ArgMin DequantizeLinear QLinearLeakyRelu QLinearSigmoid QuantizeLinear ReduceL1 "
	  "ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
	  "ReduceSum ReduceSumSquare ",
	  "rs" },
	{ " QLinearAdd QLinearMul ", "esses" },
	{ " Expand ", "ra" },
	{ " Flatten Reshape Squeeze Unsqueeze ", "ra", keeps_order },
	{ " Tile ", "rs", keeps_extent },
	{ " Slice ", "rsas", slices_forwards },
	{ " Pad ", "rs", pads_outwards },
	{ " Concat ", "r", spares_rows },
	{ " Split TopK ", "rs", spares_rows },
	{ " CumProd CumSum FusedLogSoftmax ", "rs", runs_along_other_axis },
	{ " Gather ", "ea", gathers_apart },
	{ " GatherND ", "ra", gathers_tuples_apart },
	{ " FusedLayerNorm FusedRMSNorm Hardmax LayerNormalization LogSoftmax LpNormalization "
	  "RMSNormalization SimplifiedLayerNormalization Softmax ",
	  "rs", works_within_rows },
	{ " SkipLayerNormalization SkipSimplifiedLayerNormalization ", "res", works_within_rows },
	{ " FusedLinear FusedMatMul MatMul ", "re", multiplies_apart },
	{ " FusedGemm Gemm ", "rce" },
	{ " MatMulInteger MatMulNBits QGemm QLinearMatMul ", "rs" },
	{ " Conv ConvTranspose FusedConv ", "rcse", treats_images_alone },
	{ " AveragePool BatchNormalization ConvInteger DepthToSpace GlobalAveragePool GlobalLpPool "
	  "GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool MaxPool "
	  "QLinearAveragePool QLinearConv QLinearGlobalAveragePool SpaceToDepth ",
	  "rs", treats_images_alone },
	{ " Resize Upsample ", "rssa", resizes_images },
	{ " FusedAttention FusedGuardedAttention ", "rrres", attends_apart },
	{ " Attention ", "reeeese", has_mask_by_rows },
	{ " MultiHeadAttention ", "rrrses", has_rows_first },
	{ " EmbedLayerNormalization ", "ressssses", has_rows_first },
};

static bool suits(const struct step *step, size_t position, char letter)
{
	const struct operand *x = &step->in[position];

	if (x->tensors[ALONE] == LT_NONE || input_kind(step->node->op, position) == 'S')
		return true;
	if (letter == 'c')
		return constant_of(step->node, position);
	if (x->role >= 0)
		return letter != 's';
	return letter == 'a' || (x->role == SAME && letter != 'r');
}

static bool obeys(const struct step *step, const struct rule *rule)
{
	const char *letter = rule->inputs;

	for (size_t i = 0; i < step->node->input_count; i++, letter += !!letter[1])
		if (!suits(step, i, *letter))
			return false;
	for (size_t i = 0; i < step->node->output_count; i++) {
		struct step part = { step->node, step->in, &step->out[i], step->rows };

		if (step->node->outputs[i] &&
		    (part.out->role < 0 || (rule->holds && !rule->holds(&part))))
			return false;
	}
	return true;
}

lt_status blame_for_rows(const struct node *node, const char *fault)
{
	const struct value *output = node->output_count ? node->outputs[0] : NULL;

	return fail(LT_ERR_UNAVAILABLE, "the %s node \"%s\" %s", node->op->name,
		    *node->name || !output ? node->name : output->name, fault);
}

lt_status judge_step(const struct step *step)
{
	const struct rule *rule = rules;

	while (rule < rules + ARRAY_SIZE(rules) && !is_named(step->node, rule->operators))
		rule++;
	if (rule == rules + ARRAY_SIZE(rules))
		return blame_for_rows(step->node, NOT_KNOWN);
	return obeys(step, rule) ? LT_OK :
				   blame_for_rows(step->node, "may mix the rows of a batch");
}
