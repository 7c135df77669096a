/* SPDX-License-Identifier: MIT */
/*
 * Whether a model keeps the rows of a batch apart. Two walks go through the nodes side by side, in
 * a capture that is never run: one with a single row, and one with the batch. A value that follows
 * from shapes is computed in both, and compared. Any other must be the single rows' values joined
 * along one axis, which its shapes suggest and its operator's rule confirms.
 */
#include <stdlib.h>

#include "onnx/model.h"
#include "onnx/operators/call.h"
#include "onnx/walk.h"

/* A value's role is the axis along which it joins the rows, or one of these. */
enum { SAME = -1, UNRELATED = -2 };

enum { ALONE, BATCH };

struct operand {
	lt_tensor *tensors[2]; /* in each of the walks */
	int role;
	bool is_known;
};

struct step {
	const struct node *node;
	struct operand *in, *out;
	int64_t rows;
};

struct rule {
	const char *operators; /* each has a space on both sides */
	/*
	 * Each input has a letter, and the last letter stands for any further inputs:
	 *   r  it holds the rows               s  it is the same in both walks
	 *   e  it is either of those           c  it is a constant, and so has a fixed order of
	 * sums a  it is anything that is known, since it only decides the result's shape
	 */
	const char *inputs;
	bool (*holds)(const struct step *step); /* NULL if the shapes say enough */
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

static int role_of(const struct operand *x, int64_t rows)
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

static bool resizes_images(const struct step *step)
{
	const struct node *node = step->node;

	return has_rows_first(step) && extent_of_row(step->in) == 1 &&
	       strncmp(text_attribute(node, "coordinate_transformation_mode", ""), "tf_", 3) &&
	       same_text(text_attribute(node, "keep_aspect_ratio_policy", "stretch"), "stretch");
}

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
	  "Mean "
	  "Min Mish Mod Mul Neg Not Or PRelu Pow QuickGelu Reciprocal Relu Round Selu Shrink "
	  "Sigmoid "
	  "Sign Sin Sinh Softplus Softsign Sqrt Sub Sum SwiGLU Swish Tan Tanh ThresholdedRelu "
	  "Transpose Where Xor ",
	  "e" },
	{ " ArgMax ArgMin DequantizeLinear QLinearLeakyRelu QLinearSigmoid QuantizeLinear ReduceL1 "
	  "ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
	  "ReduceSum "
	  "ReduceSumSquare ",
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
	for (size_t i = 0; i < step->node->output_count; i++)
		if (step->node->outputs[i] && step->out[i].role < 0)
			return false;
	return step->node->outputs[0] && (!rule->holds || rule->holds(step));
}

static lt_status blame(const struct node *node, const char *fault)
{
	const struct value *output = node->output_count ? node->outputs[0] : NULL;

	return fail(LT_ERR_UNAVAILABLE, "the %s node \"%s\" %s", node->op->name,
		    *node->name || !output ? node->name : output->name, fault);
}

static lt_status judge(const struct step *step)
{
	const struct rule *rule = rules;

	while (rule < rules + ARRAY_SIZE(rules) && !is_named(step->node, rule->operators))
		rule++;
	if (rule == rules + ARRAY_SIZE(rules))
		return blame(step->node, "is not known to keep the rows of a batch apart");
	return obeys(step, rule) ? LT_OK : blame(step->node, "may mix the rows of a batch");
}

struct comparison {
	struct run runs[2];
	int *roles; /* of the value in each slot */
	int64_t rows;
};

/* The operand has references of its own, since a walk releases a value after its last use. */
static struct operand operand_of(const struct comparison *walks, const struct value *value)
{
	struct operand x = left_out;

	for (int i = ALONE; value && i <= BATCH; i++) {
		struct slot slot = slot_of(&walks->runs[i], value);

		x.tensors[i] = lt_retain(slot.tensor);
		x.is_known &= slot.state == IS_KNOWN;
		x.role = value->constant ? SAME : walks->roles[value->slot];
	}
	return x;
}

static lt_status take_step(struct comparison *walks, struct step *step)
{
	const struct node *node = step->node;
	const struct graph single = { .nodes = { &node, 1, 1 } };
	bool is_known = true, was_paused;
	lt_status status;

	for (size_t i = 0; i < node->input_count; i++)
		step->in[i] = operand_of(walks, node->inputs[i]);
	if (node->op->control || node->op->traits & IS_RANDOM)
		return blame(node, "is not known to keep the rows of a batch apart");
	if (walk_graph(&walks->runs[ALONE], &single) || walk_graph(&walks->runs[BATCH], &single))
		return failed() == LT_ERR_STATE ?
			       blame(node, "needs the values of the whole batch") :
			       failed();
	lt_use_stream(walks->runs[ALONE].host);
	was_paused = lt_set_capture_paused(true);
	for (size_t i = 0; i < node->output_count; i++) {
		struct operand *result = &step->out[i];

		*result = operand_of(walks, node->outputs[i]);
		if (node->outputs[i])
			result->role = walks->roles[node->outputs[i]->slot] =
				role_of(result, walks->rows);
		is_known &= result->is_known;
	}
	status = is_known ? LT_OK : judge(step);
	lt_set_capture_paused(was_paused);
	return status;
}

