/* SPDX-License-Identifier: MIT */
#include "elements.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

static const char *const datatypes[] = {
	[LT_NO_DTYPE] = "INVALID", [LT_BOOL] = "BOOL",	[LT_I8] = "INT8",  [LT_I16] = "INT16",
	[LT_I32] = "INT32",	   [LT_I64] = "INT64",	[LT_U8] = "UINT8", [LT_U16] = "UINT16",
	[LT_U32] = "UINT32",	   [LT_U64] = "UINT64", [LT_F16] = "FP16", [LT_BF16] = "BF16",
	[LT_F32] = "FP32",	   [LT_F64] = "FP64",
};

const char *datatype_of(lt_dtype dtype)
{
	return datatypes[dtype < ARRAY_SIZE(datatypes) ? dtype : LT_NO_DTYPE];
}

lt_dtype dtype_named(const char *datatype)
{
	for (size_t i = 0; i < ARRAY_SIZE(datatypes); i++)
		if (same_text(datatype, datatypes[i]))
			return (lt_dtype)i;
	return LT_NO_DTYPE;
}

static bool is_half(lt_dtype dtype)
{
	return dtype == LT_F16 || dtype == LT_BF16;
}

static bool is_signed(lt_dtype dtype)
{
	return dtype >= LT_I8 && dtype <= LT_I64;
}

static const char *skip_space(const char *at)
{
	while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
		at++;
	return at;
}

/* `at` is just past the opening quote. */
static const char *skip_string(const char *at)
{
	for (; *at && *at != '"'; at++)
		at += *at == '\\' && at[1];
	return at + !!*at;
}

/* Returns the end of an array that holds no strings or objects, or NULL. */
static const char *skip_array(const char *at)
{
	size_t depth = 0;

	do {
		at += strcspn(at, "[]{}\"");
		if (*at != '[' && *at != ']')
			return NULL;
		depth += *at++ == '[' ? 1 : -1;
	} while (depth);
	return at;
}

static bool make_outline(const struct text *json, struct text *outline, struct failure *failure)
{
	enum { DEPTH_OF_INPUT = 3 };
	const char *at = skip_byte_order_mark(json->data), *copied = at;
	int depth = 0;

	while (*at && depth >= 0 && outline->length + (at - copied) <= MAX_JSON_BYTES) {
		const char *start = at++, *value;

		depth += (*start == '[' || *start == '{') - (*start == ']' || *start == '}');
		if (depth > MAX_JSON_DEPTH)
			return invalid(failure, "the JSON is nested over %d deep", MAX_JSON_DEPTH);
		if (*start != '"')
			continue;
		at = skip_string(at);
		if (depth != DEPTH_OF_INPUT || strncmp(start, "\"data\"", 6) ||
		    *skip_space(at) != ':')
			continue;
		value = skip_space(skip_space(at) + 1);
		if (!strncmp(value, "null", 4))
			continue;
		at = *value == '[' ? skip_array(value) : NULL;
		if (!at)
			return invalid(failure, "`data` must be an array of numbers or booleans");
		text_append(outline, copied, value - copied);
		text_printf(outline, "%td ", value - json->data);
		copied = at;
	}
	if (outline->length + (json->data + json->length - copied) > MAX_JSON_BYTES)
		return refuse(failure, TOO_LARGE, "the JSON is over %zu bytes, besides its `data`",
			      MAX_JSON_BYTES);
	text_append(outline, copied, json->data + json->length - copied);
	return !outline->has_failed || out_of_memory(failure);
}

json_t *parse_outline(const struct text *json, struct failure *failure)
{
	struct text outline = { 0 };
	json_error_t error;
	json_t *root = NULL;

	if (make_outline(json, &outline, failure)) {
		root = json_loadb(outline.length ? outline.data : "{}", outline.length ?: 2,
				  JSON_REJECT_DUPLICATES, &error);
		if (!json_is_object(root)) {
			set_failure(failure, BAD_REQUEST, "the body is no JSON object%s%s",
				    root ? "" : ": ", root ? "" : error.text);
			json_decref(root);
			root = NULL;
		}
	}
	text_free(&outline);
	return root;
}

