/* SPDX-License-Identifier: MIT */
/* Finding the process's control groups, version 1 or 2, and reading their limits. */
#include "memory/cgroup.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/util.h"

#define NO_LIMIT INT64_MAX
#define OWN_FOLDER "/proc/thread-self" /* /proc/self has no mounts once the main thread ends */

/* A limit reader returns the limit of the one group in `folder`. */
typedef int64_t limit_reader(const char *folder);

/*
 * This is the errno value if a lack of memory or descriptors kept this thread from reading a file,
 * and else 0.
 */
static _Thread_local int shortage;

static void note_shortage(void)
{
	if (errno == ENOMEM || errno == EMFILE || errno == ENFILE)
		shortage = errno;
}

static FILE *open_file(const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file)
		note_shortage();
	return file;
}

static bool read_line(FILE *file, char **line, size_t *room)
{
	if (getline(line, room, file) > 0)
		return true;
	if (!feof(file))
		note_shortage();
	return false;
}

static bool list_has(const char *list, const char *word)
{
	for (const char *end;; list = end + 1) {
		end = strchrnul(list, ',');
		if ((size_t)(end - list) == strlen(word) && !strncmp(list, word, end - list))
			return true;
		if (!*end)
			return false;
	}
}

/* Finds the path of the process's group. The controller "" stands for the version 2 hierarchy. */
static bool find_group(const char *controller, char group[PATH_MAX])
{
	FILE *file = open_file(OWN_FOLDER "/cgroup");
	char *line = NULL;
	size_t room = 0;
	bool found = false;

	if (!file)
		return false;
	while (!found && read_line(file, &line, &room)) {
		char *rest = line, *controllers;

		strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		found = rest && list_has(controllers, controller) &&
			snprintf(group, PATH_MAX, "%s", strsep(&rest, "\n")) < PATH_MAX;
	}
	free(line);
	fclose(file);
	return found;
}

/* mountinfo writes a space, tab, newline or backslash as three octal digits, such as \040. */
static char *unescape(char *path)
{
	char *out = path;

	for (const char *in = path; *in; in++) {
		if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return path;
}

/* Splits a line of mountinfo (see proc(5)), if it is a mount of the controller's hierarchy. */
static bool parse_mount(char *line, const char *controller, char **root, char **point)
{
	char *tail = strstr(line, " - "), *type, *options;

	if (!tail)
		return false;
	*tail = '\0';
	tail += strlen(" - ");
	for (int field = 0; field < 4; field++)
		*root = strsep(&line, " ");
	*point = strsep(&line, " ");
	type = strsep(&tail, " ");
	strsep(&tail, " ");
	options = strsep(&tail, "\n");
	if (!*point || !options)
		return false;
	if (!*controller)
		return !strcmp(type, "cgroup2");
	return !strcmp(type, "cgroup") && list_has(options, controller);
}

/*
 * Returns the tightest limit of the group and its ancestors. A container's mount, at `point`, shows
 * only the groups from `root` down.
 */
static int64_t walk_up(const char *group, const char *root, const char *point, limit_reader *read)
{
	size_t hidden = strcmp(root, "/") ? strlen(root) : 0;
	int64_t limit = NO_LIMIT;
	char folder[PATH_MAX], *slash;

	if (strncmp(group, root, hidden) != 0 || (group[hidden] && group[hidden] != '/') ||
	    snprintf(folder, sizeof(folder), "%s%s", point, group + hidden) >= PATH_MAX)
		return NO_LIMIT;
	for (;; *slash = '\0') {
		limit = min64(limit, read(folder));
		slash = strrchr(folder + strlen(point), '/');
		if (!slash)
			return limit;
	}
}

static int64_t tightest_limit(const char *controller, limit_reader *read)
{
	char group[PATH_MAX], *line = NULL, *root, *point;
	int64_t limit = NO_LIMIT;
	size_t room = 0;
	FILE *mounts;

	if (!find_group(controller, group))
		return NO_LIMIT;
	mounts = open_file(OWN_FOLDER "/mountinfo");
	if (!mounts)
		return NO_LIMIT;
	while (read_line(mounts, &line, &room))
		if (parse_mount(line, controller, &root, &point))
			limit = min64(limit, walk_up(group, unescape(root), unescape(point), read));
	free(line);
	fclose(mounts);
	return limit;
}

/* Returns the number at `position` in a file. "max", -1 and a missing file all mean no limit. */
static int64_t read_number(const char *folder, const char *name, int position)
{
	char path[PATH_MAX + NAME_MAX], text[64], *rest = text;
	int64_t number = NO_LIMIT;
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = open_file(path);
	if (!file)
		return NO_LIMIT;
	if (!fgets(text, sizeof(text), file))
		*text = '\0';
	fclose(file);
	for (int i = 0; i <= position; i++) {
		const char *start = rest;

		number = strtoll(start, &rest, 10);
		if (rest == start)
			return NO_LIMIT;
	}
	return number < 0 ? NO_LIMIT : number;
}

static int64_t processors(int64_t quota, int64_t period)
{
	if (!quota || !period || quota == NO_LIMIT || period == NO_LIMIT)
		return NO_LIMIT;
	return ceil_div(quota, period);
}

static int64_t read_cpu_v1(const char *folder)
{
	return processors(read_number(folder, "cpu.cfs_quota_us", 0),
			  read_number(folder, "cpu.cfs_period_us", 0));
}

static int64_t read_cpu_v2(const char *folder)
{
	return processors(read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
}

static int64_t read_memory_v1(const char *folder)
{
	return read_number(folder, "memory.limit_in_bytes", 0);
}

static int64_t read_memory_v2(const char *folder)
{
	return read_number(folder, "memory.max", 0);
}

static int64_t read_memory_and_swap_v1(const char *folder)
{
	return read_number(folder, "memory.memsw.limit_in_bytes", 0);
}

static int64_t read_swap_v2(const char *folder)
{
	return read_number(folder, "memory.swap.max", 0);
}

static lt_status check_shortage(const char *controller)
{
	return shortage ?
		       fail_errno(shortage, NULL, "read the control group's %s limit", controller) :
		       LT_OK;
}

lt_status cgroup_cpu_limit(int64_t *limit)
{
	shortage = 0;
	*limit = min64(tightest_limit("cpu", read_cpu_v1), tightest_limit("", read_cpu_v2));
	return check_shortage("cpu");
}

lt_status cgroup_memory_limits(struct memory_limits *limits)
{
	shortage = 0;
	limits->ram =
		min64(tightest_limit("memory", read_memory_v1), tightest_limit("", read_memory_v2));
	limits->swap = tightest_limit("", read_swap_v2);
	limits->combined = tightest_limit("memory", read_memory_and_swap_v1);
	return check_shortage("memory");
}
