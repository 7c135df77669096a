/* SPDX-License-Identifier: MIT */
/* Fourier transforms, on the host, and the windows and filters that go with them. */
#include <math.h>

#include "onnx/operators/call.h"

/*
 * A short transform is done in f64. In f32 the empty bins of a nearly constant frame can cancel to
 * exactly 0, and a vocoder that divides the parts to get their phase would then give NaN.
 */
#define MAX_SHORT_LENGTH 64

/* Makes x [..., 1 or 2] complex, and puts it on the host in the dtype for its transform. */
static lt_tensor *as_signal(const lt_tensor *x, int64_t length)
{
	if (!x)
		return NULL;
	if (lt_dim(x, -1) != 1 && lt_dim(x, -1) != 2)
		return fail_null(LT_ERR_SHAPE, "the signal's last axis must have 1 or 2 elements");
	return lt_pad(lt_cast(lt_to_device(x, "cpu"),
			      length <= MAX_SHORT_LENGTH ? LT_F64 : lt_dtype_of(x)),
		      LT_AXES(-1), &(int64_t){ 0 }, &(int64_t){ 2 - lt_dim(x, -1) },
		      LT_PAD_CONSTANT, LT_NONE);
}

static lt_tensor *dft(struct call *call)
{
	bool is_inverse = integer_attribute(call->node, "inverse", 0);
	bool is_one_sided = integer_attribute(call->node, "onesided", 0);
	int64_t given = integer_attribute(call->node, "axis", call->node->opset < 20 ? 1 : -2),
		length;
	lt_tensor *x = call->in[0];
	int axis;

	if (check_rank_of(x, "the input", 2, LT_MAX_RANK) || read_integer(call, 2, &given) ||
	    to_axis(given, lt_ndim(x), &axis))
		return NULL;
	if (axis == lt_ndim(x) - 1)
		return fail_null(LT_ERR_INDEX, "the last axis holds the real and imaginary parts");
	length = lt_dim(x, axis);
	if (is_inverse && is_one_sided)
		length = 2 * (min64(length, MAX_EXTENT) - 1);
	if (read_integer(call, 1, &length) || check_extent("the length", length, 1))
		return NULL;
	x = as_signal(x, length);
	if (is_inverse && is_one_sided)
		x = lt_unsqueeze(lt_irfft(x, axis, length, LT_FFT_BACKWARD), LT_AXES(-1));
	else
		x = (is_inverse ? lt_ifft : lt_fft)(x, axis, length, LT_FFT_BACKWARD);
	if (is_one_sided && !is_inverse)
		x = lt_slice(x, axis, 0, length / 2 + 1, 1);
	return upload(cast_like(x, call->in[0]));
}

static lt_tensor *stft(struct call *call)
{
	lt_tensor *x =
		lt_ndim(call->in[0]) == 2 ? lt_unsqueeze(call->in[0], LT_AXES(2)) : call->in[0];
	int64_t step = 0, length;
	lt_tensor *starts;

	if (check_rank_of(x, "the signal", 3, 3))
		return NULL;
	length = has(call, 2) ? lt_numel(call->in[2]) : lt_dim(x, 1);
	if (read_integer(call, 1, &step) || read_integer(call, 3, &length) ||
	    check_extent("frame_step", step, 1) || check_extent("frame_length", length, 1))
		return NULL;
	starts =
		lt_arange(lt_int(0), lt_int(lt_dim(x, 1) - length + 1), lt_int(step), LT_I64, NULL);
	x = lt_take(widened(x), 1, lt_add(along(starts, 0, 2), count_to(length)));
	x = as_signal(has(call, 2) ? lt_mul(x, along(call->in[2], 0, 2)) : x, length);
	x = lt_fft(x, 2, 0, LT_FFT_BACKWARD);
	if (integer_attribute(call->node, "onesided", 1))
		x = lt_slice(x, 2, 0, length / 2 + 1, 1);
	return upload(cast_like(x, call->in[0]));
}

/* Computes a - b * cos(t) + c * cos(2t), as t goes once round the circle. */
static lt_tensor *cosine_window(const struct call *call, double a, double b, double c)
{
	int64_t size = 0;
	lt_tensor *t;

	if (read_integer(call, 0, &size) || check_extent("the size", size, 0))
		return NULL;
	t = lt_mul(lt_cast(count_to(size), LT_F64),
		   lt_float(2 * M_PI /
			    (double)(size - !integer_attribute(call->node, "periodic", 1))));
	t = lt_add(lt_sub(lt_float(a), lt_mul(lt_cos(t), lt_float(b))),
		   lt_mul(lt_cos(lt_add(t, t)), lt_float(c)));
	return lt_cast(t, dtype_attribute(call->node, "output_datatype", LT_F32));
}

static lt_tensor *hann_window(struct call *call)
{
	return cosine_window(call, 0.5, 0.5, 0);
}

static lt_tensor *hamming_window(struct call *call)
{
	if (call->node->opset < 29)
		return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
	return cosine_window(call, real_attribute(call->node, "alpha", 0.54F),
			     real_attribute(call->node, "beta", 0.46F), 0);
}

static lt_tensor *blackman_window(struct call *call)
{
	return cosine_window(call, 0.42, 0.5, 0.08);
}

/*
 * Each filter is a triangle, whose corners are whole bins that are evenly spaced on the mel scale.
 */
static lt_tensor *mel_weights(struct call *call)
{
	int64_t count = 0, length = 0, rate = 0;
	lt_tensor *corners, *bins, *left, *peak, *right, *y;
	double low = 0, high = 0;

	if (read_integer(call, 0, &count) || read_integer(call, 1, &length) ||
	    read_integer(call, 2, &rate) || read_real(call, 3, &low) || read_real(call, 4, &high) ||
	    check_extent("num_mel_bins", count, 0) || check_extent("dft_length", length, 0) ||
	    check_extent("sample_rate", rate, 1))
		return NULL;
	corners = lt_linspace(lt_float(log1p(low / 700)), lt_float(log1p(high / 700)), count + 2,
			      false, LT_F64, NULL);
	corners = lt_floor(
		lt_div(lt_mul(lt_expm1(corners), lt_int(700 * (length + 1))), lt_int(rate)));
	bins = along(count_to(length / 2 + 1), 0, 2);
	left = lt_slice(corners, 0, 0, count, 1);
	peak = lt_slice(corners, 0, 1, count + 1, 1);
	right = lt_slice(corners, 0, 2, count + 2, 1);
	y = lt_where(lt_lt(bins, peak), lt_div(lt_sub(bins, left), lt_sub(peak, left)),
		     lt_div(lt_sub(right, bins), lt_sub(right, peak)));
	return lt_cast(lt_where(lt_eq(bins, peak), lt_int(1), lt_relu(y)),
		       dtype_attribute(call->node, "output_datatype", LT_F32));
}

const struct operator_row signal_operators[] = {
	{ "BlackmanWindow", 17, blackman_window, "V", "output_datatype:d periodic:i" },
	{ "DFT", 17, dft, "Tvv", "axis:i inverse:i onesided:i", .traits = IS_EAGER },
	{ "HammingWindow", 17, hamming_window, "V", "alpha:f beta:f output_datatype:d periodic:i" },
	{ "HannWindow", 17, hann_window, "V", "output_datatype:d periodic:i" },
	{ "MelWeightMatrix", 17, mel_weights, "VVVVV", "output_datatype:d" },
	{ "STFT", 17, stft, "TVtv", "onesided:i", .traits = IS_EAGER },
	{ NULL },
};