struct reader {
	const char *at;
	const struct elements *elements;
	char *data; /* halves are kept as f64 */
	size_t size, count, room;
	bool is_nested, is_misshapen;
	struct failure *failure;
};

static bool take_word(const char **at, const char *word)
{
	size_t length = strlen(word);

	if (strncmp(*at, word, length))
		return false;
	*at += length;
	return true;
}

static bool read_integer(const char **at, lt_dtype dtype, uint64_t *value)
{
	uint64_t most = UINT64_MAX >> (64 - 8 * lt_dtype_size(dtype) + is_signed(dtype));
	bool is_negative = take_word(at, "-");

	if (!isdigit((unsigned char)**at))
		return false;
	for (*value = 0; isdigit((unsigned char)**at); ++*at)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, **at - '0', value))
			return false;
	if (is_negative)
		most = is_signed(dtype) ? most + 1 : 0;
	if (*value > most)
		return false;
	*value = is_negative ? -*value : *value;
	return true;
}

/* NaN and Infinity are not JSON, but Python and Triton's clients write them. */
static bool read_real(const char **at, lt_dtype dtype, double *value)
{
	const char *digits = *at + (**at == '-');
	double limit = dtype == LT_F16 ? 65520 : dtype == LT_BF16 ? 0x1.ffp127 : INFINITY;
	char *end;

	*value = dtype == LT_F32 ? strtof(*at, &end) : strtod(*at, &end);
	*at = end;
	if (take_word(&digits, "NaN") || take_word(&digits, "Infinity"))
		return digits == end;
	return isdigit((unsigned char)*digits) &&
	       digits + strspn(digits, "0123456789.eE+-") == end && fabs(*value) < limit;
}

static bool read_element(struct reader *reader)
{
	lt_dtype dtype = reader->elements->dtype;
	const char *start = reader->at;
	/* The protocol and the processors that we build for are all little-endian. */
	union {
		uint64_t integer;
		double real;
		float single;
	} value = { 0 };
	bool is_valid;

	if (dtype == LT_BOOL) {
		value.integer = take_word(&reader->at, "true") || take_word(&reader->at, "1");
		is_valid = value.integer || take_word(&reader->at, "false") ||
			   take_word(&reader->at, "0");
	} else if (dtype < LT_F16) {
		is_valid = read_integer(&reader->at, dtype, &value.integer);
	} else {
		is_valid = read_real(&reader->at, dtype, &value.real);
	}
	reader->at = skip_space(reader->at);
	if (!is_valid || (*reader->at != ',' && *reader->at != ']'))
		return invalid(reader->failure,
			       "the input \"%s\" is %s, and its element %zu is '%.*s'",
			       reader->elements->name, datatype_of(dtype), reader->count,
			       (int)MIN(strcspn(start, ",]"), 40), start);
	if (dtype == LT_F32)
		value.single = (float)value.real;
	if (reader->count < reader->room)
		memcpy(reader->data + reader->count * reader->size, &value, reader->size);
	reader->count++;
	return true;
}

static bool read_array(struct reader *reader, int axis)
{
	const lt_shape *shape = &reader->elements->shape;
	int64_t length = 0;

	if (axis >= LT_MAX_RANK || !take_word(&reader->at, "["))
		return invalid(reader->failure,
			       "the `data` of \"%s\" is no array of at most %d axes",
			       reader->elements->name, LT_MAX_RANK);
	reader->is_nested |= axis > 0;
	for (; reader->at = skip_space(reader->at), !take_word(&reader->at, "]"); length++) {
		if (length && !take_word(&reader->at, ","))
			return invalid(reader->failure, "the `data` of \"%s\" lacks a comma",
				       reader->elements->name);
		reader->at = skip_space(reader->at);
		reader->is_misshapen |= (*reader->at == '[') != (axis < shape->ndim - 1);
		if (!(*reader->at == '[' ? read_array(reader, axis + 1) : read_element(reader)))
			return false;
	}
	reader->is_misshapen |= axis >= shape->ndim || length != shape->dims[axis];
	return true;
}

