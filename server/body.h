/* SPDX-License-Identifier: MIT */
/* Receiving a request's body, which is JSON and then binary tensors; and compressing an answer. */
#ifndef SERVER_BODY_H
#define SERVER_BODY_H

#include "blocks.h"

#define JSON_LENGTH_HEADER "Inference-Header-Content-Length"

/* These are the values of a request's headers, or NULL. */
struct body_headers {
	const char *length, *json_length, *encoding;
};

struct body {
	struct text json;
	struct block binary;
	size_t binary_length;
	size_t json_length;	/* SIZE_MAX if the body is all JSON */
	size_t announced, sent; /* the bytes on the wire */
	size_t limit;
	struct z_stream_s *inflater;
	bool is_inflated; /* the compressed stream has ended */
};

/* The limit applies to the bytes on the wire, and again to the inflated ones. */
bool body_begin(struct body *body, struct body_headers headers, size_t limit,
		struct failure *failure);
bool body_add(struct body *body, const char *data, size_t bytes, struct failure *failure);
bool body_end(struct body *body, struct failure *failure);
void body_free(struct body *body);

static inline size_t body_length(const struct body *body)
{
	return body->json.length + body->binary_length;
}

/* Returns "gzip" or "deflate" if the value of an Accept-Encoding header allows it, or NULL. */
const char *choose_encoding(const char *accepted);
void compress_text(struct text *text, const char *encoding);

#endif
