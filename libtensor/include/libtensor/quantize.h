/* SPDX-License-Identifier: MIT */
/* Quantized tensors: floats that are stored in 4 to 8 bits each. */
#ifndef LIBTENSOR_QUANTIZE_H
#define LIBTENSOR_QUANTIZE_H

#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * A quantized tensor holds floats in an encoding, which works along the last axis. It answers
 * queries, may be the weight of lt_linear(), lt_embedding() and a convolution, and may be cloned,
 * moved, kept in a dict and saved as safetensors. Every other function refuses it, so that its
 * bytes are never taken for numbers. lt_dtype_of() and lt_nbytes() describe its values.
 *
 * In "affine_i8", "affine_u8", "affine_i4" and "affine_u4", a value stands for (value - zero_point)
 * * scale. `scale` is positive and finite, and is kept as f32. `zero_point` is in the range of the
 * values, or LT_NONE for 0. Each of the two is 0-d, for the whole tensor; or 1-d, with an element
 * for each position along `axis`; or [..., blocks], with one for each `block` elements of a row. A
 * row's last block may be shorter. Four-bit values lie two to a u8, the first in the low half, and
 * each row starts a new byte.
 *
 * GGUF's "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1" and "IQ4_NL" have blocks of 32 elements, and its
 * "Q4_K", "Q5_K" and "Q6_K" have blocks of 256. A row must consist of whole blocks. The values are
 * the blocks' bytes, as u8, and include the scales.
 */

/* These options are for the affine encodings. */
typedef struct lt_encoding_options {
	size_t size;
	int64_t block;	/* the elements of a row that share a scale; 0 for a scale per channel */
	int axis;	/* the axis of the channels */
	bool by_tensor; /* lt_encode() chooses one scale in all, as it does for a vector */
} lt_encoding_options;

#define LT_ENCODING(...) LT_OPTIONS(lt_encoding_options, __VA_ARGS__)

/*
 * Encodes finite floats, and chooses the scales. A signed affine encoding gets a zero point of 0.
 * The call waits for the values of `x`, and no gradient passes through it.
 */
LT_API lt_tensor *lt_encode(const lt_tensor *x, const char *encoding,
			    const lt_encoding_options *options);

/*
 * Makes a quantized tensor of that shape from its parts. It shares the memory of `values`. For
 * GGUF's encodings, `scale` and `zero_point` are LT_NONE.
 */
LT_API lt_tensor *lt_encoded_from(const lt_tensor *values, lt_shape shape, const char *encoding,
				  const lt_tensor *scale, const lt_tensor *zero_point,
				  const lt_encoding_options *options);

/*
 * Copies a weight [out, in] into the order in which the CPU's kernels read it fastest, after which
 * the original can be released. The weight is quantized, or is f32, f16, bf16, i8 or u8. The result
 * is a frozen, quantized tensor of the same bytes, with `out` and `in` rounded up to multiples of
 * 32, and gives the same results. A file holds it unpacked.
 *
 * An ungrouped convolution's weight [out, in, kernel...] of f32, i8 or u8 can be packed too. It is
 * then usually held once, where a frozen one is held twice. Its sums may round in another order.
 */
LT_API lt_tensor *lt_pack(const lt_tensor *weight);
LT_API bool lt_is_packed(const lt_tensor *x);

/*
 * Returns the name of the encoding. For plain numbers, packed or not, that is their dtype's name.
 */
LT_API const char *lt_encoding_of(const lt_tensor *x);

/*
 * Quantizes floats to "affine_i8", as round(x / scale) + zero_point. Ties go to even, the result
 * saturates, and NaN is taken as 0. If both parameters are 0-d, `axis` is ignored.
 */
LT_API lt_tensor *lt_quantize(const lt_tensor *x, const lt_tensor *scale,
			      const lt_tensor *zero_point, int axis);

/* Makes an "affine_i8" tensor from i8 `values`, without copying them. */
LT_API lt_tensor *lt_quantized_from(const lt_tensor *values, const lt_tensor *scale,
				    const lt_tensor *zero_point, int axis);

/* Returns the numbers that a quantized tensor stands for, as f32. */
LT_API lt_tensor *lt_dequantize(const lt_tensor *x);

LT_API bool lt_is_quantized(const lt_tensor *x);

/*
 * These return the parts of a quantized tensor. The values are a plain view, or an unpacked copy.
 * Only an affine encoding has a scale and a zero point, which are copies: f32, and i8 or u8.
 */
LT_API lt_tensor *lt_quantized_values(const lt_tensor *x);
LT_API lt_tensor *lt_quantized_scale(const lt_tensor *x);
LT_API lt_tensor *lt_quantized_zero_point(const lt_tensor *x);

/*
 * Returns the axis of the channels, counted from 0. It returns -1 if the scales are not by channel,
 * and on failure.
 */
LT_API int lt_quantized_axis(const lt_tensor *x);

/* Returns the `block` of an affine encoding, 0 if there is none, and -1 on failure. */
LT_API int64_t lt_quantized_block(const lt_tensor *x);

LT_END_DECLS

#endif
