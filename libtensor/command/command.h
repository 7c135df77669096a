/* SPDX-License-Identifier: MIT */
/* What a back end is asked to do. Ops have checked everything that does not depend on values. */
#ifndef LT_COMMAND_COMMAND_H
#define LT_COMMAND_COMMAND_H

#include "command/program.h"
#include "core/encoding.h"
#include "core/view.h"

/*
 * Operands may have any strides, and are aligned to their dtype. No output is empty or repeats an
 * element; an input may be empty. No input overlaps an output, but a map's may coincide with one.
 * f16 and bf16 are summed in f32 and rounded once.
 */
/* clang-format off */
enum command_kind {
	/* Runs `program` at each position. All operands have one shape. */
	COMMAND_MAP,

	/*
	 * Folds the one result of `program`, which has a compute dtype, over the axes where out[0]
	 * has extent 1. There is at least one input, and all have one shape, of out[0]'s rank.
	 * out[0] has the result's dtype, or i64 for the ARG folds. Only a sum or product folds no
	 * elements.
	 */
	COMMAND_REDUCE,

	/*
	 * out[0] [..., m, n] = in[0] [..., m, k] by in[1] [..., k, n], plus in[2] [..., m, n] if
	 * given. All have the same leading extents and one dtype, which is not bool. out[0] is
	 * row-major.
	 */
	COMMAND_MATMUL,

	/*
	 * This command is optional. out[0] [m, n], which is row-major, is in[0] [m, k] by the
	 * transpose of an encoded weight [n, k], where k is at least 1. in[1] has the weight's values,
	 * as in `struct quantization`, and is dense along its rows; plain f16 or bf16 may be dense
	 * along its columns instead. An affine weight's scale and zero point follow. They are
	 * [n, blocks], and their stride along n is 1 or 0. A dense bias [n] may come last.
	 *
	 * in[0], the bias and out[0] have one dtype: f32, f16 or bf16. Unless `rounds_rows` is set,
	 * or both operands are bf16, the result has the bits of a matmul in fixed order by the
	 * decoded weight.
	 *
	 * For an integer product, in[0] and the weight are i8 or u8, and the bias and out[0] are i32.
	 */
	COMMAND_LINEAR,

	/*
	 * With x [n, c, d, h, w], weight [o, c / groups, kd, kh, kw], y [n, o, od, oh, ow] and one
	 * float dtype:
	 *   CONV_FORWARD      x, weight and, if given, bias [o]             ->  y
	 *   CONV_INPUT_GRAD   y's gradient, weight and, if given, bias [c]  ->  x's gradient
	 *   CONV_WEIGHT_GRAD  y's gradient, x                               ->  weight's gradient
	 * An image that comes out is dense with its channels last; a weight gradient is row-major.
	 * The form that `is_typed` is optional, and takes other dtypes, as command/conv.h says.
	 * That header also describes the filters of the form that `is_packed`.
	 */
	COMMAND_CONV,

	/*
	 * With x [n, c, d, h, w] and y [n, c, od, oh, ow]; out[0] is dense with its channels last:
	 *   POOL_MAX       x                ->  y; NaN wins; any dtype but bool
	 *   POOL_ARGMAX    x                ->  y, i64: (plane * h + row) * w + column of the first one
	 *   POOL_MAX_GRAD  y's gradient, x  ->  x's gradient, all of it written; floats
	 *   POOL_SUM       x                ->  y, the sum of the elements in each window; floats
	 *   POOL_SUM_GRAD  y's gradient     ->  x's gradient, all of it written; floats
	 * For the first three, every window holds at least one element of x.
	 */
	COMMAND_POOL,

	/*
	 * Each element of out[0] comes from the same position of in[0], except that in[1] supplies
	 * the index along `axis`. in[1] is i32 or i64 and has out[0]'s shape. in[0] has that shape
	 * too, except along the axis.
	 */
	COMMAND_GATHER,

	/*
	 * The reverse of a gather: puts each element of in[0] where in[1] says in out[0]. It goes
	 * in order along the axis, so the last of several writes to one place stays. With
	 * `accumulate` it adds instead, and the dtype is a compute dtype. It writes nothing if an
	 * index is out of range, unless `may_write_first` is set.
	 */
	COMMAND_SCATTER,

	/*
	 * out[0], which is i64, gets the positions that sort in[0] along `axis`, as in
	 * lt_argsort(). If out[0] is shorter along that axis, it gets only the first positions.
	 * Where supports() allows `gives_elements`, out[0] has the shape and the dtype of in[0], and
	 * gets the elements at those positions.
	 */
	COMMAND_SORT,

	/*
	 * This command is optional. out[0] gets the elements of in[1] at which in[0], a bool mask, is
	 * true; or without in[1], their positions as i64. All are dense vectors, and out[0] is as
	 * long as the number of true elements.
	 */
	COMMAND_COMPRESS,

	/*
	 * out[0] gets the running sum or product, along `axis`, of the one result of `program`, which
	 * has out[0]'s dtype: a compute dtype. There is at least one input; all have out[0]'s shape.
	 */
	COMMAND_SCAN,

	/*
	 * in[0] [..., n] is sorted along its last axis, in the order of lt_argsort(). For each
	 * element of in[1] [..., m], out[0] [..., m], which is i64, gets the number of elements in
	 * that line of in[0] that sort before it. With `right`, equal elements count too. The
	 * inputs have one dtype.
	 */
	COMMAND_SEARCH,

