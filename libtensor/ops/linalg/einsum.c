/* SPDX-License-Identifier: MIT */
/* Einstein's summation, as one batched matrix product after another. */
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/index.h>
#include <libtensor/linalg.h>
#include <libtensor/query.h>
#include <libtensor/reduce.h>
#include <libtensor/view.h>
#include <string.h>

#include "core/error.h"
#include "core/tensor.h"

#define MAX_OPERANDS 32
#define OP "einsum"

/*
 * A label is a letter's code, or below LT_MAX_RANK, an axis of the ellipsis counted from its end.
 */
#define LABEL_COUNT 128

struct term {
	const lt_tensor *x;
	int rank;
	unsigned char labels[LT_MAX_RANK];
};

static int position_of(const struct term *term, int label)
{
	const unsigned char *found = memchr(term->labels, label, term->rank);

	return found ? (int)(found - term->labels) : -1;
}

static bool is_letter(char c)
{
	return (c | ('a' - 'A')) >= 'a' && (c | ('a' - 'A')) <= 'z';
}

static lt_status add_label(struct term *term, int label)
{
	if (term->rank == LT_MAX_RANK)
		return fail(LT_ERR_LIMIT, OP, "`equation` needs a tensor of over %d axes",
			    LT_MAX_RANK);
	term->labels[term->rank++] = (unsigned char)label;
	return LT_OK;
}

/* Reads one term, whose ellipsis stands for `spread` axes, and moves `text` past it. */
static lt_status read_term(const char **text, int spread, struct term *term)
{
	bool has_ellipsis = false;

	for (; **text && **text != ',' && **text != '-'; ++*text) {
		if (is_letter(**text)) {
			TRY(add_label(term, **text));
		} else if (!has_ellipsis && !strncmp(*text, "...", 3)) {
			has_ellipsis = true;
			*text += 2;
			for (int i = spread; i-- > 0;)
				TRY(add_label(term, i));
		} else if (**text != ' ') {
			return fail(LT_ERR_ARGUMENT, OP, "`equation` has a stray '%c'", **text);
		}
	}
	return LT_OK;
}

static int letters_in_term(const char *text)
{
	int count = 0;

	for (; *text && *text != ',' && *text != '-' && count <= LT_MAX_RANK; text++)
		count += is_letter(*text);
	return count;
}

/*
 * Without "->", the result has the ellipsis and then the letters that occur once, in their order.
 */
static lt_status read_result(const char *text, const int *uses, struct term *result)
{
	int spread = 0;

	while (spread < LT_MAX_RANK && uses[spread])
		spread++;
	if (!*text) {
		while (spread--)
			TRY(add_label(result, spread));
		for (int label = 'A'; label < LABEL_COUNT; label++)
			if (uses[label] == 1)
				TRY(add_label(result, label));
		return LT_OK;
	}
	if (strncmp(text, "->", 2))
		return fail(LT_ERR_ARGUMENT, OP,
			    "`equation` has more terms than `count`, or a stray '-'");
	text += 2;
	TRY(read_term(&text, spread, result));
	for (int i = 0; i < result->rank; i++)
		if (!uses[result->labels[i]] || position_of(result, result->labels[i]) != i)
			return fail(LT_ERR_ARGUMENT, OP,
				    "the result in `equation` has a new or repeated '%c'",
				    result->labels[i]);
	return *text ? fail(LT_ERR_ARGUMENT, OP, "`equation` has a stray '%c'", *text) : LT_OK;
}

/* The result is the term after the operands'. */
static lt_status read_equation(const char *text, lt_tensor *const *tensors, size_t count,
			       struct term *terms)
{
	int64_t extents[LABEL_COUNT];
	int uses[LABEL_COUNT] = { 0 };

	for (size_t i = 0; i < count; i++) {
		const lt_shape *shape;

		if (invalid_arg(OP, "tensors", tensors[i]))
			return failed();
		if (i && *text++ != ',')
			return fail(LT_ERR_ARGUMENT, OP, "`equation` has fewer terms than `count`");
		shape = &tensors[i]->view->shape;
		terms[i].x = tensors[i];
		TRY(read_term(&text, shape->ndim - letters_in_term(text), &terms[i]));
		if (terms[i].rank != shape->ndim || tensors[i]->view->dtype == LT_BOOL)
			return fail(terms[i].rank != shape->ndim ? LT_ERR_SHAPE : LT_ERR_DTYPE, OP,
				    "`equation` needs numbers with %d axes, and `tensors[%zu]` is "
				    "%s %s",
				    terms[i].rank, i, lt_dtype_name(tensors[i]->view->dtype),
				    SHAPE_TEXT(shape));
		for (int axis = 0; axis < shape->ndim; axis++) {
			int label = terms[i].labels[axis];

			if (!uses[label]++ ||
			    (extents[label] == 1 && position_of(&terms[i], label) == axis))
				extents[label] = shape->dims[axis];
			if (shape->dims[axis] != shape->dims[position_of(&terms[i], label)] ||
			    (shape->dims[axis] != 1 && shape->dims[axis] != extents[label]))
				return fail(LT_ERR_SHAPE, OP,
					    "axis %d of `tensors[%zu]` %s does not fit the others "
					    "of its label",
					    axis, i, SHAPE_TEXT(shape));
		}
	}
	return read_result(text, uses, &terms[count]);
}

