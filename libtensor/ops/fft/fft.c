/* SPDX-License-Identifier: MIT */
/* The public transforms: their axis, their length and their scale. */
#include <inttypes.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/elementwise.h>
#include <libtensor/fft.h>
#include <libtensor/join.h>
#include <libtensor/view.h>
#include <math.h>

#include "ops/fft/transform.h"

/* A convolution of twice this length must still fit KISS FFT's int. */
#define MAX_LENGTH (INT64_C(1) << 29)

enum direction { FORWARDS = -1, BACKWARDS = 1 };

struct request {
	const char *op;
	enum direction direction;
	bool is_real; /* whether the signal is real, and only half of its spectrum is stored */
	int axis;
	int64_t length;
	lt_fft_norm norm;
};

static lt_status complete(struct request *request, const lt_tensor *x)
{
	bool is_complex = !request->is_real || request->direction == BACKWARDS;
	const char *op = request->op, *name = is_complex ? "z" : "x";
	const lt_shape *shape;

	if (invalid_arg(op, name, x))
		return failed();
	shape = &x->view->shape;
	if (is_complex && (!shape->ndim || shape->dims[shape->ndim - 1] != 2))
		return fail(LT_ERR_SHAPE, op, "`z` %s is not [..., 2]", SHAPE_TEXT(shape));
	TRY(WITH_ARG_NAMES(name, check_rank(op, shape->ndim + !is_complex)));
	TRY(resolve_axis(op, shape->ndim - is_complex, &request->axis));
	if ((unsigned)request->norm > LT_FFT_FORWARD)
		return fail(LT_ERR_ARGUMENT, op, "`norm` is %d, which is no lt_fft_norm",
			    request->norm);
	if (!request->length)
		request->length = request->is_real && is_complex ?
					  2 * (shape->dims[request->axis] - 1) :
					  shape->dims[request->axis];
	if (request->length < 1 || request->length > MAX_LENGTH)
		return fail_on(name, LT_ERR_SHAPE, op,
			       "`length` comes to %" PRId64 ", and must be from 1 to 2^29",
			       request->length);
	return LT_OK;
}

/* Completes the spectrum of a real signal, whose second half mirrors the first, conjugated. */
static lt_tensor *two_sided(const lt_tensor *half, int64_t length)
{
	lt_tensor *first = with_extent(half, -2, length / 2 + 1);
	lt_tensor *second = lt_slice(first, -2, (length - 1) / 2, 0, -1);

	second = lt_stack(
		(lt_tensor *[]){ lt_select(second, -1, 0), lt_neg(lt_select(second, -1, 1)) }, 2,
		-1);
	return lt_cat((lt_tensor *[]){ first, second }, 2, -2);
}

static lt_tensor *scaled(lt_tensor *x, const struct request *request)
{
	if (request->norm == LT_FFT_ORTHO)
		return lt_div(x, lt_float(sqrt((double)request->length)));
	if (request->norm == (request->direction == FORWARDS ? LT_FFT_FORWARD : LT_FFT_BACKWARD))
		return lt_div(x, lt_float((double)request->length));
	return x;
}

static lt_tensor *run(struct request request, const lt_tensor *x)
{
	bool from_real = request.is_real && request.direction == FORWARDS;
	bool to_real = request.is_real && request.direction == BACKWARDS;
	lt_scope scope;
	lt_tensor *z;

	if (complete(&request, x))
		return NULL;
	scope = op_scope_open(request.op);
	z = lt_cast(x, x->view->dtype == LT_F64 ? LT_F64 : LT_F32);
	if (from_real)
		z = with_extent(lt_unsqueeze(z, LT_AXES(-1)), -1, 2);
	z = lt_moveaxis(z, LT_AXES(request.axis), LT_AXES(-2));
	z = to_real ? two_sided(z, request.length) : with_extent(z, -2, request.length);
	z = fourier_transform(request.op, z, request.direction);
	if (from_real)
		z = with_extent(z, -2, request.length / 2 + 1);
	z = lt_moveaxis(z, LT_AXES(-2), LT_AXES(request.axis));
	return lt_scope_return(scope,
			       lt_contiguous(scaled(to_real ? lt_select(z, -1, 0) : z, &request)));
}

lt_tensor *lt_fft(const lt_tensor *z, int axis, int64_t length, lt_fft_norm norm)
{
	return run((struct request){ "fft", FORWARDS, false, axis, length, norm }, z);
}

lt_tensor *lt_ifft(const lt_tensor *z, int axis, int64_t length, lt_fft_norm norm)
{
	return run((struct request){ "ifft", BACKWARDS, false, axis, length, norm }, z);
}

lt_tensor *lt_rfft(const lt_tensor *x, int axis, int64_t length, lt_fft_norm norm)
{
	return run((struct request){ "rfft", FORWARDS, true, axis, length, norm }, x);
}

lt_tensor *lt_irfft(const lt_tensor *z, int axis, int64_t length, lt_fft_norm norm)
{
	return run((struct request){ "irfft", BACKWARDS, true, axis, length, norm }, z);
}
