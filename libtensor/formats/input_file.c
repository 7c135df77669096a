/* SPDX-License-Identifier: MIT */
/* Reading a file's parts straight into their tensors, or laying tensors over its pages. */
#include "formats/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <libtensor/access.h>
#include <libtensor/io.h>

#include "core/options.h"
#include "core/tensor.h"
#include "core/util.h"
#include "device/device.h"
#include "formats/byte_order.h"
#include "lower/result.h"
#include "memory/pages.h"
#include "stream/allocate.h"
#include "stream/notes.h"
#include "stream/open.h"

/* A request is a whole number of huge pages, so that no two threads fault the same page in. */
#define REQUEST_BYTES (4 * MiB)

/*
 * Small pages take about this long to map, and huge ones usually a tenth of it. Once huge pages
 * have taken MAX_PAGE_DELAY_NS longer than small ones would have, a load stops asking for them.
 */
#define SMALL_PAGE_NS_PER_KIB 400
#define MAX_PAGE_DELAY_NS 20000000

/* This stands in for an errno value when a read meets the end of the file. */
#define END_OF_FILE (-1)

struct mapping {
	atomic_long references;
	char *data;
	size_t bytes;
};

struct read_request {
	char *data;
	size_t offset, bytes;
	size_t swapped_size; /* the size of the elements if they are big-endian, or 0 */
};

#define PICKLE "a Python pickle, as from torch.save (convert it in Python)"

static const struct {
	const char *start, *kind;
} known_kinds[] = {
	{ "version https://git-lfs",
	  "a Git LFS pointer (fetch the real file with `git lfs pull`)" },
	{ "PK\3\4", "a zip archive, as from numpy.savez or torch.save" },
	{ "\x80\2", PICKLE },
	{ "\x80\3", PICKLE },
	{ "\x80\4", PICKLE },
	{ "\x80\5", PICKLE },
	{ "\x1f\x8b", "a gzip file (unpack it with `gunzip`)" },
	{ "\x93NUMPY", "an npy file" },
	{ "GGUF", "a GGUF file" },
	{ "<!DOCTYPE", "a web page (download the raw file)" },
	{ "<!doctype", "a web page (download the raw file)" },
};

/* Makes an empty tensor, to learn whether the placement is valid and which device it means. */
static lt_status read_placement(struct input_file *file, bool *can_map)
{
	const char *op = file->op;
	lt_placement options = { 0 };
	lt_tensor *probe;

	TRY(WITH_ARG_NAMES("place", READ_OPTIONS(op, &options, file->place)));
	if ((options.device && !device_named(op, options.device)) ||
	    (options.pinned_for &&
	     !WITH_ARG_NAMES("pinned_for", device_named(op, options.pinned_for))))
		return failed();
	probe = lt_empty(LT_SHAPE(0), LT_U8, file->place);
	if (!probe)
		return failed();
	file->device = probe->view->storage->device;
	*can_map = !options.pinned_for && is_cpu(file->device) && file->device->node == ANY_NODE;
	lt_release(probe);
	return LT_OK;
}

/* Returns 0, an errno value or END_OF_FILE. It records no error, because workers call it. */
static int perform_read(int fd, const struct read_request *request)
{
	for (size_t done = 0; done < request->bytes;) {
		ssize_t got =
			TEMP_FAILURE_RETRY(pread(fd, request->data + done, request->bytes - done,
						 (off_t)(request->offset + done)));

		if (got <= 0)
			return got ? errno : END_OF_FILE;
		done += got;
	}
	if (request->swapped_size)
		swap_bytes(request->data, request->bytes / request->swapped_size,
			   request->swapped_size);
	return 0;
}

static lt_status fail_as_changed(const char *op)
{
	return fail(LT_ERR_STATE, op, "the file changed while it was being read (load it again)");
}

static lt_status check_read(const char *op, int error)
{
	if (error == END_OF_FILE)
		return fail_as_changed(op);
	return error ? fail_errno(error, op, "read") : LT_OK;
}

static lt_status inspect(struct input_file *file)
{
	struct read_request start = { file->start };
	const char *op = file->op;
	struct stat status;

	if (fstat(file->fd, &status))
		return fail_errno_only(errno, op);
	if (S_ISDIR(status.st_mode))
		return fail_errno(EISDIR, op, "a folder, not a file");
	if (!S_ISREG(status.st_mode))
		return fail(LT_ERR_ARGUMENT, op, "a pipe or device, not a regular file");
	if (!status.st_size)
		return fail(LT_ERR_FORMAT, op, "the file is empty");
	file->bytes = status.st_size;
	file->modified = status.st_mtim;
	start.bytes = min64(file->bytes, sizeof(file->start));
	return check_read(op, perform_read(file->fd, &start));
}

