/* SPDX-License-Identifier: MIT */
/* What every file of the server needs: failures, the log, the time, and text that grows. */
#ifndef SERVER_BASE_H
#define SERVER_BASE_H

#include <inttypes.h>
#include <jansson.h>
#include <libtensor/tensor.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTS(position) __attribute__((format(printf, position, (position) + 1)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

enum {
	OK = 200,
	BAD_REQUEST = 400,
	UNAUTHORIZED = 401,
	FORBIDDEN = 403,
	NOT_FOUND = 404,
	WRONG_METHOD = 405,
	TOO_SLOW = 408,
	TOO_LARGE = 413,
	WRONG_ENCODING = 415,
	HEADERS_TOO_LARGE = 431,
	CLIENT_GONE = 499,
	INTERNAL_ERROR = 500,
	UNAVAILABLE = 503,
};

struct failure {
	unsigned status; /* HTTP's; 0 until something fails */
	char message[1024];
};

/* The message is made printable, so it may quote whatever a client has sent. */
PRINTS(3) void set_failure(struct failure *failure, unsigned status, const char *format, ...);

/* These record a failure, and evaluate to false: `return refuse(...)`. */
#define refuse(...) (set_failure(__VA_ARGS__), false)
#define invalid(failure, ...) refuse(failure, BAD_REQUEST, __VA_ARGS__)
#define out_of_memory(failure) refuse(failure, UNAVAILABLE, "the server is out of memory")
#define library_failed(failure) refuse(failure, status_of_library_error(), "%s", lt_error_message())

unsigned status_of_library_error(void);

/* Returns whether `text` is UTF-8 without control characters. */
bool is_printable(const char *text);

/* Writes one printable line to the standard error. */
PRINTS(1) void log_line(const char *format, ...);

/* Returns the nanoseconds on the monotonic clock. */
int64_t now(void);

/* Reads a whole text of decimal digits, whose value is at most INT64_MAX. */
bool read_count(const char *text, int64_t *count);

static inline bool same_text(const char *a, const char *b)
{
	return a && b && !strcmp(a, b);
}

/* Editors and shells on Windows put a byte order mark before UTF-8. */
static inline const char *skip_byte_order_mark(const char *text)
{
	return text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3);
}

/* spell_shape(shape).text is such as "[2,3]", which is also JSON. */
struct shape_words {
	char text[LT_MAX_RANK * 21 + 3];
};

struct shape_words spell_shape(lt_shape shape);

/* Once memory has run out, a text stays failed, so its writer checks only at the end. */
struct text {
	char *data;
	size_t length, capacity;
	bool has_failed;
};

/* Returns room for `bytes` and a null character after the text's end, or NULL. */
char *text_reserve(struct text *text, size_t bytes);
void text_append(struct text *text, const void *data, size_t bytes);
void text_add(struct text *text, const char *string);
PRINTS(2) void text_printf(struct text *text, const char *format, ...);

/* Adds a string of UTF-8 in quotes. That suits JSON and, if it is printable, Prometheus. */
void text_add_quoted(struct text *text, const char *string);

/* Adds a value, and takes its reference. A value of NULL fails the text. */
void text_add_json(struct text *text, json_t *value);

/* Adds a small file. On failure it returns false, and errno says why. */
bool text_add_file(struct text *text, const char *path);
void text_free(struct text *text);

#endif
