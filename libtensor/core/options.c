/* SPDX-License-Identifier: MIT */
/* Reading and filling the public structs whose first field is their size. */
#include "core/options.h"

#include <string.h>

#include "core/error.h"

#define MAX_OPTIONS_SIZE 4096

lt_status read_options(const char *op, void *options, size_t size, const void *given)
{
	const unsigned char *bytes = given;
	size_t given_size;

	if (!given)
		return LT_OK;
	if (invalid_arg(op, "options", given))
		return failed();
	memcpy(&given_size, given, sizeof(given_size));
	if (given_size < sizeof(given_size) || given_size > MAX_OPTIONS_SIZE ||
	    given_size % sizeof(given_size))
		return fail_on("options", LT_ERR_ARGUMENT, op,
			       "the options' `size` is %zu (set it to the struct's size)",
			       given_size);
	for (size_t i = size; i < given_size; i++)
		if (bytes[i])
			return fail_on("options", LT_ERR_UNAVAILABLE, op,
				       "the options set a field that libtensor %s lacks",
				       lt_version());
	memcpy(options, given, given_size < size ? given_size : size);
	return LT_OK;
}

lt_status check_answer(const char *op, const char *name, const void *answer)
{
	size_t room;

	if (invalid_arg(op, name, answer))
		return failed();
	memcpy(&room, answer, sizeof(room));
	if (room <= sizeof(room) || room > MAX_OPTIONS_SIZE)
		return fail(LT_ERR_ARGUMENT, op, "`%s->size` is %zu (set it to the struct's size)",
			    name, room);
	return LT_OK;
}

lt_status write_answer(const char *op, const char *name, void *answer, const void *known,
		       size_t size)
{
	size_t room;

	TRY(check_answer(op, name, answer));
	memcpy(&room, answer, sizeof(room));
	size = room < size ? room : size;
	memcpy(answer, known, size);
	memcpy(answer, &size, sizeof(size));
	return LT_OK;
}