static lt_status compare_node(struct comparison *walks, const struct node *node)
{
	size_t count = node->input_count + node->output_count;
	struct operand *operands = calloc(count + 1, sizeof(*operands));
	lt_status status;
	lt_scope scope;

	if (!operands)
		return fail(LT_ERR_MEMORY, "out of memory");
	scope = lt_scope_open();
	status = take_step(
		walks, &(struct step){ node, operands, operands + node->input_count, walks->rows });
	lt_scope_close(scope);
	for (size_t i = 0; i < count; i++) {
		lt_release(operands[i].tensors[ALONE]);
		lt_release(operands[i].tensors[BATCH]);
	}
	free(operands);
	return status;
}

static lt_status bind_input(struct comparison *walks, const struct value *value, const lt_tensor *x)
{
	const lt_placement *place = LT_PLACE(.device = walks->runs->model->info.device);

	walks->roles[value->slot] = x == LT_NONE ? SAME : 0;
	for (int i = ALONE; i <= BATCH; i++) {
		struct slot slot = { value->fallback, IS_KNOWN };

		if (x != LT_NONE) {
			lt_shape shape = lt_shape_of(x);

			shape.dims[0] = i == ALONE ? 1 : walks->rows;
			slot = (struct slot){ lt_capture_input(shape, lt_dtype_of(x), place),
					      IS_PENDING };
		}
		if (!slot.tensor)
			return failed();
		assign(&walks->runs[i], value, slot);
	}
	return LT_OK;
}

static lt_status compare_walks(struct comparison *walks, lt_tensor *const *inputs, size_t count)
{
	const struct graph *graph = walks->runs->model->graph;

	for (size_t i = 0; i < graph->inputs.count; i++)
		TRY(bind_input(walks, list_at(&graph->inputs, i), i < count ? inputs[i] : LT_NONE));
	for (size_t i = 0; i < graph->nodes.count; i++)
		TRY(compare_node(walks, list_at(&graph->nodes, i)));
	for (size_t i = 0; i < graph->outputs.count; i++) {
		const struct value *output = list_at(&graph->outputs, i);

		if (output->constant || walks->roles[output->slot] ||
		    lt_dim(slot_of(walks->runs, output).tensor, 0) != 1)
			return fail(LT_ERR_UNAVAILABLE,
				    "the output \"%s\" does not have a row for each row of a batch",
				    graph->output_ports[i].name);
	}
	return LT_OK;
}

static lt_status compare(lt_model *model, lt_tensor *const *inputs, size_t count, int64_t rows)
{
	size_t size = model->value_count + 1;
	struct slot *slots = calloc(2 * size, sizeof(*slots));
	struct comparison walks = { .roles = calloc(size, sizeof(int)), .rows = rows };
	lt_stream *caller = lt_current_stream();
	lt_scope scope = lt_scope_open();
	lt_status status =
		slots && walks.roles ? lt_capture_begin() : fail(LT_ERR_MEMORY, "out of memory");

	if (!status) {
		for (int i = ALONE; i <= BATCH; i++)
			walks.runs[i] = (struct run){ .model = model,
						      .mode = RUN_IN_CAPTURE,
						      .slots = slots + i * size,
						      .caller = caller,
						      .host = lt_default_stream("cpu") };
		status = compare_walks(&walks, inputs, count);
		lt_capture_cancel();
		lt_use_stream(caller);
	}
	for (size_t i = 0; slots && i < 2 * size; i++)
		lt_release(slots[i].tensor);
	lt_scope_close(scope);
	free(walks.roles);
	free(slots);
	return status;
}

lt_status lt_model_check_batch(lt_model *model, lt_tensor *const *inputs, size_t input_count)
{
	const char *function = "model_check_batch";
	int64_t rows = -1;

	TRY(check_model_inputs(function, model, inputs, input_count));
	if (model->options.observer)
		return lt_error_set_in(LT_ERR_STATE, function, "`model` has an observer");
	for (size_t i = 0; i < input_count; i++) {
		if (inputs[i] == LT_NONE)
			continue;
		if (!lt_ndim(inputs[i]) || (rows >= 0 && lt_dim(inputs[i], 0) != rows))
			return lt_error_set_in(
				LT_ERR_SHAPE, function,
				"\"%s\" in `inputs` is %s, and all need one first extent",
				model->graph->input_ports[i].name,
				describe(lt_shape_of(inputs[i])).text);
		rows = lt_dim(inputs[i], 0);
	}
	return rows > 1 && compare(model, inputs, input_count, rows) ? error_of(function) : LT_OK;
}
