/* SPDX-License-Identifier: MIT */
/*
 * KISS FFT transforms f32 in host memory. It is not built for f64, cannot reach a GPU, and takes
 * quadratic time for a prime length. Those cases are reduced to matrix products, or to a length
 * that suits it.
 */
#include "ops/fft/transform.h"

#include <kiss_fft.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/extension.h>
#include <libtensor/join.h>
#include <libtensor/linalg.h>
#include <libtensor/query.h>
#include <libtensor/view.h>
#include <math.h>

#include "tape/record.h"

/* A length up to this is one product with a matrix. A larger prime factor needs a convolution. */
#define MAX_RADIX 64

lt_tensor *with_extent(const lt_tensor *x, int axis, int64_t extent)
{
	if (!x || extent <= lt_dim(x, axis))
		return lt_slice(x, axis, 0, extent, 1);
	return lt_pad(x, LT_AXES(axis), &(int64_t){ 0 }, &(int64_t){ extent - lt_dim(x, axis) },
		      LT_PAD_CONSTANT, LT_NONE);
}

struct lines {
	const char *op;
	int64_t count;
	int length, sign;
};

static lt_status run_kiss(const lt_host_data *data, void *context)
{
	const struct lines *lines = context;
	kiss_fft_cfg plan = kiss_fft_alloc(lines->length, lines->sign > 0, NULL, NULL);
	const kiss_fft_cpx *in = data->inputs[0];
	kiss_fft_cpx *out = data->outputs[0];

	if (!plan)
		return fail(LT_ERR_MEMORY, lines->op, "out of memory for the transform's plan");
	for (int64_t i = 0; i < lines->count; i++)
		kiss_fft(plan, in + i * lines->length, out + i * lines->length);
	kiss_fft_free(plan);
	return LT_OK;
}

static lt_tensor *by_kiss(const char *op, const lt_tensor *z, int sign)
{
	int64_t length = lt_dim(z, -2);
	struct lines lines = { op, lt_numel(z) / (2 * length), (int)length, sign };
	lt_tensor *in = lt_contiguous(z),
		  *out = new_result(device_of(z), &z->view->shape, LT_F32, NULL);

	if (!in || !out ||
	    lt_call_host(run_kiss, &lines, &in, 1, &out, 1,
			 LT_HOST(.name = op, .context_size = sizeof(lines), .is_capturable = true)))
		return NULL;
	return out;
}

/* The parts lie apart, so that each is dense along the line. */
struct parts {
	lt_tensor *real, *imaginary;
};

static struct parts parts_of(const lt_tensor *z)
{
	return (struct parts){ lt_select(z, -1, 0), lt_select(z, -1, 1) };
}

static lt_tensor *paired(struct parts z)
{
	return lt_stack((lt_tensor *[]){ z.real, z.imaginary }, 2, -1);
}

/* `multiply` is lt_mul() or lt_matmul(). */
static struct parts product(lt_tensor *(*multiply)(const lt_tensor *a, const lt_tensor *b),
			    struct parts a, struct parts b)
{
	return (struct parts){ lt_sub(multiply(a.real, b.real), multiply(a.imaginary, b.imaginary)),
			       lt_add(multiply(a.real, b.imaginary),
				      multiply(a.imaginary, b.real)) };
}

static lt_tensor *count_to(int64_t end)
{
	return lt_arange(lt_int(0), lt_int(end), lt_int(1), LT_I64, LT_PLACE(.device = "cpu"));
}

/*
 * Returns exp(sign * 2 pi i * steps / period), to go with `like`. Whole turns are taken off in
 * integers, and the rest is in f64 on the host, so the result is right to its last bits.
 */
static struct parts roots(const lt_tensor *steps, int64_t period, int sign, const lt_tensor *like)
{
	lt_tensor *angles = lt_mul(lt_cast(lt_remainder(steps, lt_int(period)), LT_F64),
				   lt_float(sign * 2 * M_PI / (double)period));
	const char *device = device_of(like)->name;

	return (struct parts){ lt_to_device(lt_cast(lt_cos(angles), like->view->dtype), device),
			       lt_to_device(lt_cast(lt_sin(angles), like->view->dtype), device) };
}

