/* SPDX-License-Identifier: MIT */
#include "onnx/passes/match.h"

#include <math.h>
#include <stdlib.h>

#include "onnx/operators/call.h"

bool is_number(const struct value *value, double *number)
{
	const lt_tensor *x = value ? value->constant : NULL;

	return x && !lt_is_quantized(x) && lt_numel(x) == 1 && is_float(lt_dtype_of(x)) &&
	       !lt_copy_out(x, LT_F64, number, &(size_t){ 1 });
}

/* Returns the first of `stops` that lies outside any brackets, or the pattern's end. */
static const char *skip_to(const char *pattern, const char *stops)
{
	for (int depth = 0; *pattern && (depth || !strchr(stops, *pattern)); pattern++)
		depth += (*pattern == '(') - (*pattern == ')');
	return pattern;
}

/* strtod() would depend on the locale's decimal point. */
static double parse_number(const char *text)
{
	double number = 0, unit = 0;

	for (; (*text >= '0' && *text <= '9') || *text == '.'; text++) {
		if (*text == '.')
			unit = 1;
		else
			number = unit ? number + (*text - '0') * (unit /= 10) :
					number * 10 + (*text - '0');
	}
	return number;
}

static bool matches_number(struct match *match, const char *pattern, const struct value *value)
{
	double wanted = parse_number(pattern), number, tolerance;

	if (!is_number(value, &number) || lt_ndim(value->constant) > 1)
		return false;
	tolerance = lt_dtype_of(value->constant) == LT_BF16 ? 0x1p-8 :
		    lt_dtype_of(value->constant) == LT_F16  ? 0x1p-11 :
		    lt_dtype_of(value->constant) == LT_F32  ? 0x1p-23 :
							      0x1p-50;
	match->scalar_rank = (int)max64(match->scalar_rank, lt_ndim(value->constant));
	return fabs(number - wanted) <= tolerance * wanted;
}

static bool matches(struct match *match, const char *pattern, struct value *value,
		    bool may_be_shared);

static bool matches_inputs(struct match *match, const char *list, const struct node *node,
			   bool is_swapped)
{
	for (size_t i = 0; list[-1] != ')'; i++, list = skip_to(list, ",)") + 1)
		if (!matches(match, list + (*list == ' '), input_of(node, i ^ is_swapped), false))
			return false;
	return true;
}

static bool matches_node(struct match *match, const char *pattern, const struct value *value)
{
	const struct node *node = value->producer;
	size_t length = strcspn(pattern, "(");
	struct match before;

	if (!node || node->graph != match->root->graph || node->outputs[0] != value ||
	    strncmp(node->op->name, pattern, length) || node->op->name[length])
		return false;
	before = *match;
	if (matches_inputs(match, pattern + length + 1, node, false))
		return true;
	*match = before;
	return (same_text(node->op->name, "Add") || same_text(node->op->name, "Mul")) &&
	       matches_inputs(match, pattern + length + 1, node, true);
}

static bool matches_one(struct match *match, const char *pattern, struct value *value,
			bool may_be_shared)
{
	struct value **known;

	if (*pattern <= '9')
		return matches_number(match, pattern, value);
	if (!strchr("=|,)", pattern[1]))
		return (may_be_shared || value->uses == 1) && matches_node(match, pattern, value);
	known = &match->values[*pattern - 'A'];
	if ((*known && *known != value) || (*pattern <= 'Z' && !value->constant))
		return false;
	*known = value;
	return pattern[1] != '=' || matches_one(match, pattern + 2, value, true);
}

static bool matches(struct match *match, const char *pattern, struct value *value,
		    bool may_be_shared)
{
	const struct match before = *match;

	while (value && !matches_one(match, pattern, value, may_be_shared)) {
		*match = before;
		pattern = skip_to(pattern, "|,)");
		if (*pattern++ != '|')
			return false;
	}
	return value;
}

bool match_pattern(const char *pattern, struct node *root, struct match *match)
{
	if (*pattern != *root->op->name || !root->output_count)
		return false;
	*match = (struct match){ root };
	return matches(match, pattern, root->outputs[0], true);
}
