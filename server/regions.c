/* SPDX-License-Identifier: MIT */
/*
 * A client can shrink a file under a mapping, and our next access would raise SIGBUS. So only a
 * memfd that is sealed against that is mapped, and any other region is read and written as a file.
 */
#include "regions.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "routes.h"

#define MAX_REGIONS 256
/* A memfd's name shows that its maker means it for us, and not for a display server or a JIT. */
#define MEMFD_PREFIX "/memfd:tensor-server"
/* Smaller floats may be scales or counts that an operator reads twice, so they are copied. */
#define LEAST_IN_PLACE (4 * KIB)

struct region {
	LIST_ENTRY(region) link;
	char name[NAME_MAX + 1], key[NAME_MAX + 2];
	int64_t offset, bytes;
	int fd;
	lt_buffer *buffer; /* NULL unless the region is mapped */
	size_t references;
};

static LIST_HEAD(, region) regions;
static size_t region_count;

static struct region *find_region(const char *name)
{
	struct region *region;

	LIST_FOREACH(region, &regions, link)
		if (same_text(region->name, name))
			break;
	return region;
}

static void release(struct region *region)
{
	if (!region || --region->references)
		return;
	lt_buffer_release(region->buffer);
	close(region->fd);
	free(region);
}

static bool names_descriptor(const char *key)
{
	int end = 0;

	return sscanf(key, "/proc/%*10[0-9]/fd/%*10[0-9]%n", &end) == 0 && end && !key[end];
}

static bool is_our_memfd(const char *path)
{
	char target[sizeof(MEMFD_PREFIX)] = "";

	return readlink(path, target, sizeof(target) - 1) > 0 && same_text(target, MEMFD_PREFIX);
}

