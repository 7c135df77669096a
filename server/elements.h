/* SPDX-License-Identifier: MIT */
/*
 * A tensor's elements as JSON. Jansson would round the largest integers, refuse NaN, and allocate
 * for each number, so the arrays of `data` are read and written here, and Jansson reads the rest.
 */
#ifndef SERVER_ELEMENTS_H
#define SERVER_ELEMENTS_H

#include "base.h"

#define MAX_JSON_DEPTH 32
#define MAX_JSON_BYTES (256 * KIB) /* besides the arrays of `data` */

/* These convert to and from the protocol's names, such as "FP32". */
const char *datatype_of(lt_dtype dtype);
lt_dtype dtype_named(const char *datatype);

/*
 * Parses a JSON object, in which each input's array of `data` gives way to the offset at which it
 * begins in `json`. An empty text is an empty object.
 */
json_t *parse_outline(const struct text *json, struct failure *failure);

struct elements {
	const char *name; /* for errors */
	lt_dtype dtype;
	lt_shape shape;
};

/*
 * Reads the array at `offset`, which is flat or is nested as the shape. Returns memory for the
 * caller to free, or NULL.
 */
void *read_json_array(const struct text *json, size_t offset, const struct elements *elements,
		      struct failure *failure);

/* Adds a flat array. */
void write_json_array(struct text *text, const void *data, lt_dtype dtype, size_t count);

/* Adds one number, with the digits that `dtype` needs to be read back exactly. */
void write_real(struct text *text, double value, lt_dtype dtype);

/* Returns a copy in another dtype, for the caller to free, or NULL. */
void *convert_elements(const void *data, lt_dtype from, lt_dtype to, size_t count);

/* Returns the number of a shape's elements, even if that overflows an integer. */
long double count_elements(lt_shape shape);

#endif
