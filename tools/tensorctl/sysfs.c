// SPDX-License-Identifier: MIT
/* Reading and writing the kernel's small files. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tensorctl.h"

/* Fills `text` in from the calling function's format and the arguments after it. */
#define EXPAND(text, format)                                           \
	do {                                                           \
		va_list values;                                        \
		va_start(values, format);                              \
		vsnprintf((text).s, sizeof((text).s), format, values); \
		va_end(values);                                        \
	} while (0)

struct text format_text(const char *format, ...)
{
	struct text text;

	EXPAND(text, format);
	return text;
}

struct text read_after(const char *key, const char *path, ...)
{
	struct text name, line;
	char *found = NULL;
	FILE *file;

	EXPAND(name, path);
	file = fopen(name.s, "re");
	if (!file)
		return (struct text){ "" };
	while (!found && fgets(line.s, sizeof(line.s), file))
		found = strstr(line.s, key);
	fclose(file);
	if (!found)
		return (struct text){ "" };
	found += strlen(key);
	return format_text("%.*s", (int)strcspn(found, "\n"), found);
}

struct text read_line(const char *path, ...)
{
	struct text name;

	EXPAND(name, path);
	return read_after("", "%s", name.s);
}

long long read_number(const char *key, const char *path, ...)
{
	struct text name, rest;

	EXPAND(name, path);
	rest = read_after(key, "%s", name.s);
	return *rest.s ? strtoll(rest.s, NULL, 0) : -1;
}

struct text real_path(const char *path, ...)
{
	struct text name, real;

	EXPAND(name, path);
	if (!realpath(name.s, real.s))
		*real.s = '\0';
	return real;
}

bool exists(const char *path, ...)
{
	struct text name;

	EXPAND(name, path);
	return !access(name.s, F_OK);
}

/* Exits if memory runs out, because an empty list would look as if nothing used the device. */
glob_t find_paths(const char *pattern, ...)
{
	glob_t paths = { 0 };
	struct text name;

	EXPAND(name, pattern);
	if (glob(name.s, GLOB_BRACE, NULL, &paths) == GLOB_NOSPACE) {
		complain("out of memory");
		exit(EXIT_FAILURE);
	}
	return paths;
}

bool equal(const char *a, const char *b)
{
	return !strcmp(a, b);
}
