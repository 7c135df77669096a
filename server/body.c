/* SPDX-License-Identifier: MIT */
#include "body.h"

#define ZLIB_CONST
#include <zlib.h>

#define PIECE (64 * KIB)

/* Added to the size of the window, these tell zlib which headers to write or accept. */
enum { WITH_GZIP_HEADER = 16, WITH_EITHER_HEADER = 32 };

static bool too_large(const struct body *body, struct failure *failure)
{
	return refuse(failure, TOO_LARGE,
		      "the body is over the limit of %zu bytes (see --max-body)", body->limit);
}

bool body_begin(struct body *body, struct body_headers headers, size_t limit,
		struct failure *failure)
{
	int64_t length = 0, json_length = 0;

	*body = (struct body){ .json_length = SIZE_MAX, .limit = limit };
	if (headers.length && !read_count(headers.length, &length))
		return invalid(failure, "Content-Length is \"%s\"", headers.length);
	body->announced = length;
	if (headers.json_length && !read_count(headers.json_length, &json_length))
		return invalid(failure, JSON_LENGTH_HEADER " is \"%s\"", headers.json_length);
	if (headers.json_length)
		body->json_length = json_length;
	if (body->announced > limit)
		return too_large(body, failure);
	if (!headers.encoding || !strcasecmp(headers.encoding, "identity"))
		return true;
	if (strcasecmp(headers.encoding, "gzip") && strcasecmp(headers.encoding, "deflate"))
		return refuse(failure, WRONG_ENCODING,
			      "Content-Encoding is \"%s\", and can be gzip or deflate",
			      headers.encoding);
	body->inflater = calloc(1, sizeof(*body->inflater));
	if (!body->inflater || inflateInit2(body->inflater, MAX_WBITS + WITH_EITHER_HEADER))
		return out_of_memory(failure);
	return true;
}

/* A body of known length gets its whole block at once. Any other is copied as it grows. */
static bool grow_binary(struct body *body)
{
	size_t length = body_length(body);
	bool is_known = !body->inflater && body->announced > length;
	struct block larger = block_take(is_known ? body->announced - body->json.length :
						    MAX(2 * body->binary_length, PIECE));

	if (!larger.data)
		return false;
	if (body->binary_length)
		memcpy(larger.data, body->binary.data, body->binary_length);
	block_give_back(&body->binary);
	body->binary = larger;
	return true;
}

/* Returns where the next bytes go, and lowers `bytes` to the number that fit there. */
static char *find_room(struct body *body, size_t *bytes)
{
	if (body->json.length < body->json_length) {
		*bytes = MIN(*bytes, body->json_length - body->json.length);
		return text_reserve(&body->json, *bytes);
	}
	if (body->binary_length == body->binary.size && !grow_binary(body))
		return NULL;
	*bytes = MIN(*bytes, body->binary.size - body->binary_length);
	return body->binary.data + body->binary_length;
}

static void advance(struct body *body, size_t bytes)
{
	*(body->json.length < body->json_length ? &body->json.length : &body->binary_length) +=
		bytes;
}

static bool inflate_piece(struct body *body, const char *data, size_t bytes,
			  struct failure *failure)
{
	z_stream *stream = body->inflater;

	stream->next_in = (const Bytef *)data;
	stream->avail_in = bytes;
	do {
		size_t room = PIECE;
		int result;

		stream->next_out = (Bytef *)find_room(body, &room);
		stream->avail_out = room;
		/* One gzip member may follow another. */
		if (!stream->next_out || (body->is_inflated && inflateReset(stream)))
			return out_of_memory(failure);
		result = inflate(stream, Z_NO_FLUSH);
		if (result == Z_MEM_ERROR)
			return out_of_memory(failure);
		if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
			return invalid(failure, "the compressed body is damaged: %s",
				       stream->msg ?: "it needs a dictionary");
		body->is_inflated = result == Z_STREAM_END;
		advance(body, room - stream->avail_out);
		if (body_length(body) > body->limit)
			return too_large(body, failure);
	} while (stream->avail_in || (!stream->avail_out && !body->is_inflated));
	return true;
}

bool body_add(struct body *body, const char *data, size_t bytes, struct failure *failure)
{
	if (bytes > body->limit - body->sent)
		return too_large(body, failure);
	body->sent += bytes;
	if (body->inflater && bytes)
		return inflate_piece(body, data, bytes, failure);
	for (size_t part; (part = bytes); data += part, bytes -= part) {
		char *room = find_room(body, &part);

		if (!room)
			return out_of_memory(failure);
		memcpy(room, data, part);
		advance(body, part);
	}
	return true;
}

bool body_end(struct body *body, struct failure *failure)
{
	if (body->inflater && body->sent && !body->is_inflated)
		return invalid(failure, "the compressed body is cut off");
	if (body->json_length != SIZE_MAX && body->json.length < body->json_length)
		return invalid(failure, JSON_LENGTH_HEADER " is %zu, and the body has %zu bytes",
			       body->json_length, body->json.length);
	text_add(&body->json, "");
	return !body->json.has_failed || out_of_memory(failure);
}

void body_free(struct body *body)
{
	if (body->inflater)
		inflateEnd(body->inflater);
	free(body->inflater);
	body->inflater = NULL;
	text_free(&body->json);
	block_give_back(&body->binary);
	body->binary_length = 0;
}

static bool accepts(const char *list, const char *name)
{
	for (; *list; list += strcspn(list, ",")) {
		const char *weight;

		list += strspn(list, ", \t");
		if (strcspn(list, ",; \t") != strlen(name) || strncasecmp(list, name, strlen(name)))
			continue;
		weight = list + strcspn(list, ",=");
		return *weight != '=' || strtod(weight + 1, NULL) > 0;
	}
	return false;
}

const char *choose_encoding(const char *accepted)
{
	if (accepted && accepts(accepted, "gzip"))
		return "gzip";
	return accepted && accepts(accepted, "deflate") ? "deflate" : NULL;
}

void compress_text(struct text *text, const char *encoding)
{
	int window = MAX_WBITS + (same_text(encoding, "gzip") ? WITH_GZIP_HEADER : 0);
	z_stream stream = { .next_in = (const Bytef *)text->data };
	struct text packed = { .has_failed = text->has_failed };
	int result = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, window, 8, Z_DEFAULT_STRATEGY);

	while (result == Z_OK && (stream.next_out = (Bytef *)text_reserve(&packed, PIECE))) {
		size_t left = text->length - stream.total_in;

		stream.avail_in = MIN(left, PIECE);
		stream.avail_out = PIECE;
		result = deflate(&stream, left <= PIECE ? Z_FINISH : Z_NO_FLUSH);
		packed.length += PIECE - stream.avail_out;
	}
	deflateEnd(&stream);
	packed.has_failed |= result != Z_STREAM_END;
	text_free(text);
	*text = packed;
}
