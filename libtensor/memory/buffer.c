/* SPDX-License-Identifier: MIT */
/* Pinned buffers: ordinary memory is mapped, placed on its node, and only then pinned. */
#include "memory/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/memfd.h>
#include <linux/mman.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/error.h"
#include "memory/pages.h"
#include "memory/pool.h"

struct lt_buffer {
	atomic_long references;
	void *data;
	size_t bytes;
	size_t mapped_bytes;
	int fd; /* -1 if private */
	int node;
	bool read_only;
	const char *pinning;

	LIST_ENTRY(lt_buffer) link;
	void *copy_for_child;
};

static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, lt_buffer) buffers;

static lt_status fail_to_map(const lt_buffer *buffer, bool hugetlb)
{
	if (hugetlb && errno == ENOMEM)
		return fail(LT_ERR_MEMORY,
			    "pin %s: too few free huge pages of 2 MiB (reserve more with `sysctl "
			    "vm.nr_hugepages=`)",
			    bytes_text(buffer->bytes).text);
	return fail_errno(errno, "pin %s: map %s", bytes_text(buffer->bytes).text,
			  hugetlb ? "huge pages" : "memory");
}

static lt_status map_private(lt_buffer *buffer, bool hugetlb)
{
	void *data = hugetlb ?
			     mmap(NULL, buffer->mapped_bytes, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0) :
			     pages_map(buffer->mapped_bytes, 1);

	if (!data || data == MAP_FAILED)
		return fail_to_map(buffer, hugetlb);
	buffer->data = data;
	madvise(data, buffer->mapped_bytes, MADV_DONTFORK); /* see before_fork() */
	return LT_OK;
}

static lt_status map_file(lt_buffer *buffer, bool hugetlb)
{
	void *data = mmap(NULL, buffer->mapped_bytes,
			  buffer->read_only ? PROT_READ : PROT_READ | PROT_WRITE, MAP_SHARED,
			  buffer->fd, 0);

	if (data == MAP_FAILED && !buffer->read_only && (errno == EACCES || errno == EPERM))
		return fail(LT_ERR_ARGUMENT,
			    "import a buffer: the descriptor cannot be written (set `read_only`)");
	if (data == MAP_FAILED)
		return fail_to_map(buffer, hugetlb);
	buffer->data = data;
	madvise(data, buffer->mapped_bytes, MADV_HUGEPAGE);
	return LT_OK;
}

