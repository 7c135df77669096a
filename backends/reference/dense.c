/* SPDX-License-Identifier: MIT */
/* Matmul, convolution and pooling: each output element from its definition. */
#include <string.h>

#include "reference/commands.h"

static void add_product(lt_dtype dtype, struct number *sum, struct number a, struct number b)
{
	*sum = apply(OP_ADD, dtype, *sum, apply(OP_MUL, dtype, a, b, b), b);
}

lt_status reference_matmul(const struct device *device, const struct command *command)
{
	const struct view *a = command->in[0], *b = command->in[1], *out = command->out[0];
	int last = out->shape.ndim - 1;

	FOR_EACH_POSITION(position, &out->shape) {
		struct number sum = command->input_count > 2 ? load(command->in[2], position) :
							       (struct number){ 0 };
		int64_t in_a[LT_MAX_RANK], in_b[LT_MAX_RANK];

		memcpy(in_a, position, sizeof(in_a));
		memcpy(in_b, position, sizeof(in_b));
		for (int64_t k = 0; k < a->shape.dims[last]; k++) {
			in_a[last] = in_b[last - 1] = k;
			add_product(out->dtype, &sum, load(a, in_a), load(b, in_b));
		}
		store(out, position, sum);
	}
	return LT_OK;
}

/*
 * Fills in the spatial position of x that y's position reads through `tap`. Returns false if that
 * is in the padding.
 */
static bool find_source(const struct window *window, const struct view *x, const int64_t *in_y,
			const int64_t *tap, int64_t *in_x)
{
	for (int i = 0; i < WINDOW_AXES; i++) {
		in_x[2 + i] = in_y[2 + i] * window->stride[i] - window->padding[i] +
			      tap[i] * window->dilation[i];
		if (in_x[2 + i] < 0 || in_x[2 + i] >= x->shape.dims[2 + i])
			return false;
	}
	return true;
}

/*
 * Fills in the spatial position of y that reads x's position through `tap`. Returns false if none
 * does.
 */
static bool find_reader(const struct window *window, const struct view *y, const int64_t *in_x,
			const int64_t *tap, int64_t *in_y)
{
	for (int i = 0; i < WINDOW_AXES; i++) {
		int64_t start = in_x[2 + i] + window->padding[i] - tap[i] * window->dilation[i];

		in_y[2 + i] = start / window->stride[i];
		if (start < 0 || start % window->stride[i] || in_y[2 + i] >= y->shape.dims[2 + i])
			return false;
	}
	return true;
}

static struct number bias_at(const struct command *command, int64_t channel)
{
	return command->input_count > 2 ? load(command->in[2], &channel) : (struct number){ 0 };
}

static struct number weight_at(const struct view *weight, int64_t out, int64_t in,
			       const int64_t *tap)
{
	return load(weight, (int64_t[]){ out, in, tap[0], tap[1], tap[2] });
}

static struct number conv_forward(const struct command *command, const int64_t *in_y)
{
	const struct view *x = command->in[0], *weight = command->in[1];
	const int64_t *dims = weight->shape.dims,
		      group = in_y[1] / (dims[0] / command->conv.groups);
	struct number sum = bias_at(command, in_y[1]);

	FOR_EACH_POSITION(term, &LT_SHAPE(dims[1], dims[2], dims[3], dims[4])) {
		int64_t in_x[IMAGE_AXES] = { in_y[0], group * dims[1] + term[0] };

		if (find_source(&command->conv.window, x, in_y, &term[1], in_x))
			add_product(x->dtype, &sum, load(x, in_x),
				    weight_at(weight, in_y[1], term[0], &term[1]));
	}
	return sum;
}

static struct number conv_input_grad(const struct command *command, const int64_t *in_x)
{
	const struct view *y = command->in[0], *weight = command->in[1];
	const int64_t *dims = weight->shape.dims, outputs = dims[0] / command->conv.groups;
	struct number sum = bias_at(command, in_x[1]);

	FOR_EACH_POSITION(term, &LT_SHAPE(outputs, dims[2], dims[3], dims[4])) {
		int64_t in_y[IMAGE_AXES] = { in_x[0], in_x[1] / dims[1] * outputs + term[0] };

		if (find_reader(&command->conv.window, y, in_x, &term[1], in_y))
			add_product(y->dtype, &sum, load(y, in_y),
				    weight_at(weight, in_y[1], in_x[1] % dims[1], &term[1]));
	}
	return sum;
}