static bool read_all(struct reader *reader, long double expected)
{
	const struct elements *elements = reader->elements;

	if (!reader->data)
		return out_of_memory(reader->failure);
	if (!read_array(reader, 0))
		return false;
	if (reader->count != expected)
		return invalid(reader->failure,
			       "the shape %s of \"%s\" has %.0Lf elements, and its `data` has %zu",
			       spell_shape(elements->shape).text, elements->name, expected,
			       reader->count);
	if (reader->is_nested && reader->is_misshapen)
		return invalid(reader->failure,
			       "the `data` of \"%s\" is neither flat nor nested as %s",
			       elements->name, spell_shape(elements->shape).text);
	return true;
}

void *read_json_array(const struct text *json, size_t offset, const struct elements *elements,
		      struct failure *failure)
{
	struct reader reader = { json->data + MIN(offset, json->length), elements,
				 .failure = failure };
	long double expected = count_elements(elements->shape);
	/* An element takes at least two characters, so a false shape cannot claim much memory. */
	size_t most = json->length / 2;
	void *halves;

	reader.size = lt_dtype_size(is_half(elements->dtype) ? LT_F64 : elements->dtype);
	reader.room = expected <= most ? (size_t)expected : 0;
	reader.data = malloc(reader.room * reader.size + 1);
	if (!read_all(&reader, expected)) {
		free(reader.data);
		return NULL;
	}
	if (!is_half(elements->dtype))
		return reader.data;
	halves = convert_elements(reader.data, LT_F64, elements->dtype, reader.count);
	free(reader.data);
	if (!halves)
		(void)out_of_memory(failure);
	return halves;
}

static bool needs_no_exponent(double value)
{
	return fabs(value) >= 1e-4 && fabs(value) < 1e8;
}

/* Returns the eight decimal digits of `number`, one in each byte, with the first in the lowest. */
static uint64_t split_digits(uint32_t number)
{
	uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
	/* Multiplying and shifting divides each half by 100, and then each quarter by 10. */
	uint64_t hundreds = (fours * 5243 >> 19) & 0x0000007f0000007f;
	uint64_t pairs = hundreds | (fours - hundreds * 100) << 16;
	uint64_t tens = (pairs * 103 >> 10) & 0x000f000f000f000f;

	return tens | (pairs - tens * 10) << 8;
}

static void put_digits(char *at, uint64_t digits)
{
	digits |= 0x3030303030303030;
	memcpy(at, &digits, sizeof(digits));
}

/* Nine digits tell any two f32 apart, with room to spare for the rounding of a product in f64. */
struct decimal {
	uint64_t rest; /* the eight digits after the first, as split_digits() gives them */
	int exponent;  /* of the first digit */
	char first;
	bool is_negative;
};

/* The value must need no exponent. */
static struct decimal to_decimal(float value)
{
	static const double tens[] = { 1e-4, 1e-3, 1e-2, 1e-1, 1,   1e1,  1e2,	1e3, 1e4,
				       1e5,  1e6,  1e7,	 1e8,  1e9, 1e10, 1e11, 1e12 };
	const double *power = tens + 4;
	double size = fabsf(value);
	uint32_t bits, number;
	int exponent;

	/* 1233 / 4096 is log10(2). The estimate is the decimal exponent, or is one short of it. */
	memcpy(&bits, &value, sizeof(bits));
	exponent = ((int)(bits >> 23 & 0xff) - 127) * 1233 >> 12;
	exponent += size >= power[exponent + 1];
	number = (uint32_t)(size * power[8 - exponent] + 0.5);
	return (struct decimal){ split_digits(number % 100000000), exponent,
				 (char)('0' + number / 100000000), value < 0 };
}

