/* SPDX-License-Identifier: MIT */
/* A FILE that writes to memory on the heap. */
#include "core/memory_file.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static ssize_t append(void *cookie, const char *data, size_t bytes)
{
	struct memory_file *file = cookie;

	if (bytes > file->room - file->bytes) {
		size_t room = 2 * (file->bytes + bytes);
		char *grown = realloc(file->data, room);

		if (!grown)
			return 0;
		file->data = grown;
		file->room = room;
	}
	memcpy(file->data + file->bytes, data, bytes);
	file->bytes += bytes;
	return (ssize_t)bytes;
}

FILE *memory_file_open(struct memory_file *file)
{
	*file = (struct memory_file){ 0 };
	return fopencookie(file, "w", (cookie_io_functions_t){ .write = append });
}

char *memory_file_close(struct memory_file *file, FILE *out)
{
	bool has_failed = fputc('\0', out) == EOF || ferror(out);

	if (fclose(out) || has_failed) {
		free(file->data);
		return NULL;
	}
	file->bytes--;
	return file->data;
}