static struct number conv_weight_grad(const struct command *command, const int64_t *in_weight)
{
	const struct view *y = command->in[0], *x = command->in[1];
	const int64_t *dims = y->shape.dims,
		      group = in_weight[0] / (dims[1] / command->conv.groups);
	struct number sum = { 0 };

	FOR_EACH_POSITION(term, &LT_SHAPE(dims[0], dims[2], dims[3], dims[4])) {
		int64_t in_y[IMAGE_AXES] = { term[0], in_weight[0], term[1], term[2], term[3] };
		int64_t in_x[IMAGE_AXES] = { term[0], group * command->out[0]->shape.dims[1] +
							      in_weight[1] };

		if (find_source(&command->conv.window, x, in_y, &in_weight[2], in_x))
			add_product(y->dtype, &sum, load(y, in_y), load(x, in_x));
	}
	return sum;
}

#define KERNEL_SHAPE(window) \
	&LT_SHAPE((window)->kernel[0], (window)->kernel[1], (window)->kernel[2])

/* Finds the position in x of the largest element in the window at y's position. */
static void find_largest(const struct window *window, const struct view *x, const int64_t *in_y,
			 int64_t *largest)
{
	int64_t in_x[IMAGE_AXES] = { in_y[0], in_y[1] };
	bool found = false;

	FOR_EACH_POSITION(tap, KERNEL_SHAPE(window)) {
		if (!find_source(window, x, in_y, tap, in_x))
			continue;
		if (!found || beats(x->dtype, true, load(x, in_x), load(x, largest)))
			memcpy(largest, in_x, sizeof(in_x));
		found = true;
	}
}

static struct number pool_max(const struct command *command, const int64_t *in_y)
{
	int64_t largest[IMAGE_AXES] = { 0 };

	find_largest(&command->pool.window, command->in[0], in_y, largest);
	return load(command->in[0], largest);
}

static struct number pool_max_grad(const struct command *command, const int64_t *in_x)
{
	const struct window *window = &command->pool.window;
	struct number sum = { 0 };

	FOR_EACH_POSITION(tap, KERNEL_SHAPE(window)) {
		int64_t in_y[IMAGE_AXES] = { in_x[0], in_x[1] }, largest[IMAGE_AXES] = { 0 };

		if (!find_reader(window, command->in[0], in_x, tap, in_y))
			continue;
		find_largest(window, command->in[1], in_y, largest);
		if (!memcmp(largest, in_x, sizeof(largest)))
			sum.real += load(command->in[0], in_y).real;
	}
	return sum;
}

static struct number pool_argmax(const struct command *command, const int64_t *in_y)
{
	const int64_t *dims = command->in[0]->shape.dims;
	int64_t largest[IMAGE_AXES] = { 0 };

	find_largest(&command->pool.window, command->in[0], in_y, largest);
	return from_integer(LT_I64, (largest[2] * dims[3] + largest[3]) * dims[4] + largest[4]);
}

/* Sums the elements that a window reads or, for the gradient, the windows that read an element. */
static struct number pool_sum(const struct command *command, const int64_t *position)
{
	const struct window *window = &command->pool.window;
	const struct view *in = command->in[0];
	struct number sum = { 0 };

	FOR_EACH_POSITION(tap, KERNEL_SHAPE(window)) {
		int64_t term[IMAGE_AXES] = { position[0], position[1] };

		if ((command->pool.pass == POOL_SUM ? find_source :
						      find_reader)(window, in, position, tap, term))
			sum.real += load(in, term).real;
	}
	return sum;
}

typedef struct number element_rule(const struct command *command, const int64_t *position);

static lt_status fill(const struct command *command, element_rule *element)
{
	FOR_EACH_POSITION(position, &command->out[0]->shape)
		store(command->out[0], position, element(command, position));
	return LT_OK;
}

lt_status reference_conv(const struct device *device, const struct command *command)
{
	static element_rule *const passes[] = {
		[CONV_FORWARD] = conv_forward,
		[CONV_INPUT_GRAD] = conv_input_grad,
		[CONV_WEIGHT_GRAD] = conv_weight_grad,
	};

	return fill(command, passes[command->conv.pass]);
}

lt_status reference_pool(const struct device *device, const struct command *command)
{
	static element_rule *const passes[] = {
		[POOL_MAX] = pool_max, [POOL_ARGMAX] = pool_argmax, [POOL_MAX_GRAD] = pool_max_grad,
		[POOL_SUM] = pool_sum, [POOL_SUM_GRAD] = pool_sum,
	};

	return fill(command, passes[command->pool.pass]);
}
