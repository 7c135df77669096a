/* SPDX-License-Identifier: MIT */
/* Reading, writing and converting single elements. */
#include "reference/element.h"

#include <math.h>
#include <string.h>

/* The layout of an IEEE-style 16-bit float follows from its precision. */
static int fraction_bits(lt_dtype dtype)
{
	return dtypes[dtype].precision - 1;
}

static int exponent_bias(lt_dtype dtype)
{
	return (1 << (14 - fraction_bits(dtype))) - 1;
}

static long double decode_half(lt_dtype dtype, uint16_t bits)
{
	int width = fraction_bits(dtype), bias = exponent_bias(dtype);
	int exponent = (bits & 0x7fff) >> width, fraction = bits & ((1 << width) - 1);
	long double magnitude;

	if (exponent == 2 * bias + 1)
		magnitude = fraction ? NAN : INFINITY;
	else if (exponent)
		magnitude = ldexpl((1 << width) + fraction, exponent - bias - width);
	else
		magnitude = ldexpl(fraction, 1 - bias - width);
	return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_half(lt_dtype dtype, long double value)
{
	int width = fraction_bits(dtype), bias = exponent_bias(dtype);
	int sign = signbit(value) ? 0x8000 : 0, infinity = (2 * bias + 1) << width;
	int exponent = ilogbl(value);

	if (isnan(value))
		return sign | infinity | 1 << (width - 1);
	if (exponent > bias)
		return sign | infinity;
	if (exponent < 1 - bias)
		exponent = 1 - bias;
	/* The leading bit, and a carry out of the fraction, add to the exponent field. */
	return sign | (((exponent + bias - 1) << width) +
		       (int)nearbyintl(ldexpl(fabsl(value), width - exponent)));
}

static struct number from_real(lt_dtype dtype, long double value)
{
	__int128 limit = (__int128)1 << dtypes[dtype].precision,
		 low = dtypes[dtype].is_signed ? -limit : 0;

	if (dtype == LT_F64)
		return (struct number){ .real = (double)value };
	if (dtype == LT_F32)
		return (struct number){ .real = (float)value };
	if (is_float(dtype))
		return (struct number){ .real = decode_half(dtype, encode_half(dtype, value)) };
	if (dtype == LT_BOOL)
		return (struct number){ .integer = value != 0 };
	if (isnan(value))
		return (struct number){ .integer = 0 };
	if (value >= (long double)limit)
		return (struct number){ .integer = limit - 1 };
	return (struct number){ .integer = value <= (long double)low ? low : (__int128)value };
}

struct number from_integer(lt_dtype dtype, __int128 value)
{
	__int128 modulus = (__int128)1 << 8 * dtypes[dtype].size;

	if (!is_integer(dtype))
		return from_real(dtype, (long double)value);
	value &= modulus - 1;
	if (dtypes[dtype].is_signed && value >= modulus / 2)
		value -= modulus;
	return (struct number){ .integer = value };
}

struct number convert_number(lt_dtype to, lt_dtype from, struct number value)
{
	return is_float(from) ? from_real(to, value.real) : from_integer(to, value.integer);
}

static void *address_of(const struct view *view, const int64_t *position)
{
	int64_t offset = 0;

	for (int i = 0; i < view->shape.ndim; i++)
		offset += position[i] * view->strides[i];
	return view_data(view) + offset * dtypes[view->dtype].size;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are copied by their low bytes");

struct number load(const struct view *view, const int64_t *position)
{
	const void *address = address_of(view, position);
	uint64_t bits = 0;

	if (view->dtype == LT_F64)
		return (struct number){ .real = *(const double *)address };
	if (view->dtype == LT_F32)
		return (struct number){ .real = *(const float *)address };
	if (is_float(view->dtype))
		return (struct number){ .real = decode_half(view->dtype,
							    *(const uint16_t *)address) };
	memcpy(&bits, address, dtypes[view->dtype].size);
	return from_integer(view->dtype, bits);
}

void store(const struct view *view, const int64_t *position, struct number value)
{
	void *address = address_of(view, position);

	if (view->dtype == LT_F64)
		*(double *)address = (double)value.real;
	else if (view->dtype == LT_F32)
		*(float *)address = (float)value.real;
	else if (is_float(view->dtype))
		*(uint16_t *)address = encode_half(view->dtype, value.real);
	else
		memcpy(address, &value.integer, dtypes[view->dtype].size);
}

bool next_position(const lt_shape *shape, int64_t *position)
{
	for (int i = shape->ndim - 1; i >= 0; i--) {
		if (++position[i] < shape->dims[i])
			return true;
		position[i] = 0;
	}
	return false;
}