	/*
	 * This command is optional: where supports() refuses it, the ops use the other commands.
	 * out[0] is in[0] normalized along `axis`. A layer or RMS norm then multiplies by in[1] and
	 * adds in[2], if they are given; those two vary along the axis only. All operands have one
	 * shape and float dtypes.
	 */
	COMMAND_NORMALIZE,

	/* Attention or its gradients, as command/attention.h says. This command is optional too. */
	COMMAND_ATTENTION,

	/*
	 * This command is optional. It gives the gradients of a normalize command on the rows of a
	 * matrix. in[0] is a norm's input or a softmax's result, and in[1] is the result's gradient.
	 * in[2], if given, is a norm's weight, as a vector. out[0] gets the input's gradient. A norm
	 * may also have both out[1] and out[2], vectors for the gradients of the weight and the bias.
	 * The outputs are row-major, in the compute dtype of in[0].
	 */
	COMMAND_NORMALIZE_GRAD,

	/*
	 * This command is optional. It gives the gradients of a batch norm in training. in[0], the
	 * input, and in[1], the result's gradient, are [outer, channels, inner]. in[2], in[3] and
	 * in[4] are each channel's mean, inverse deviation, and inverse deviation times weight. The
	 * outputs get the gradients of the input, the weight and the bias. All are row-major, and
	 * have one compute dtype.
	 */
	COMMAND_BATCH_NORM_GRAD,

	/*
	 * Copies the bytes of in[0] to out[0]. Both are dense with the same strides, and exactly
	 * one is in host memory.
	 */
	COMMAND_TRANSFER,

	COMMAND_KINDS
};
/* clang-format on */

/* When a product rounds its rows to 8 bits, this many consecutive elements share a scale. */
#define ROUNDED_GROUP 32

enum fold { FOLD_SUM, FOLD_PRODUCT, FOLD_MIN, FOLD_MAX, FOLD_ARGMIN, FOLD_ARGMAX };
enum conv_pass { CONV_FORWARD, CONV_INPUT_GRAD, CONV_WEIGHT_GRAD };
enum pool_pass { POOL_MAX, POOL_ARGMAX, POOL_MAX_GRAD, POOL_SUM, POOL_SUM_GRAD };
enum norm { NORM_SOFTMAX, NORM_LOG_SOFTMAX, NORM_LAYER, NORM_RMS };

/*
 * A command's images have three spatial axes. An op with fewer puts axes of extent 1 before its
 * own.
 */
enum { WINDOW_AXES = 3, IMAGE_AXES = 2 + WINDOW_AXES };

/* The order of an image's axes in memory. */
static const int channels_last[IMAGE_AXES] = { 0, 2, 3, 4, 1 };

/*
 * Along each spatial axis, position r of y reads x at r * stride - padding + i * dilation, for each
 * i below kernel. The padding after x is whatever y's extent then needs. Every field is below 2^31.
 */
struct window {
	int64_t kernel[WINDOW_AXES], stride[WINDOW_AXES], padding[WINDOW_AXES],
		dilation[WINDOW_AXES];
};

struct command {
	enum command_kind kind;
	const char *op; /* the public op's name, for errors */
	int input_count, output_count;
	const struct view *in[MAX_INPUTS];
	const struct view *out[MAX_OUTPUTS];
	const struct program *program;
	union {
		enum fold fold;
		struct {
			/*
			 * A row's sums must not depend on the other rows, as with a frozen in[1].
			 */
			bool has_fixed_order;
		} matmul;
		struct {
			enum encoding_id encoding;
			bool is_packed, has_bias;
			bool rounds_rows; /* as LT_ROUND_TO_I8 says */
			int64_t block; /* the elements that share an affine scale, or 0 for a row */
		} linear;
		struct {
			enum conv_pass pass;
			struct window window;
			int64_t groups;
			bool is_typed, is_packed;
			/* An image's sums must not depend on the other images, as with a frozen
			 * in[1]. */
			bool has_fixed_order;
		} conv;
		struct {
			enum pool_pass pass;
			struct window window;
		} pool;
		struct {
			int axis;
			bool from_end; /* a negative index counts from the end */
			bool accumulate, may_write_first;
		} index;
		struct {
			int axis;
			bool descending, gives_elements;
		} sort;
		struct {
			int axis;
			enum fold fold;
		} scan;
		struct {
			bool right;
		} search;
		struct {
			int axis;
			enum norm norm;
			double epsilon;
		} normalize;
		struct {
			/* Each has a bit for every enum attention_operand that is given. */
			unsigned inputs, outputs;
			bool causal;
			double scale;
		} attention;
	};

	/*
	 * This is NULL, or a map to run on the result afterwards. Ask supports() before setting it.
	 * The map's one output is out[0], and it has no OP_POSITION.
	 */
	const struct command *epilogue;
};

/* Returns true for an optional command that only saves time over a few of the others. */
static inline bool is_shortcut(const struct command *command)
{
	return command->kind == COMMAND_LINEAR || command->kind == COMMAND_ATTENTION ||
	       command->kind == COMMAND_COMPRESS || command->kind == COMMAND_NORMALIZE_GRAD ||
	       command->kind == COMMAND_BATCH_NORM_GRAD ||
	       (command->kind == COMMAND_CONV && command->conv.is_typed) ||
	       (command->kind == COMMAND_SORT && command->sort.gives_elements);
}

/*
 * Records the error for an index that is out of range. A back end reports the first such index in
 * row-major order.
 */
lt_status fail_index(const struct command *command, int64_t index, int64_t extent);

#endif
