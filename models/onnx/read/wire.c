/* SPDX-License-Identifier: MIT */
#include "onnx/read/wire.h"

#include <pb_decode.h>

/* nanopb's callbacks have no room for this, since a stream's state is its place in the source. */
static _Thread_local struct decoding {
	struct source *source;
	struct arena *arena;
	lt_status status; /* of a failure that is already recorded */
} decoding;

static bool read_stream(pb_istream_t *stream, pb_byte_t *data, size_t count)
{
	size_t start = (uintptr_t)stream->state;

	stream->state = (void *)(start + count);
	decoding.status = source_read(decoding.source, (struct span){ start, count }, data);
	return !decoding.status;
}

static void *extend(struct list *list, size_t count, size_t size)
{
	void *items = list_extend(decoding.arena, list, count, size);

	decoding.status = items ? LT_OK : failed();
	return items;
}

static bool collect_integers(pb_istream_t *stream, struct list *list)
{
	while (stream->bytes_left) {
		uint64_t *item = extend(list, 1, sizeof(*item));

		if (!item || !pb_decode_varint(stream, item))
			return false;
	}
	return true;
}

/* The library runs on little-endian processors only, so these bytes need no conversion. */
static bool collect_floats(pb_istream_t *stream, struct list *list, size_t size)
{
	void *items;

	if (stream->bytes_left % size)
		PB_RETURN_ERROR(stream, "a list of floats ends inside a number");
	items = extend(list, stream->bytes_left / size, size);
	return items && pb_read(stream, items, stream->bytes_left);
}

static bool collect_span(pb_istream_t *stream, struct list *list)
{
	struct span *span;

	/* nanopb passes a number in a stream of its own. */
	if (stream->callback != read_stream)
		PB_RETURN_ERROR(stream, "a number is where a text or a message should be");
	span = extend(list, 1, sizeof(*span));
	if (!span)
		return false;
	*span = (struct span){ (uintptr_t)stream->state, stream->bytes_left };
	stream->state = (void *)(span->start + span->bytes);
	stream->bytes_left = 0;
	return true;
}

bool collect_field(pb_istream_t *istream, pb_ostream_t *ostream, const pb_field_t *field)
{
	struct list *list = field->pData;

	switch (PB_LTYPE(field->type)) {
	case PB_LTYPE_VARINT:
	case PB_LTYPE_UVARINT:
		return collect_integers(istream, list);
	case PB_LTYPE_FIXED32:
		return collect_floats(istream, list, sizeof(float));
	case PB_LTYPE_FIXED64:
		return collect_floats(istream, list, sizeof(double));
	case PB_LTYPE_SUBMESSAGE:
		/* Protocol buffers would merge the two, which no writer of models relies on. */
		if (list->count && PB_HTYPE(field->type) != PB_HTYPE_REPEATED)
			PB_RETURN_ERROR(istream, "a message occurs twice");
		return collect_span(istream, list);
	default:
		return collect_span(istream, list);
	}
}

lt_status decode_message(struct source *source, struct arena *arena, struct span span,
			 const pb_msgdesc_t *type, void *message, size_t size)
{
	pb_istream_t stream = { read_stream, (void *)span.start, span.bytes };
	const char *reason;

	memset(message, 0, size);
	decoding = (struct decoding){ source, arena };
	if (pb_decode_ex(&stream, type, message, PB_DECODE_NOINIT))
		return LT_OK;
	TRY(decoding.status);
	reason = PB_GET_ERROR(&stream);
	if (span.bytes == source->bytes &&
	    (strstr(reason, "too short") || strstr(reason, "end-of")))
		return fail(LT_ERR_FORMAT, "the file is cut off after %zu bytes, or is not ONNX",
			    span.bytes);
	return fail(LT_ERR_FORMAT, "the file is damaged, or is not ONNX (%s, near byte %zu)",
		    reason, (size_t)(uintptr_t)stream.state);
}

const char *decode_text(struct source *source, struct arena *arena, struct span span)
{
	char *text = NEW(arena, char, span.bytes + 1);

	if (!text || source_read(source, span, text))
		return NULL;
	if (strlen(text) != span.bytes)
		return fail_null(LT_ERR_FORMAT, "the name \"%s\" has a null character in it", text);
	return text;
}
