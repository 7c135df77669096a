/* SPDX-License-Identifier: MIT */
/* The plan of a product by an encoded weight, which the files of this folder share. */
#ifndef LT_BACKENDS_CPU_LINEAR_LAYER_H
#define LT_BACKENDS_CPU_LINEAR_LAYER_H

#include "cpu/map/epilogue.h"
#include "cpu/ukernels/linear/strips.h"

/* For floats the first two methods give the same bits, so the number of rows may choose between
 * them. */
enum linear_method {
	WORDS_IN_REGISTERS, /* Each tile decodes the weight as it multiplies. */
	FLOATS_IN_PANELS, /* A few strips are decoded into panels, for the f32 product's kernel. */
	ROUNDED_ROWS,
	EXACT_INTEGERS,
};

struct layer {
	const struct device *device;
	const struct command *command;
	const struct encoding *encoding;
	const struct epilogue *epilogue;
	int64_t columns, depth, strips, slices;

	enum linear_method method;
	enum word_form form;
	int group, zero;       /* as in `struct slice` */
	unpack_kernel *unpack; /* NULL if the multiplying kernel reads the packed blocks */
	const struct integer_kernel *integer_kernel;
	enum integer_total total;
	few_rows_kernel *few_rows; /* If this is set, it replaces the other kernels. */

	/* The rows are taken a batch at a time, which bounds the memory of their prepared copy. */
	int64_t first_row, rows;
	/* Row i of the batch has slice s at left + i * left_stride + s * slice_stride. */
	const char *left;
	int64_t left_stride, slice_stride;

	/* A task takes a piece of the batch's rows and of the strips. */
	int64_t piece_rows, piece_strips, strip_pieces;
	char *scratch;
	int64_t worker_bytes;
};

static inline int slice_depth(const struct layer *layer, int64_t slice)
{
	return (int)min64(SLICE_DEPTH, layer->depth - slice * SLICE_DEPTH);
}

/* In method.c. Sets the fields from `method` to `few_rows`, for a product of `rows` rows. */
void choose_method(struct layer *layer, int64_t rows);

/* In left.c. Returns the bytes that prepare_left() needs for `rows` rows. */
int64_t left_bytes(const struct layer *layer, int64_t rows);
/* Puts the batch's rows in the form that the kernels read, and sets `left` and its strides. */
void prepare_left(struct layer *layer, char *room);

/* In weight.c. A worker reads each slice of the weight through this scratch space. */
struct weight_reader {
	struct slice slice;
	_Alignas(CACHE_LINE) char blocks[SLICE_DEPTH * WORD_ROW], padded[SLICE_DEPTH * WORD_ROW];
};

/* Fills in reader->slice. Returns what the multiplying kernel should prefetch. */
struct read_ahead read_slice(const struct layer *layer, struct weight_reader *reader, int64_t strip,
			     int64_t slice);

#endif