static lt_status map(struct input_file *file)
{
	/* Nothing is reserved for writes, so that a file larger than the RAM can be mapped. */
	char *data = mmap(NULL, file->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
			  file->fd, 0);

	if (data == MAP_FAILED)
		return fail_errno(errno, file->op, "map %s", bytes_text(file->bytes).text);
	file->mapping = malloc(sizeof(*file->mapping));
	if (!file->mapping) {
		munmap(data, file->bytes);
		return fail(LT_ERR_MEMORY, file->op, "out of memory");
	}
	*file->mapping = (struct mapping){ 1, data, file->bytes };
	return LT_OK;
}

static void release_mapping(void *context)
{
	struct mapping *mapping = context;

	if (!count_down(&mapping->references))
		return;
	munmap(mapping->data, mapping->bytes);
	free(mapping);
}

lt_status input_file_open(struct input_file *file, const char *verb, const char *path,
			  const lt_placement *place, enum load_mode mode)
{
	int flags = O_RDONLY | O_CLOEXEC | O_NOCTTY;
	bool can_map = false;

	if (INVALID_ARG(verb, path))
		return failed();
	*file = (struct input_file){ .op = file->op_text.text, .place = place };
	name_file_op(&file->op_text, verb, path);
	TRY(read_placement(file, &can_map));
	/* Opening a named pipe would otherwise wait for a writer. */
	file->fd = open(path, flags | O_NONBLOCK);
	/* But a lease, such as a file server holds, is worth waiting for. */
	if (file->fd < 0 && errno == EWOULDBLOCK)
		file->fd = TEMP_FAILURE_RETRY(open(path, flags));
	if (file->fd < 0)
		return fail_errno_only(errno, file->op);
	if (inspect(file) || (mode == LOAD_MAP && can_map && map(file)))
		return input_file_close(file, failed());
	return LT_OK;
}

const char *input_file_guess_kind(const struct input_file *file)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_kinds); i++)
		if (!strncmp(file->start, known_kinds[i].start, strlen(known_kinds[i].start)))
			return known_kinds[i].kind;
	return NULL;
}

char *input_file_read(const struct input_file *file, size_t offset, size_t bytes)
{
	struct read_request request = { malloc(bytes ?: 1), offset, bytes };

	if (!request.data)
		return fail_null(LT_ERR_MEMORY, file->op, "out of memory for a header of %s",
				 bytes_text(bytes).text);
	if (!(file->read ? file->read(request.data, bytes, (int64_t)offset, file->context) :
			   check_read(file->op, perform_read(file->fd, &request))))
		return request.data;
	free(request.data);
	return NULL;
}

static struct read_request part_of(struct read_request whole, size_t start)
{
	whole.offset += start;
	whole.bytes = min64(whole.bytes - start, REQUEST_BYTES);
	return whole;
}

static lt_status defer(struct input_file *file, struct read_request whole, char *data)
{
	size_t needed = file->request_count + ceil_div(whole.bytes, REQUEST_BYTES);

	if (!file->requests || needed > file->request_room) {
		struct read_request *grown =
			reallocarray(file->requests, 2 * needed, sizeof(*grown));

		if (!grown)
			return fail(LT_ERR_MEMORY, NULL, "out of memory");
		file->requests = grown;
		file->request_room = 2 * needed;
	}
	for (size_t start = 0; start < whole.bytes; start += REQUEST_BYTES) {
		whole.data = data + start;
		file->requests[file->request_count++] = part_of(whole, start);
	}
	return LT_OK;
}

/* Fills a tensor on a GPU or in a capture, through a staging buffer of a few MiB. */
static lt_status read_staged(const struct input_file *file, struct read_request whole, lt_tensor *x)
{
	lt_dtype dtype = x->view->dtype;
	int64_t size = dtypes[dtype].size;
	lt_status status = LT_OK;

	whole.data = malloc(min64(whole.bytes, REQUEST_BYTES));
	if (!whole.data)
		return fail(LT_ERR_MEMORY, NULL, "out of memory");
	for (size_t start = 0; !status && start < whole.bytes; start += REQUEST_BYTES) {
		struct read_request request = part_of(whole, start);
		int64_t count = (int64_t)request.bytes / size;
		lt_tensor *part = tensor_new(&(struct view){
			x->view->storage, (int64_t)start, dtype, LT_SHAPE(count), { 1 } });

		status = check_read("upload", perform_read(file->fd, &request)) ?:
				 lt_copy_in(part, dtype, request.data, count);
		lt_release(part);
	}
	free(whole.data);
	return status;
}

