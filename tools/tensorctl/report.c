// SPDX-License-Identifier: MIT
/* Printing a report. The text is made from the JSON, so the two always agree. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "tensorctl.h"

#define LABEL_WIDTH 15

/* A process can give itself a name that is not UTF-8, or that holds terminal escapes. */
json_t *string_or_null(const char *string)
{
	struct text safe = format_text("%s", string);

	for (char *c = safe.s; *c; c++)
		if (!isprint((unsigned char)*c))
			*c = '?';
	return *safe.s ? json_string(safe.s) : json_null();
}

json_t *integer_or_null(long long number)
{
	return number < 0 ? json_null() : json_integer(number);
}

static void print_size(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	int unit = 0;

	while (bytes >= 1024) {
		bytes /= 1024;
		unit++;
	}
	printf("%.4g %s", bytes, units[unit]);
}

static struct text label_of(const char *key)
{
	struct text label = format_text("%s", key);
	char *unit = strstr(label.s, "_bytes");

	if (unit)
		*unit = '\0';
	for (char *c = label.s; (c = strchr(c, '_'));)
		*c = ' ';
	return label;
}

static void print_value(const char *key, json_t *value);

/* Prints an object's fields, except those that are null. */
static void print_fields(json_t *object)
{
	const char *key, *separator = "";
	json_t *value;

	json_object_foreach(object, key, value) {
		if (json_is_null(value))
			continue;
		printf("%s%s ", separator, equal(key, "bytes") ? "size" : label_of(key).s);
		print_value(key, value);
		separator = ", ";
	}
}

static void print_items(const char *key, json_t *array)
{
	if (!json_array_size(array))
		fputs("none", stdout);
	for (size_t i = 0; i < json_array_size(array); i++) {
		json_t *item = json_array_get(array, i);

		if (i && json_is_object(item))
			printf("\n%*s", LABEL_WIDTH, "");
		else if (i)
			fputs(", ", stdout);
		print_value(key, item);
	}
}

static const char *field(json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_value(const char *key, json_t *value)
{
	if (field(value, "remedy"))
		printf("%s: %s\n%*s  remedy: %s", field(value, "topic"), field(value, "problem"),
		       LABEL_WIDTH, "", field(value, "remedy"));
	else if (json_is_object(value))
		print_fields(value);
	else if (json_is_array(value))
		print_items(key, value);
	else if (json_is_string(value))
		fputs(json_string_value(value), stdout);
	else if (json_is_boolean(value))
		fputs(json_is_true(value) ? "yes" : "no", stdout);
	else if (strstr(key, "bytes"))
		print_size(json_number_value(value));
	else
		printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
}

bool print_report(json_t *report, bool as_json)
{
	const char *key;
	json_t *value;

	if (!report)
		return complain("out of memory");
	if (as_json) {
		json_dumpf(report, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		json_object_foreach(report, key, value) {
			printf("%-*s", LABEL_WIDTH, label_of(key).s);
			print_value(key, value);
			putchar('\n');
		}
	}
	json_decref(report);
	return true;
}
