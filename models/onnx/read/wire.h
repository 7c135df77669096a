/* SPDX-License-Identifier: MIT */
/*
 * Decoding the messages of onnx.proto. Every field of a message is a list: of int64_t, of float, of
 * double, or of the spans in which its texts or inner messages lie.
 */
#ifndef LT_ONNX_WIRE_H
#define LT_ONNX_WIRE_H

#include <onnx.pb.h>

#include "onnx/read/source.h"

/* Fills `message`, whose lists are made in `arena`. */
lt_status decode_message(struct source *source, struct arena *arena, struct span span,
			 const pb_msgdesc_t *type, void *message, size_t size);

#define DECODE(source, arena, span, type, message) \
	decode_message(source, arena, span, &onnx_##type##_msg, message, sizeof(onnx_##type))

static inline struct span span_at(const struct list *field, size_t position)
{
	return ((const struct span *)field->items)[position];
}

/* These give a field that is not repeated, or else an empty span or 0. */
static inline struct span span_of(const struct list *field)
{
	return field->count ? span_at(field, field->count - 1) : (struct span){ 0 };
}

static inline int64_t integer_in(const struct list *field)
{
	return field->count ? ((const int64_t *)field->items)[field->count - 1] : 0;
}

/* Returns a copy of a text in `arena`, or NULL with an error. */
const char *decode_text(struct source *source, struct arena *arena, struct span span);

#endif