/*
 * A last huge page that is mostly unused would add up to an eighth to a model's memory. Small
 * tensors need no such care, because the pool's size classes are fine enough for them.
 */
static void use_small_pages_for_tail(const struct storage *storage)
{
	size_t tail = storage->bytes % HUGE_PAGE;

	if (storage_is_pooled(storage) && storage->bytes > 4 * HUGE_PAGE && tail &&
	    HUGE_PAGE - tail > storage->bytes / 32)
		madvise(storage->base + storage->bytes - tail, tail, MADV_NOHUGEPAGE);
}

static lt_status fill(struct input_file *file, struct read_request whole, lt_tensor *x)
{
	if (!whole.bytes || is_fake(file->device))
		return LT_OK;
	if (device_memory_of(file->device) || stream_notes(x->view->storage)->is_captured)
		return read_staged(file, whole, x);
	use_small_pages_for_tail(x->view->storage);
	return defer(file, whole, view_data(x->view));
}

/* Adds advice to the error. lt_load_dict() has an option, and each lt_load_FORMAT() a twin. */
static void suggest_mapping(const struct input_file *file)
{
	const char *format = file->op + strlen("load_");

	if (!strncmp(format, "dict", strlen("dict")))
		record_error(LT_ERR_MEMORY, 0, NULL, "%s (a file larger than memory needs `mmap`)",
			     lt_last_error()->text);
	else
		record_error(LT_ERR_MEMORY, 0, NULL,
			     "%s (a file larger than memory needs `lt_mmap_%.*s()`)",
			     lt_last_error()->text, (int)strcspn(format, " "), format);
}

lt_tensor *input_file_tensor(struct input_file *file, size_t offset, const lt_shape *shape,
			     lt_dtype dtype, bool big_endian)
{
	size_t size = dtypes[dtype].size, bytes = shape_numel(shape) * size;
	struct read_request whole = { NULL, offset, bytes, big_endian && size > 1 ? size : 0 };
	lt_tensor *x;

	if (file->mapping && bytes && !(offset % size) && !whole.swapped_size) {
		x = lt_wrap(file->mapping->data + offset, bytes, *shape, dtype,
			    LT_WRAP(.deleter = release_mapping, .context = file->mapping));
		if (x)
			count_up(&file->mapping->references);
		return x;
	}
	x = lt_empty(*shape, dtype, file->place);
	if (!x && failed() == LT_ERR_MEMORY && !file->mapping && is_cpu(file->device))
		suggest_mapping(file);
	if (!x || !fill(file, whole, x))
		return x;
	lt_release(x);
	return NULL;
}

struct reading {
	const struct input_file *file;
	atomic_int error;
	_Atomic int64_t page_delay_ns;
	atomic_bool avoids_huge_pages;
};

/* Gives the advice for every whole huge page that the requests fill. */
static void advise_huge_pages(const struct input_file *file, int advice)
{
	for (size_t i = 0; i < file->request_count; i++) {
		const struct read_request *request = &file->requests[i];
		size_t head = -(uintptr_t)request->data % HUGE_PAGE;

		if (request->bytes >= head + HUGE_PAGE)
			madvise(request->data + head,
				(request->bytes - head) / HUGE_PAGE * HUGE_PAGE, advice);
	}
}

