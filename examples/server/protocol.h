/* SPDX-License-Identifier: MIT */
/* The wire format, which docs/server.md describes. Its numbers never change. */
#ifndef SERVER_PROTOCOL_H
#define SERVER_PROTOCOL_H

#include <stdint.h>

#define PROTOCOL_VERSION 1
#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT 7341
#define FRAME_BYTES 64

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bodies are used as they arrive");

enum kind { KIND_INFO = 1, KIND_ATTACH = 2, KIND_RUN = 3, KIND_RUN_SHARED = 4 };

enum status {
	STATUS_OK = 0,
	STATUS_BAD_FRAME = 1,	/* the server then hangs up */
	STATUS_UNSUPPORTED = 2, /* the server then hangs up */
	STATUS_BAD_INPUT = 3,
	STATUS_BAD_BUFFER = 4,
	STATUS_BUSY = 5,
	STATUS_FAILED = 6
};

/* Every message, in either direction, is a frame followed by `body_bytes` of body. */
struct frame {
	uint16_t kind;
	uint64_t id;
	uint32_t status, body_bytes;
	uint64_t input_offset, output_offset;
	uint32_t input_bytes;
};

void frame_encode(const struct frame *frame, uint8_t bytes[FRAME_BYTES]);

/* Unless these give STATUS_OK, *reason says why. They fill in *frame whatever the bytes are. */
enum status frame_decode(const uint8_t bytes[FRAME_BYTES], struct frame *frame,
			 const char **reason);
enum status frame_decode_request(const uint8_t bytes[FRAME_BYTES], uint32_t max_body_bytes,
				 struct frame *frame, const char **reason);

#endif