/* The seals let an importer trust that no page will vanish from under it. */
static lt_status map_shareable(lt_buffer *buffer, bool hugetlb)
{
	size_t file_bytes = hugetlb || !buffer->bytes ? buffer->mapped_bytes : buffer->bytes;
	struct rlimit limit;

	/* Past this limit, ftruncate() would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && file_bytes > limit.rlim_cur)
		return fail(
			LT_ERR_LIMIT,
			"pin %s: a shareable buffer is over the file size limit of %s (raise it "
			"with `ulimit -f`)",
			bytes_text(buffer->bytes).text, bytes_text(limit.rlim_cur).text);
	buffer->fd = memfd_create("libtensor", MFD_CLOEXEC | MFD_ALLOW_SEALING |
						       (hugetlb ? MFD_HUGETLB | MFD_HUGE_2MB : 0));
	if (buffer->fd < 0 || ftruncate(buffer->fd, (off_t)file_bytes) ||
	    fcntl(buffer->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return fail_errno(errno, "pin %s: make a memfd", bytes_text(buffer->bytes).text);
	return map_file(buffer, hugetlb);
}

static lt_status place(const lt_buffer *buffer)
{
	int error = pages_bind(buffer->data, buffer->mapped_bytes, buffer->node);

	if (error == EIO)
		return fail(LT_ERR_STATE, "pin %s on cpu:%d: the pages lie on another node",
			    bytes_text(buffer->bytes).text, buffer->node);
	if (error)
		return fail_errno(error, "pin %s on cpu:%d: mbind", bytes_text(buffer->bytes).text,
				  buffer->node);
	return LT_OK;
}

/* A bare system call, because the sanitizers replace mlock() with a function that does nothing. */
static bool lock_pages(lt_buffer *buffer)
{
	bool locked = !syscall(SYS_mlock, buffer->data, buffer->mapped_bytes);

	buffer->pinning = locked ? "mlock" : "none";
	return locked;
}

/* mlock() says ENOMEM for the limit and for missing pages; with MLOCK_ONFAULT, only the former. */
static bool is_over_memlock_limit(const lt_buffer *buffer)
{
	return syscall(SYS_mlock2, buffer->data, buffer->mapped_bytes, MLOCK_ONFAULT) &&
	       (errno == ENOMEM || errno == EPERM);
}

static lt_status pin(lt_buffer *buffer)
{
	struct rlimit limit;

	if (lock_pages(buffer))
		return LT_OK;
	if (is_over_memlock_limit(buffer) && !getrlimit(RLIMIT_MEMLOCK, &limit))
		return fail(LT_ERR_LIMIT,
			    "pin %s: %sover the memlock limit of %s (raise it with `ulimit -l` or "
			    "LimitMEMLOCK=)",
			    bytes_text(buffer->bytes).text,
			    buffer->mapped_bytes > limit.rlim_cur ? "" :
								    "with what is pinned already, ",
			    bytes_text(limit.rlim_cur).text);
	pool_trim_all();
	if (lock_pages(buffer))
		return LT_OK;
	return fail(LT_ERR_MEMORY, "pin %s: out of memory", bytes_text(buffer->bytes).text);
}

static lt_buffer *new_unmapped(size_t bytes, size_t page, int node)
{
	lt_buffer *buffer;

	if (pages_check_node(node))
		return NULL;
	if (bytes > pages_ram_limit(node))
		return fail_null(LT_ERR_MEMORY,
				 "pin %s: out of memory: this process can have %s at most",
				 bytes_text(bytes).text, bytes_text(pages_ram_limit(node)).text);
	buffer = malloc(sizeof(*buffer));
	if (!buffer)
		return fail_null(LT_ERR_MEMORY, "pin %s: out of memory", bytes_text(bytes).text);
	*buffer = (lt_buffer){
		.references = 1,
		.bytes = bytes,
		.mapped_bytes = round_up(max64(bytes, 1), page),
		.fd = -1,
		.node = node,
	};
	return buffer;
}

static void destroy(lt_buffer *buffer)
{
	if (buffer->data)
		munmap(buffer->data, buffer->mapped_bytes);
	if (buffer->fd >= 0)
		close(buffer->fd);
	free(buffer);
}

static lt_buffer *finish(lt_buffer *buffer, bool has_failed)
{
	if (has_failed) {
		destroy(buffer);
		return NULL;
	}
	pthread_mutex_lock(&buffers_lock);
	LIST_INSERT_HEAD(&buffers, buffer, link);
	pthread_mutex_unlock(&buffers_lock);
	return buffer;
}

lt_buffer *buffer_new(size_t bytes, int node, const lt_buffer_options *options)
{
	lt_buffer *buffer;
	lt_status status;

	if (options->read_only)
		return fail_null(LT_ERR_ARGUMENT,
				 "pin %s: only an imported buffer can be read-only",
				 bytes_text(bytes).text);
	buffer = new_unmapped(bytes, options->hugetlb ? HUGE_PAGE : (size_t)getpagesize(), node);
	if (!buffer)
		return NULL;
	status = options->shareable ? map_shareable(buffer, options->hugetlb) :
				      map_private(buffer, options->hugetlb);
	return finish(buffer, status || place(buffer) || pin(buffer));
}

static bool is_on_hugetlbfs(int fd)
{
	struct statfs system;

	return !fstatfs(fd, &system) && system.f_type == HUGETLBFS_MAGIC;
}

static lt_status check_importable(int fd, bool hugetlb, struct stat *file)
{
	/* The seals come first: only after them is the size final. */
	int seals = fcntl(fd, F_GET_SEALS);

	if (fstat(fd, file))
		return fail_errno(errno, "import a buffer from descriptor %d", fd);
	if (seals < 0)
		return fail(LT_ERR_ARGUMENT, "import a buffer: descriptor %d is not a memfd", fd);
	if (!(seals & F_SEAL_SHRINK))
		return fail(
			LT_ERR_ARGUMENT,
			"import a buffer: descriptor %d could shrink (seal it with F_SEAL_SHRINK)",
			fd);
	if (!file->st_size)
		return fail(LT_ERR_ARGUMENT, "import a buffer: descriptor %d is empty", fd);
	if (hugetlb && !is_on_hugetlbfs(fd))
		return fail(LT_ERR_ARGUMENT, "import a buffer: descriptor %d is not hugetlb memory",
			    fd);
	return LT_OK;
}

lt_buffer *buffer_import(int fd, int node, const lt_buffer_options *options)
{
	bool hugetlb = is_on_hugetlbfs(fd);
	lt_buffer *buffer;
	struct stat file;
	lt_status status;

	if (check_importable(fd, options->hugetlb, &file))
		return NULL;
	buffer = new_unmapped(file.st_size, hugetlb ? file.st_blksize : getpagesize(), node);
	if (!buffer)
		return NULL;
	buffer->read_only = options->read_only;
	buffer->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	status = buffer->fd < 0 ? fail_errno(errno, "import a buffer from descriptor %d", fd) :
				  map_file(buffer, hugetlb);
	/* Where the existing pages lie shows only once pinning has brought them into the mapping.
	 */
	return finish(buffer, status || place(buffer) || pin(buffer) || place(buffer));
}

int buffer_node(const lt_buffer *buffer)
{
	return buffer->node;
}

bool buffer_is_read_only(const lt_buffer *buffer)
{
	return buffer->read_only;
}

lt_buffer *lt_buffer_retain(lt_buffer *buffer)
{
	if (ABSENT("buffer_retain", buffer))
		return NULL;
	atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
	return buffer;
}

void lt_buffer_release(lt_buffer *buffer)
{
	if (!buffer || atomic_fetch_sub(&buffer->references, 1) > 1)
		return;
	pthread_mutex_lock(&buffers_lock);
	LIST_REMOVE(buffer, link);
	destroy(buffer);
	pthread_mutex_unlock(&buffers_lock);
}

void *lt_buffer_data(const lt_buffer *buffer)
{
	return ABSENT("buffer_data", buffer) ? NULL : buffer->data;
}

size_t lt_buffer_size(const lt_buffer *buffer)
{
	return ABSENT("buffer_size", buffer) ? 0 : buffer->bytes;
}

int lt_buffer_fd(const lt_buffer *buffer)
{
	if (ABSENT("buffer_fd", buffer))
		return -1;
	if (buffer->fd < 0)
		record_error(LT_ERR_STATE, 0,
			     "buffer_fd: the buffer is private (make it with `shareable` set)");
	return buffer->fd;
}

const char *lt_buffer_pinning(const lt_buffer *buffer)
{
	return ABSENT("buffer_pinning", buffer) ? NULL : buffer->pinning;
}

/*
 * Copy-on-write would give the parent a new page at its next write. So a private buffer is not
 * inherited: the child gets a copy made now, as the kernel does for pages that it has pinned
 * itself. Only if there is no room for the copy does the child share the pages after all.
 */
static void before_fork(void)
{
	lt_buffer *buffer;

	pthread_mutex_lock(&buffers_lock);
	LIST_FOREACH(buffer, &buffers, link) {
		if (buffer->fd >= 0)
			continue;
		buffer->copy_for_child = pages_map(buffer->mapped_bytes, 1);
		if (!buffer->copy_for_child) {
			madvise(buffer->data, buffer->mapped_bytes, MADV_DOFORK);
			continue;
		}
		pages_bind(buffer->copy_for_child, buffer->mapped_bytes, buffer->node);
		memcpy(buffer->copy_for_child, buffer->data, buffer->bytes);
	}
}

static void after_fork(bool is_child)
{
	lt_buffer *buffer;

	LIST_FOREACH(buffer, &buffers, link) {
		size_t bytes = buffer->mapped_bytes;

		if (buffer->copy_for_child && is_child)
			mremap(buffer->copy_for_child, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
			       buffer->data);
		else if (buffer->copy_for_child)
			munmap(buffer->copy_for_child, bytes);
		buffer->copy_for_child = NULL;
		if (buffer->fd < 0)
			madvise(buffer->data, bytes, MADV_DONTFORK);
		if (is_child) /* locks are not inherited */
			lock_pages(buffer);
	}
	pthread_mutex_unlock(&buffers_lock);
}

static void after_fork_in_parent(void)
{
	after_fork(false);
}

static void after_fork_in_child(void)
{
	after_fork(true);
}

/* The first to register is the first to run in the child, before anything can map into a gap. */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
