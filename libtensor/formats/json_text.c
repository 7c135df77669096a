/* SPDX-License-Identifier: MIT */
#include "formats/json_text.h"

#include <errno.h>
#include <sys/mman.h>

#include "core/error.h"
#include "core/util.h"
#include "formats/safetensors.h"
#include "memory/pages.h"

/*
 * Jansson needs at most this much memory for each value (the worst is a member that is an object)
 * and for each byte (the worst is a long string).
 */
#define PARSER_BYTES_PER_VALUE 352
#define PARSER_BYTES_PER_BYTE 5

/*
 * Jansson's parser can crash on a failed allocation, so this checks first that its worst case fits
 * in memory.
 */
static bool parser_has_room(size_t bytes, size_t values)
{
	size_t room = MiB + values * PARSER_BYTES_PER_VALUE + bytes * PARSER_BYTES_PER_BYTE;
	void *probe = pages_map(room, 1);

	return probe && !munmap(probe, room);
}

struct feed {
	const char *next, *end;
	bool met_shortage;
};

/*
 * Feeds the parser one byte at a time, in order to notice ENOMEM before the parser clears errno to
 * read a number.
 */
static size_t feed_byte(void *buffer, size_t room, void *context)
{
	struct feed *feed = context;

	feed->met_shortage |= errno == ENOMEM;
	if (feed->next == feed->end)
		return 0;
	*(char *)buffer = *feed->next++;
	return 1;
}

/* Parses the text, and returns true if memory ran short at any moment. */
static bool parse(const char *text, size_t bytes, size_t values, json_t **json, json_error_t *error)
{
	struct feed feed = { text, text + bytes };

	*json = NULL;
	if (!parser_has_room(bytes, values))
		return true;
	errno = 0;
	*json = json_load_callback(feed_byte, &feed, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL,
				   error);
	return feed.met_shortage || errno == ENOMEM;
}

/*
 * Parses the text, and returns true if the result cannot be trusted for lack of memory. When memory
 * is short, Jansson silently drops characters, so a second parse must then agree with the first.
 */
static bool parse_runs_out_of_memory(const char *text, size_t bytes, size_t values, json_t **json,
				     json_error_t *error)
{
	json_t *again = NULL;
	bool agrees;

	if (!parse(text, bytes, values, json, error))
		return false;
	if (*json)
		parse(text, bytes, values, &again, error);
	agrees = json_equal(*json, again);
	json_decref(again);
	return !agrees;
}

static void *fail_to_parse(const char *op, const char *what, const json_error_t *error)
{
	if (json_error_code(error) == json_error_duplicate_key)
		return fail_null(LT_ERR_FORMAT, op, "the %s gives a name twice: %s", what,
				 error->text);
	if (json_error_code(error) == json_error_null_byte_in_key)
		return fail_null(LT_ERR_FORMAT, op,
				 "the name that ends at the %s's byte %d holds a null character",
				 what, error->position);
	return fail_null(LT_ERR_FORMAT, op, "the %s is not valid JSON at its byte %d: %s", what,
			 error->position, error->text);
}

json_t *parse_json_object(const char *op, const char *what, const char *text, size_t bytes)
{
	json_error_t error;
	size_t values;
	json_t *json;

	if (safetensors_measure_header(op, text, bytes, &values))
		return NULL;
	if (parse_runs_out_of_memory(text, bytes, values, &json, &error))
		record_error(LT_ERR_MEMORY, 0, op, "out of memory for the %s, of %s", what,
			     bytes_text(bytes).text);
	else if (!json)
		return fail_to_parse(op, what, &error);
	else if (!json_is_object(json))
		record_error(LT_ERR_FORMAT, 0, op, "the %s is not a JSON object", what);
	else
		return json;
	json_decref(json);
	return NULL;
}
