/* SPDX-License-Identifier: MIT */
#include "onnx/read/source.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static lt_status fail_with_errno(void)
{
	return errno == ENOMEM ? fail(LT_ERR_MEMORY, "out of memory") : fail(LT_ERR_SYSTEM, "%m");
}

lt_status source_open(struct source *source, const char *path)
{
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	lt_status status = LT_OK;
	struct stat facts;

	if (fd < 0)
		return fail_with_errno();
	if (fstat(fd, &facts))
		status = fail_with_errno();
	else if (!S_ISREG(facts.st_mode))
		status = fail(LT_ERR_FORMAT, "it is %s",
			      S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
	if (status)
		close(fd);
	else
		*source = (struct source){ .bytes = facts.st_size, .fd = fd };
	return status;
}

void source_close(struct source *source)
{
	close(source->fd);
}

static lt_status read_whole(int fd, struct span span, char *data)
{
	while (span.bytes) {
		ssize_t count = pread(fd, data, span.bytes, (off_t)span.start);

		if (count < 0 && errno == EINTR)
			continue;
		if (count < 0)
			return fail_with_errno();
		if (!count)
			return fail(LT_ERR_FORMAT, "the file became shorter while it was read");
		data += count;
		span = (struct span){ span.start + count, span.bytes - count };
	}
	return LT_OK;
}

lt_status source_read(struct source *source, struct span span, void *data)
{
	struct span *window = &source->window;

	if (!span.bytes)
		return LT_OK;
	if (source->memory) {
		memcpy(data, source->memory + span.start, span.bytes);
		return LT_OK;
	}
	if (span.bytes > sizeof(source->buffer))
		return read_whole(source->fd, span, data);
	if (span.start < window->start || span.start + span.bytes > window->start + window->bytes) {
		struct span next = { span.start,
				     min64(sizeof(source->buffer), source->bytes - span.start) };

		window->bytes = 0;
		TRY(read_whole(source->fd, next, source->buffer));
		*window = next;
	}
	memcpy(data, source->buffer + (span.start - window->start), span.bytes);
	return LT_OK;
}

lt_status source_fill(struct source *source, struct arena *arena, size_t start, lt_tensor *x)
{
	int64_t *offset;
	void *data;

	if (source->memory || (size_t)lt_nbytes(x) <= sizeof(source->buffer)) {
		data = lt_mutable_data(x);
		return data ? source_read(source, (struct span){ start, lt_nbytes(x) }, data) :
			      failed();
	}
	offset = list_extend(arena, &source->offsets, 1, sizeof(*offset));
	if (!offset)
		return failed();
	*offset = (int64_t)start;
	return list_push(arena, &source->waiting, x);
}

lt_status source_finish(struct source *source)
{
	size_t count = source->waiting.count;

	source->waiting.count = source->offsets.count = 0;
	return count ? lt_read_into(source->fd, source->waiting.items, source->offsets.items,
				    count) :
		       LT_OK;
}

lt_status source_check(struct source *source)
{
	static const char pointer[] = "version https://git-lfs";
	char start[sizeof(pointer)] = "";

	if (!source->bytes)
		return fail(LT_ERR_FORMAT, "the file is empty");
	TRY(source_read(source, (struct span){ 0, min64(source->bytes, strlen(pointer)) }, start));
	if (same_text(start, pointer))
		return fail(LT_ERR_FORMAT,
			    "it is a Git LFS pointer, not the file itself (fetch that "
			    "with \"git lfs pull\")");
	return LT_OK;
}

static bool is_inside(const char *path, const char *folder)
{
	size_t length = folder ? strlen(folder) : 0;

	return folder && !strncmp(path, folder, length) && (length == 1 || path[length] == '/');
}

static bool climbs(const char *location)
{
	for (const char *part = location; part; part = strchr(part, '/')) {
		part += *part == '/';
		if (strcspn(part, "/") == 2 && !strncmp(part, "..", 2))
			return true;
	}
	return false;
}

static bool resolve(const char *folder, const char *location, char *resolved)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", folder, location) < (int)sizeof(path))
		return realpath(path, resolved);
	errno = ENAMETOOLONG;
	return false;
}

lt_status source_open_external(struct source *source, char *const folders[2], const char *location)
{
	char resolved[PATH_MAX];
	lt_status status;

	if (!folders[0])
		return fail(LT_ERR_ARGUMENT,
			    "a model in memory needs the option `folder` for that");
	if (*location == '/' || climbs(location))
		return fail(LT_ERR_FORMAT, "it is outside the model's folder");
	if (!resolve(folders[0], location, resolved) &&
	    (errno != ENOENT || !folders[1] || !resolve(folders[1], location, resolved)))
		return fail_with_errno();
	if (!is_inside(resolved, folders[0]) && !is_inside(resolved, folders[1]))
		return fail(LT_ERR_FORMAT, "it is a link that leads outside the model's folder");
	TRY(source_open(source, resolved));
	status = source->bytes ? source_check(source) : LT_OK;
	if (status)
		source_close(source);
	return status;
}