/* Returns the largest factor up to MAX_RADIX, which is 1 if there is none. */
static int64_t radix_of(int64_t length)
{
	int64_t radix = MAX_RADIX;

	while (length % radix)
		radix--;
	return radix;
}

static bool has_large_prime(int64_t length)
{
	while (radix_of(length) > 1)
		length /= radix_of(length);
	return length > 1;
}

static struct parts reshaped(struct parts z, lt_shape shape)
{
	return (struct parts){ lt_reshape(z.real, shape), lt_reshape(z.imaginary, shape) };
}

static struct parts swapped(struct parts z)
{
	return (struct parts){ lt_transpose(z.real, 1, 2), lt_transpose(z.imaginary, 1, 2) };
}

/*
 * This is Cooley and Tukey's split of z [lines, length]. Each line becomes a matrix, whose columns
 * are transformed, turned, and then transformed along the rows.
 */
static struct parts by_products(struct parts z, int64_t length, int sign, const lt_tensor *like)
{
	int64_t radix = radix_of(length), rest = length / radix, lines = lt_dim(z.real, 0);
	struct parts matrix = roots(lt_outer(count_to(radix), count_to(radix)), radix, sign, like);

	if (!z.real || rest == 1)
		return product(lt_matmul, z, matrix);
	z = product(lt_matmul, matrix, reshaped(z, LT_SHAPE(lines, radix, rest)));
	z = product(lt_mul, z,
		    roots(lt_outer(count_to(radix), count_to(rest)), length, sign, like));
	z = by_products(reshaped(z, LT_SHAPE(lines * radix, rest)), rest, sign, like);
	return reshaped(swapped(reshaped(z, LT_SHAPE(lines, radix, rest))),
			LT_SHAPE(lines, length));
}

static lt_tensor *transform(const char *op, const lt_tensor *z, int sign);

/* This is Bluestein's method: a transform of any length is a convolution with a chirp. */
static lt_tensor *by_convolution(const char *op, const lt_tensor *z, int sign)
{
	int64_t length = lt_dim(z, -2), padded = 1;
	struct parts chirp = roots(lt_square(count_to(length)), 2 * length, sign, z), filter, x;
	lt_tensor *lags;

	while (padded < 2 * length - 1)
		padded *= 2;
	lags = lt_minimum(count_to(padded), lt_sub(lt_int(padded), count_to(padded)));
	filter = parts_of(transform(op, paired(roots(lt_square(lags), 2 * length, -sign, z)), -1));
	x = product(lt_mul, parts_of(z), chirp);
	x = parts_of(transform(op, with_extent(paired(x), -2, padded), -1));
	x = parts_of(with_extent(transform(op, paired(product(lt_mul, x, filter)), 1), -2, length));
	return lt_div(paired(product(lt_mul, x, chirp)), lt_int(padded));
}

static lt_tensor *transform(const char *op, const lt_tensor *z, int sign)
{
	int64_t length;
	lt_shape shape;

	if (!z || !lt_numel(z) || is_fake(device_of(z)))
		return lt_clone(z);
	length = lt_dim(z, -2);
	if (has_large_prime(length))
		return by_convolution(op, z, sign);
	if (z->view->dtype == LT_F32 && !device_memory_of(device_of(z)))
		return by_kiss(op, z, sign);
	shape = LT_SHAPE(lt_numel(z) / (2 * length), length);
	return lt_reshape(paired(by_products(reshaped(parts_of(z), shape), length, sign, z)),
			  z->view->shape);
}

/* The transform is linear, and its adjoint is the transform in the other direction. */
static void transform_backward(struct node *node, const lt_tensor *grad)
{
	node->inputs[0].grad = transform("backward", grad, -*(int *)node->arguments);
}

static const struct gradient_rule transform_rule = { transform_backward };

lt_tensor *fourier_transform(const char *op, const lt_tensor *z, int sign)
{
	return RECORD(transform(op, lt_detach(z), sign), op, &transform_rule, INPUTS(z),
		      ARGUMENTS(&sign));
}
