/* SPDX-License-Identifier: MIT */
/* Parsing an npy header. Only the Python literals that a plain array needs are understood. */
#include <string.h>

#include "core/error.h"
#include "core/util.h"
#include "formats/npy.h"

const char *const npy_dtype_codes[DTYPE_COUNT] = {
	[LT_BOOL] = "b1", [LT_I8] = "i1",  [LT_I16] = "i2", [LT_I32] = "i4",
	[LT_I64] = "i8",  [LT_U8] = "u1",  [LT_U16] = "u2", [LT_U32] = "u4",
	[LT_U64] = "u8",  [LT_F16] = "f2", [LT_F32] = "f4", [LT_F64] = "f8",
};

/* numpy.dtype() also takes these letters and names, which mean the same on every machine. */
static const char *const other_spellings[DTYPE_COUNT][2] = {
	[LT_BOOL] = { "?", "bool" },   [LT_I8] = { "b", "int8" },     [LT_I16] = { "h", "int16" },
	[LT_I32] = { "i", "int32" },   [LT_I64] = { "q", "int64" },   [LT_U8] = { "B", "uint8" },
	[LT_U16] = { "H", "uint16" },  [LT_U32] = { "I", "uint32" },  [LT_U64] = { "Q", "uint64" },
	[LT_F16] = { "e", "float16" }, [LT_F32] = { "f", "float32" }, [LT_F64] = { "d", "float64" },
};

struct parser {
	const char *op;
	const char *start, *next, *end;
};

struct word {
	char text[32];
};

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

static void skip_spaces(struct parser *parser)
{
	while (parser->next < parser->end && is_one_of(*parser->next, " \t\r\n"))
		parser->next++;
}

static bool accept(struct parser *parser, const char *token)
{
	size_t length = strlen(token);

	skip_spaces(parser);
	if ((size_t)(parser->end - parser->next) < length || memcmp(parser->next, token, length))
		return false;
	parser->next += length;
	return true;
}

static lt_status expected(const struct parser *parser, const char *what)
{
	return fail(LT_ERR_FORMAT, parser->op, "the header is damaged: expected %s at its byte %td",
		    what, parser->next - parser->start);
}

static lt_status expect(struct parser *parser, const char *token)
{
	return accept(parser, token) ? LT_OK : expected(parser, token);
}

/* A string that is too long for any word of the format is cut short. */
static lt_status read_string(struct parser *parser, struct word *word)
{
	const char *close = NULL;

	if (accept(parser, "'") || accept(parser, "\""))
		close = memchr(parser->next, parser->next[-1], parser->end - parser->next);
	if (!close)
		return expected(parser, "a string");
	*word = (struct word){ 0 };
	memcpy(word->text, parser->next, min64(close - parser->next, sizeof(word->text) - 1));
	parser->next = close + 1;
	return LT_OK;
}

static const char *foreign_kind(char letter)
{
	switch (letter) {
	case 'c':
		return "complex numbers";
	case 'f':
		return "floats of that width";
	case 'O':
		return "pickled Python objects";
	case 'S':
	case 'U':
		return "strings";
	case 'M':
	case 'm':
		return "dates and times";
	case 'V':
		return "raw bytes";
	default:
		return "such elements";
	}
}

static bool spells(const char *code, lt_dtype dtype)
{
	return npy_dtype_codes[dtype] &&
	       (!strcmp(code, npy_dtype_codes[dtype]) || !strcmp(code, other_spellings[dtype][0]) ||
		!strcmp(code, other_spellings[dtype][1]));
}

static lt_status read_descr(struct parser *parser, struct npy_header *header)
{
	struct word descr;
	const char *code;

	if (accept(parser, "["))
		return fail(LT_ERR_DTYPE, parser->op,
			    "a tensor cannot hold records (save each field alone)");
	TRY(read_string(parser, &descr));
	header->big_endian = descr.text[0] == '>';
	code = descr.text + is_one_of(descr.text[0], "<>|=");
	for (header->dtype = LT_BOOL; header->dtype < DTYPE_COUNT; header->dtype++)
		if (spells(code, header->dtype))
			return LT_OK;
	return fail(LT_ERR_DTYPE, parser->op,
		    "the file's dtype is '%s', and a tensor cannot hold %s", descr.text,
		    foreign_kind(*code));
}

static lt_status read_order(struct parser *parser, struct npy_header *header)
{
	header->fortran_order = accept(parser, "True");
	return header->fortran_order || accept(parser, "False") ? LT_OK :
								  expected(parser, "True or False");
}

static lt_status read_extent(struct parser *parser, int64_t *extent)
{
	const char *first;

	skip_spaces(parser);
	first = parser->next;
	for (*extent = 0; parser->next < parser->end && is_one_of(*parser->next, "0123456789");)
		if (__builtin_mul_overflow(*extent, 10, extent) ||
		    __builtin_add_overflow(*extent, *parser->next++ - '0', extent))
			return fail(LT_ERR_LIMIT, parser->op,
				    "an extent is past the limit of 2^59");
	if (parser->next == first)
		return expected(parser, "a whole number from 0 up");
	accept(parser, "L"); /* Python 2 wrote this after a long integer */
	return LT_OK;
}

static lt_status read_shape(struct parser *parser, struct npy_header *header)
{
	lt_shape *shape = &header->shape;

	TRY(expect(parser, "("));
	for (shape->ndim = 0; !accept(parser, ")");) {
		if (shape->ndim == LT_MAX_RANK)
			return fail(LT_ERR_LIMIT, parser->op, "the rank is past the limit of %d",
				    LT_MAX_RANK);
		TRY(read_extent(parser, &shape->dims[shape->ndim++]));
		if (!accept(parser, ",")) {
			TRY(expect(parser, ")"));
			break;
		}
	}
	return check_result_shape(parser->op, shape);
}

static const struct {
	const char *key;
	lt_status (*read)(struct parser *parser, struct npy_header *header);
} fields[] = {
	{ "descr", read_descr },
	{ "fortran_order", read_order },
	{ "shape", read_shape },
};

static lt_status read_field(struct parser *parser, struct npy_header *header, bool *seen)
{
	struct word key;

	TRY(read_string(parser, &key));
	TRY(expect(parser, ":"));
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		if (!seen[i] && !strcmp(key.text, fields[i].key)) {
			seen[i] = true;
			return fields[i].read(parser, header);
		}
	}
	return fail(LT_ERR_FORMAT, parser->op, "the header's key '%s' is unknown, or there twice",
		    key.text);
}

lt_status npy_parse_header(const char *op, const char *text, size_t bytes,
			   struct npy_header *header)
{
	struct parser parser = { op, text, text, text + bytes };
	bool seen[ARRAY_SIZE(fields)] = { false };

	TRY(expect(&parser, "{"));
	while (!accept(&parser, "}")) {
		TRY(read_field(&parser, header, seen));
		if (!accept(&parser, ",")) {
			TRY(expect(&parser, "}"));
			break;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (!seen[i])
			return fail(LT_ERR_FORMAT, op, "the header lacks '%s'", fields[i].key);
	skip_spaces(&parser);
	return parser.next == parser.end ? LT_OK : expected(&parser, "only spaces");
}