static void drop_label(struct term *term, int axis)
{
	memmove(term->labels + axis, term->labels + axis + 1, --term->rank - axis);
}

/* A label that occurs twice in a term picks a diagonal, which becomes the last axis. */
static void take_diagonals(struct term *term)
{
	for (int axis = 1; term->x && axis < term->rank; axis++) {
		int label = term->labels[axis], first = position_of(term, label);

		if (first == axis)
			continue;
		term->x =
			lt_diagonal(lt_moveaxis(term->x, LT_AXES(first, axis), LT_AXES(-2, -1)), 0);
		drop_label(term, axis);
		drop_label(term, first);
		term->labels[term->rank++] = (unsigned char)label;
		axis = 0;
	}
}

static bool occurs_in(const struct term *terms, size_t count, int label)
{
	for (size_t i = 0; i < count; i++)
		if (position_of(&terms[i], label) >= 0)
			return true;
	return false;
}

/*
 * Sums over the axes that `later` terms lack, unless `other` shares them. An axis of extent 1 that
 * would be broadcast against `other` is dropped too, so that the shared axes have equal extents.
 */
static void sum_own_axes(struct term *term, const struct term *other, const struct term *later,
			 size_t count)
{
	for (int axis = term->rank; term->x && axis--;) {
		int shared = other && other->x ? position_of(other, term->labels[axis]) : -1;

		if (shared >= 0 ? lt_dim(term->x, axis) != 1 || lt_dim(other->x, shared) == 1 :
				  occurs_in(later, count, term->labels[axis]))
			continue;
		term->x = lt_cast(lt_sum(term->x, LT_AXES(axis), false), lt_dtype_of(term->x));
		drop_label(term, axis);
	}
}

enum { BATCH, ROWS, DEPTH, COLUMNS, GROUP_COUNT };

/* Returns a term as a batch of matrices, whose three axes are those groups of labels. */
static lt_tensor *as_matrices(const struct term *term, const struct term *groups, int rows,
			      int columns)
{
	const int wanted[] = { BATCH, rows, columns };
	lt_shape shape = LT_SHAPE(1, 1, 1);
	lt_axes order = { 0 };

	for (int i = 0; i < 3; i++) {
		for (int j = 0; j < groups[wanted[i]].rank; j++) {
			order.axes[order.count] = position_of(term, groups[wanted[i]].labels[j]);
			shape.dims[i] *= lt_dim(term->x, order.axes[order.count++]);
		}
	}
	return lt_reshape(lt_permute(term->x, order), shape);
}

/*
 * Multiplies terms[0] into terms[1]. `count` terms follow those, of which the result is the last.
 */
static lt_status contract(struct term *terms, size_t count)
{
	struct term *a = &terms[0], *b = &terms[1], groups[GROUP_COUNT] = { 0 }, product = { 0 };
	lt_shape shape = { 0 };

	sum_own_axes(a, b, terms + 2, count);
	sum_own_axes(b, a, terms + 2, count);
	if (!a->x || !b->x)
		return failed();
	for (int i = 0; i < a->rank; i++)
		add_label(&groups[position_of(b, a->labels[i]) < 0	    ? ROWS :
				  occurs_in(terms + 2, count, a->labels[i]) ? BATCH :
									      DEPTH],
			  a->labels[i]);
	for (int i = 0; i < b->rank; i++)
		if (position_of(a, b->labels[i]) < 0)
			add_label(&groups[COLUMNS], b->labels[i]);
	for (int group = 0; group < GROUP_COUNT; group++) {
		const struct term *source = group == COLUMNS ? b : a;

		for (int i = 0; group != DEPTH && i < groups[group].rank; i++) {
			TRY(add_label(&product, groups[group].labels[i]));
			shape.dims[shape.ndim++] =
				lt_dim(source->x, position_of(source, groups[group].labels[i]));
		}
	}
	product.x = lt_reshape(lt_matmul(as_matrices(a, groups, ROWS, DEPTH),
					 as_matrices(b, groups, DEPTH, COLUMNS)),
			       shape);
	*b = product;
	return product.x ? LT_OK : failed();
}

static lt_tensor *evaluate(struct term *terms, size_t count)
{
	struct term *last = &terms[count - 1], *result = &terms[count];
	lt_axes order = { result->rank };

	for (size_t i = 0; i < count; i++)
		take_diagonals(&terms[i]);
	for (size_t i = 0; i + 1 < count; i++)
		if (contract(terms + i, count - i - 1))
			return NULL;
	sum_own_axes(last, NULL, result, 1);
	for (int i = 0; i < order.count; i++)
		order.axes[i] = position_of(last, result->labels[i]);
	return lt_permute(last->x, order);
}

lt_tensor *lt_einsum(const char *equation, lt_tensor *const *tensors, size_t count)
{
	struct term terms[MAX_OPERANDS + 1] = { 0 };
	lt_scope scope;

	if (INVALID_ARG(OP, equation) || INVALID_ARG(OP, tensors))
		return NULL;
	if (!count || count > MAX_OPERANDS)
		return fail_null(LT_ERR_LIMIT, OP, "`count` is %zu, not from 1 to %d", count,
				 MAX_OPERANDS);
	if (read_equation(equation, tensors, count, terms))
		return NULL;
	scope = op_scope_open(OP);
	return lt_scope_return(scope, evaluate(terms, count));
}