/* The file is not opened for reading until it is known to be the owner's shared memory. */
static int open_key(const char *key, uid_t owner)
{
	bool is_memfd = names_descriptor(key);
	const char *name = key + (*key == '/');
	char path[NAME_MAX + 16];
	struct statfs system;
	struct stat file;
	int handle, fd = -1;

	if (!is_memfd && !is_valid_name(name))
		return -1;
	snprintf(path, sizeof(path), "/dev/shm/%s", name);
	handle = open(is_memfd ? key : path, O_PATH | O_CLOEXEC | (is_memfd ? 0 : O_NOFOLLOW));
	if (handle < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	if (!fstat(handle, &file) && S_ISREG(file.st_mode) && file.st_uid == owner &&
	    (!is_memfd ||
	     (is_our_memfd(path) && !fstatfs(handle, &system) && system.f_type == TMPFS_MAGIC)))
		fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	close(handle);
	return fd;
}

static int64_t size_of_file(int fd)
{
	struct stat file;

	return fstat(fd, &file) ? 0 : file.st_size;
}

static bool open_region(struct region *region, uid_t owner, struct failure *failure)
{
	int64_t size;
	int seals;

	/* One message for every cause tells a client nothing about other users' files. */
	region->fd = open_key(region->key, owner);
	if (region->fd < 0)
		return invalid(failure,
			       "\"%s\" is no shared memory of the user %u that the server may read "
			       "and write",
			       region->key, owner);
	seals = fcntl(region->fd, F_GET_SEALS);
	size = size_of_file(region->fd);
	if (region->bytes > size - region->offset) {
		close(region->fd);
		return invalid(failure,
			       "\"%s\" has %" PRId64 " bytes, too few for %" PRId64
			       " at the offset %" PRId64,
			       region->key, size, region->bytes, region->offset);
	}
	/* A region that cannot be pinned works as the others do. */
	if (seals >= 0 && seals & F_SEAL_SHRINK && (size_t)size <= 1024 * MIB)
		region->buffer = lt_buffer_import(region->fd, NULL);
	return true;
}

bool region_register(const char *name, const json_t *request, uid_t owner, struct failure *failure)
{
	const char *key = json_string_value(json_object_get(request, "key"));
	struct region wanted = { .bytes = -1, .references = 1 }, *region;

	if (!read_count_member(request, "offset", &wanted.offset, failure) ||
	    !read_count_member(request, "byte_size", &wanted.bytes, failure))
		return false;
	if (!key || strlen(key) >= sizeof(wanted.key) || wanted.bytes < 0)
		return invalid(failure, "a region needs a `key` and a `byte_size`");
	if (find_region(name))
		return invalid(failure, "the region \"%s\" is already registered", name);
	if (region_count == MAX_REGIONS)
		return refuse(failure, UNAVAILABLE, "the server has its limit of %d regions",
			      MAX_REGIONS);
	snprintf(wanted.name, sizeof(wanted.name), "%s", name);
	snprintf(wanted.key, sizeof(wanted.key), "%s", key);
	region = malloc(sizeof(*region));
	if (!region)
		return out_of_memory(failure);
	*region = wanted;
	if (!open_region(region, owner, failure)) {
		free(region);
		return false;
	}
	LIST_INSERT_HEAD(&regions, region, link);
	region_count++;
	return true;
}

void regions_unregister(const char *name)
{
	for (struct region *region = LIST_FIRST(&regions), *next; region; region = next) {
		next = LIST_NEXT(region, link);
		if (*name && !same_text(region->name, name))
			continue;
		LIST_REMOVE(region, link);
		region_count--;
		release(region);
	}
}

json_t *regions_describe(const char *name)
{
	json_t *list = json_array();
	struct region *region;

	LIST_FOREACH(region, &regions, link)
		if (!*name || same_text(region->name, name))
			json_array_insert_new(list, 0,
					      json_pack("{ss ss sI sI}", "name", region->name,
							"key", region->key, "offset",
							(json_int_t)region->offset, "byte_size",
							(json_int_t)region->bytes));
	return list;
}

static bool attach(struct window *window, struct failure *failure)
{
	struct region *region = window->name ? find_region(window->name) : NULL;

	if (!region)
		return !window->name ||
		       invalid(failure, "no region \"%s\" is registered", window->name);
	if (window->bytes > region->bytes - window->offset)
		return invalid(failure,
			       "the region \"%s\" has %" PRId64 " bytes, too few for %" PRId64
			       " at the offset %" PRId64,
			       region->name, region->bytes, window->bytes, window->offset);
	window->region = region;
	region->references++;
	return true;
}

bool regions_attach(struct inference *inference, struct failure *failure)
{
	for (size_t i = 0; i < inference->input_count; i++) {
		struct input *input = &inference->inputs[i];
		const struct region *region;

		if (!attach(&input->window, failure))
			return false;
		region = input->window.region;
		/* An integer may be an index, which must not change once it is checked. */
		if (region && region->buffer && input->dtype >= LT_F16 &&
		    input->bytes >= LEAST_IN_PLACE)
			input->data = (char *)lt_buffer_data(region->buffer) + region->offset +
				      input->window.offset;
	}
	for (size_t i = 0; i < inference->output_count; i++)
		if (!attach(&inference->outputs[i].window, failure))
			return false;
	return true;
}

void regions_detach(struct inference *inference)
{
	for (size_t i = 0; i < inference->input_count; i++)
		release(inference->inputs[i].window.region);
	for (size_t i = 0; i < inference->output_count; i++)
		release(inference->outputs[i].window.region);
}

static bool transfer(const struct window *window, char *data, size_t bytes, bool is_write,
		     struct failure *failure)
{
	const struct region *region = window->region;
	off_t start = region->offset + window->offset;
	/* A write would make a file that has shrunk grow again. */
	bool has_shrunk = is_write && size_of_file(region->fd) < start + (off_t)bytes;

	for (size_t done = 0; done < bytes && !has_shrunk;) {
		ssize_t moved =
			is_write ? pwrite(region->fd, data + done, bytes - done, start + done) :
				   pread(region->fd, data + done, bytes - done, start + done);

		if (moved < 0 && errno != EINTR)
			return invalid(failure, "the region \"%s\": %m", region->name);
		has_shrunk = !moved;
		done += MAX(moved, 0);
	}
	return !has_shrunk || invalid(failure, "the region \"%s\" has shrunk", region->name);
}

bool window_read(const struct window *window, void *data, struct failure *failure)
{
	return transfer(window, data, window->bytes, false, failure);
}

bool window_write(const struct window *window, const void *data, size_t bytes,
		  struct failure *failure)
{
	if (bytes > (size_t)window->bytes)
		return invalid(failure,
			       "an output has %zu bytes, and its room in \"%s\" has %" PRId64,
			       bytes, window->name, window->bytes);
	return transfer(window, (char *)data, bytes, true, failure);
}
