/* SPDX-License-Identifier: MIT */
/* Encoding and decoding frames. This file needs nothing else of the server. */
#include "protocol.h"

#include <string.h>

static const uint8_t magic[] = { 'L', 'T', 'S', 'V' };

#define VERSION_AT 4
#define RESERVED_AT 44

#define FIELDS(FIELD)            \
	FIELD(kind, 6)           \
	FIELD(id, 8)             \
	FIELD(status, 16)        \
	FIELD(body_bytes, 20)    \
	FIELD(input_offset, 24)  \
	FIELD(output_offset, 32) \
	FIELD(input_bytes, 40)

#define PUT(field, at) memcpy(bytes + (at), &frame->field, sizeof(frame->field));
#define GET(field, at) memcpy(&frame->field, bytes + (at), sizeof(frame->field));

static const uint16_t version = PROTOCOL_VERSION;

void frame_encode(const struct frame *frame, uint8_t bytes[FRAME_BYTES])
{
	memset(bytes, 0, FRAME_BYTES);
	memcpy(bytes, magic, sizeof(magic));
	memcpy(bytes + VERSION_AT, &version, sizeof(version));
	FIELDS(PUT)
}

static enum status reject(enum status status, const char **reason, const char *text)
{
	*reason = text;
	return status;
}

enum status frame_decode(const uint8_t bytes[FRAME_BYTES], struct frame *frame, const char **reason)
{
	FIELDS(GET)
	if (memcmp(bytes, magic, sizeof(magic)))
		return reject(STATUS_BAD_FRAME, reason, "the frame does not start with LTSV");
	if (memcmp(bytes + VERSION_AT, &version, sizeof(version)))
		return reject(STATUS_UNSUPPORTED, reason, "the protocol's version is not 1");
	return STATUS_OK;
}

/* The fields that a request does not use must be zero, so that a later version can use them. */
enum status frame_decode_request(const uint8_t bytes[FRAME_BYTES], uint32_t max_body_bytes,
				 struct frame *frame, const char **reason)
{
	static const uint8_t zeros[FRAME_BYTES - RESERVED_AT];
	enum status status = frame_decode(bytes, frame, reason);

	if (status)
		return status;
	if (frame->kind < KIND_INFO || frame->kind > KIND_RUN_SHARED)
		return reject(STATUS_UNSUPPORTED, reason, "there is no such kind of request");
	if (memcmp(bytes + RESERVED_AT, zeros, sizeof(zeros)))
		return reject(STATUS_UNSUPPORTED, reason, "a reserved byte is not zero");
	if (frame->status || (frame->kind != KIND_RUN && frame->body_bytes) ||
	    (frame->kind != KIND_RUN_SHARED &&
	     (frame->input_offset || frame->output_offset || frame->input_bytes)))
		return reject(STATUS_BAD_FRAME, reason,
			      "a field that this kind of request does not use is not zero");
	if (frame->body_bytes > max_body_bytes)
		return reject(STATUS_BAD_FRAME, reason,
			      "the body is longer than the model's longest input");
	return STATUS_OK;
}