static int64_t thread_cpu_ns(void)
{
	struct timespec used = { 0 };

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

/*
 * Maps the pages with one call, which is faster than a fault for each. Before Linux 5.14 the call
 * does nothing.
 *
 * A huge page can take fifty times as long as usual: the kernel may have to compact memory for it,
 * and a virtual machine may have returned its free ones to the host. Small pages are then quicker.
 */
static void populate(struct reading *reading, const struct read_request *request)
{
	size_t page = getpagesize(), before = (uintptr_t)request->data % page;
	int64_t delay_ns;

	if (request->bytes < 4 * page)
		return;
	delay_ns = -thread_cpu_ns();
	madvise(request->data - before, before + request->bytes, MADV_POPULATE_WRITE);
	delay_ns += thread_cpu_ns() - (int64_t)(request->bytes / KiB) * SMALL_PAGE_NS_PER_KIB;
	if (!reading->file->gives_no_advice && request->bytes >= HUGE_PAGE && delay_ns > 0 &&
	    atomic_fetch_add(&reading->page_delay_ns, delay_ns) + delay_ns > MAX_PAGE_DELAY_NS &&
	    !atomic_exchange(&reading->avoids_huge_pages, true))
		advise_huge_pages(reading->file, MADV_NOHUGEPAGE);
}

static void read_task(void *context, int64_t task, int worker)
{
	struct reading *reading = context;
	const struct read_request *request = &reading->file->requests[task];
	int error;

	if (reading->error)
		return;
	populate(reading, request);
	error = perform_read(reading->file->fd, request);
	if (error)
		reading->error = error;
}

static int compare_offsets(const void *left, const void *right)
{
	const struct read_request *a = left, *b = right;

	return (a->offset > b->offset) - (a->offset < b->offset);
}

/* Each thread goes forwards through its own share of the file, so the kernel reads ahead of it. */
static lt_status read_deferred(struct input_file *file)
{
	const struct backend *backend = file->device->backend;
	int64_t count = (int64_t)file->request_count;
	struct reading reading = { file };

	if (count > 1)
		qsort(file->requests, count, sizeof(*file->requests), compare_offsets);
	if (backend->parallel_for && file->bytes > REQUEST_BYTES)
		backend->parallel_for(file->device->node, count, read_task, &reading);
	else
		for (int64_t task = 0; task < count; task++)
			read_task(&reading, task, 0);
	/* The kernel's khugepaged then joins the small pages in the background. */
	if (reading.avoids_huge_pages)
		advise_huge_pages(file, MADV_HUGEPAGE);
	return check_read(file->op, reading.error);
}

/*
 * If the file was rewritten while it was read, the tensors could be part old and part new. Renaming
 * another file over it is harmless, and changes neither its size nor its time.
 */
static lt_status check_unchanged(const struct input_file *file)
{
	struct stat status;

	if (fstat(file->fd, &status))
		return fail_errno_only(errno, file->op);
	if ((size_t)status.st_size != file->bytes ||
	    status.st_mtim.tv_sec != file->modified.tv_sec ||
	    status.st_mtim.tv_nsec != file->modified.tv_nsec)
		return fail_as_changed(file->op);
	return LT_OK;
}

lt_status input_file_close(struct input_file *file, lt_status status)
{
	if (!status)
		status = read_deferred(file) ?: check_unchanged(file);
	if (file->mapping)
		release_mapping(file->mapping);
	free(file->requests);
	close(file->fd);
	return status;
}

static lt_status defer_tensor(struct input_file *file, lt_tensor *x, int64_t offset)
{
	const char *op = file->op;
	char *data;

	if (invalid_arg(op, "tensors", x))
		return failed();
	if (view_is_weak(x->view) || !is_cpu(x->view->storage->device) ||
	    !view_is_contiguous(x->view))
		return fail(LT_ERR_ARGUMENT, op,
			    "each of `tensors` must be contiguous, and on the CPU");
	if (offset < 0 || (uint64_t)offset > file->bytes ||
	    view_bytes(x->view) > file->bytes - offset)
		return fail(LT_ERR_ARGUMENT, op,
			    "`offsets` puts one of `tensors` outside the %zu bytes of `fd`",
			    file->bytes);
	if (!view_bytes(x->view))
		return LT_OK;
	TRY(WITH_ARG_NAMES("tensors", check_writable(op, x->view)));
	data = lt_mutable_data(x);
	file->device = x->view->storage->device;
	return data ? defer(file, (struct read_request){ NULL, offset, view_bytes(x->view) },
			    data) :
		      failed();
}

lt_status lt_read_into(int fd, lt_tensor *const *tensors, const int64_t *offsets, size_t count)
{
	const char *op = "read_into";
	struct input_file file = { op, .fd = fd, .gives_no_advice = true };
	lt_status status = LT_OK;
	struct stat facts;
	lt_scope scope;

	if (CHECK_LENGTH(op, count) ||
	    (count && (INVALID_ARG(op, tensors) || INVALID_ARG(op, offsets))))
		return failed();
	if (fstat(fd, &facts))
		return fail_errno(errno, op, "`fd`");
	file.bytes = facts.st_size;
	scope = op_scope_open(op);
	for (size_t i = 0; !status && i < count; i++)
		status = defer_tensor(&file, tensors[i], offsets[i]);
	lt_scope_close(scope);
	if (!status && file.request_count)
		status = read_deferred(&file);
	free(file.requests);
	return status;
}