/* Returns the end of the number, which has no zeros to spare. It may write up to 24 bytes. */
static char *spell_decimal(char *at, struct decimal x)
{
	int length = x.rest ? (71 - __builtin_clzll(x.rest)) >> 3 : 0;

	*at = '-';
	at += x.is_negative;
	if (x.exponent < 0) {
		put_digits(at, 0);
		at[1] = '.';
		at += 1 - x.exponent;
	}
	*at++ = x.first;
	put_digits(at, x.rest);
	if (x.exponent < 0)
		return at + length;
	at[x.exponent] = '.';
	put_digits(at + x.exponent + 1, x.rest >> 8 * x.exponent);
	return at + MAX(length, x.exponent + 1) + 1;
}

void write_real(struct text *text, double value, lt_dtype dtype)
{
	/* Without its fraction, a reader takes -0 for an integer, and loses the sign. */
	if (value == 0)
		text_add(text, signbit(value) ? "-0.0" : "0.0");
	else if (isfinite(value))
		text_printf(text, "%.*g", dtype == LT_F64 ? 17 : 9, value);
	else
		text_add(text, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
}

/*
 * printf() would take longer over an output than many models take to compute it. A run of numbers
 * is converted before any is written, so that no conversion waits to learn where the last one ends.
 */
static void write_singles(struct text *text, const float *values, size_t count)
{
	enum { ROOM = 32, RUN = 64 };

	for (size_t i = 0; i < count && text_reserve(text, (size_t)ROOM * RUN);) {
		size_t most = MIN(RUN, count - i), length = 0;
		char *at = text->data + text->length;
		struct decimal run[RUN];

		for (; length < most && needs_no_exponent(values[i + length]); length++)
			run[length] = to_decimal(values[i + length]);
		for (size_t j = 0; j < length; j++, i++) {
			*at = ',';
			at = spell_decimal(at + (i > 0), run[j]);
		}
		text->length = at - text->data;
		if (length < most) {
			text_append(text, ",", i > 0);
			write_real(text, values[i++], LT_F32);
		}
	}
}

static void write_element(struct text *text, const void *data, lt_dtype dtype, size_t position)
{
	size_t size = lt_dtype_size(dtype), unused = 64 - 8 * size;
	uint64_t bits = 0;

	memcpy(&bits, (const char *)data + position * size, size);
	if (dtype == LT_BOOL)
		text_add(text, bits ? "true" : "false");
	else if (is_signed(dtype))
		text_printf(text, "%" PRId64, (int64_t)(bits << unused) >> unused);
	else if (dtype == LT_F64)
		write_real(text, ((const double *)data)[position], dtype);
	else
		text_printf(text, "%" PRIu64, bits);
}

void write_json_array(struct text *text, const void *data, lt_dtype dtype, size_t count)
{
	void *wide = NULL;

	if (is_half(dtype)) {
		data = wide = convert_elements(data, dtype, LT_F32, count);
		dtype = LT_F32;
		text->has_failed |= !wide;
	}
	text_add(text, "[");
	if (data && dtype == LT_F32)
		write_singles(text, data, count);
	for (size_t i = 0; data && dtype != LT_F32 && i < count; i++) {
		text_append(text, ",", i > 0);
		write_element(text, data, dtype, i);
	}
	text_add(text, "]");
	free(wide);
}

void *convert_elements(const void *data, lt_dtype from, lt_dtype to, size_t count)
{
	void *copy = malloc(count * lt_dtype_size(to) + 1);
	lt_tensor *x;

	if (!copy || !count)
		return copy;
	x = lt_wrap((void *)data, count * lt_dtype_size(from), LT_SHAPE((int64_t)count), from,
		    LT_WRAP(.read_only = true));
	if (lt_copy_out(x, to, copy, &count)) {
		free(copy);
		copy = NULL;
	}
	lt_release(x);
	return copy;
}

long double count_elements(lt_shape shape)
{
	long double count = 1;

	for (int i = 0; i < shape.ndim; i++)
		count *= shape.dims[i];
	return count;
}
