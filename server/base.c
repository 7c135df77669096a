/* SPDX-License-Identifier: MIT */
#include "base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

/* Returns the length of the character at `at`, or 0 if it is a control or is not UTF-8. */
static size_t printable_length(const unsigned char *at)
{
	static const uint32_t least[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	size_t length = *at < 0xc0 || *at >= 0xf8 ? 0 : 2 + (*at >= 0xe0) + (*at >= 0xf0);
	uint32_t code = *at & (0x7f >> length);

	if (!length)
		return *at >= ' ' && *at < 0x7f;
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}
	return code < least[length] || code > 0x10ffff || code >> 11 == 0xd800 >> 11 ? 0 : length;
}

bool is_printable(const char *text)
{
	for (size_t length; *text; text += length) {
		length = printable_length((const unsigned char *)text);
		if (!length)
			return false;
	}
	return true;
}

static void make_printable(char *text)
{
	for (size_t length; *text; text += length ?: 1) {
		length = printable_length((const unsigned char *)text);
		if (!length)
			*text = '?';
	}
}

void set_failure(struct failure *failure, unsigned status, const char *format, ...)
{
	va_list arguments;

	failure->status = status;
	va_start(arguments, format);
	vsnprintf(failure->message, sizeof(failure->message), format, arguments);
	va_end(arguments);
	make_printable(failure->message);
}

unsigned status_of_library_error(void)
{
	switch (lt_error_status()) {
	case LT_ERR_ARGUMENT:
	case LT_ERR_SHAPE:
	case LT_ERR_DTYPE:
	case LT_ERR_INDEX:
	case LT_ERR_LIMIT:
		return BAD_REQUEST;
	case LT_ERR_MEMORY:
		return UNAVAILABLE;
	default:
		return INTERNAL_ERROR;
	}
}

void log_line(const char *format, ...)
{
	va_list arguments;
	char line[2048];

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	make_printable(line);
	fprintf(stderr, "tensor-server: %s\n", line);
}

int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

bool read_count(const char *text, int64_t *count)
{
	if (!*text || text[strspn(text, "0123456789")])
		return false;
	errno = 0;
	*count = strtoll(text, NULL, 10);
	return !errno;
}

struct shape_words spell_shape(lt_shape shape)
{
	struct shape_words words;
	char *end = stpcpy(words.text, "[");

	for (int i = 0; i < shape.ndim; i++)
		end += sprintf(end, i ? ",%" PRId64 : "%" PRId64, shape.dims[i]);
	stpcpy(end, "]");
	return words;
}

char *text_reserve(struct text *text, size_t bytes)
{
	if (!text->has_failed && bytes >= text->capacity - text->length) {
		size_t capacity = MAX(text->length + bytes + 1, MAX(2 * text->capacity, 512));
		char *data = realloc(text->data, capacity);

		text->has_failed = !data;
		if (data) {
			text->data = data;
			text->capacity = capacity;
		}
	}
	return text->has_failed ? NULL : text->data + text->length;
}

void text_append(struct text *text, const void *data, size_t bytes)
{
	char *end = text_reserve(text, bytes);

	if (!end)
		return;
	if (bytes)
		memcpy(end, data, bytes);
	end[bytes] = 0;
	text->length += bytes;
}

void text_add(struct text *text, const char *string)
{
	text_append(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...)
{
	for (size_t room = 128; text_reserve(text, room);) {
		va_list arguments;
		size_t length;

		va_start(arguments, format);
		length = vsnprintf(text->data + text->length, room + 1, format, arguments);
		va_end(arguments);
		if (length <= room) {
			text->length += length;
			return;
		}
		room = length;
	}
}

void text_add_quoted(struct text *text, const char *string)
{
	text_add(text, "\"");
	while (*string) {
		size_t plain = 0;

		while ((unsigned char)string[plain] >= ' ' && string[plain] != '"' &&
		       string[plain] != '\\')
			plain++;
		text_append(text, string, plain);
		string += plain;
		if (*string >= ' ')
			text_printf(text, "\\%c", *string++);
		else if (*string)
			text_printf(text, "\\u%04x", *string++);
	}
	text_add(text, "\"");
}

static int append_piece(const char *piece, size_t bytes, void *text)
{
	text_append(text, piece, bytes);
	return 0;
}

void text_add_json(struct text *text, json_t *value)
{
	if (!value || json_dump_callback(value, append_piece, text, JSON_COMPACT))
		text->has_failed = true;
	json_decref(value);
}

bool text_add_file(struct text *text, const char *path)
{
	FILE *file = fopen(path, "re");
	char piece[4096];
	size_t length;
	int error;

	if (!file)
		return false;
	do {
		length = fread(piece, 1, sizeof(piece), file);
		text_append(text, piece, length);
	} while (length == sizeof(piece) && text->length <= MIB);
	error = ferror(file) ? errno : text->length > MIB ? EFBIG : text->has_failed ? ENOMEM : 0;
	fclose(file);
	errno = error;
	return !error;
}

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){ 0 };
}
