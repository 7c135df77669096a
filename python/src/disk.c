/* SPDX-License-Identifier: MIT */
/* Files and readers. _disk.py has their classes. */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"

#define FILE_CAPSULE "libtensor.file"

/* Another thread, or a signal's handler, may reach a reader while a call on it waits. */
struct reader_handle {
	lt_reader *reader;
	bool is_busy;
	size_t column_count;
	lt_tensor *batch[];
};

static void destroy_file(PyObject *capsule)
{
	lt_file *file = PyCapsule_GetPointer(capsule, FILE_CAPSULE);

	WITHOUT_GIL(lt_file_close(file));
}

/* Takes (path, writable, cached). */
static PyObject *file_open(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct argument given[3];
	PyObject *capsule;
	lt_file *file;

	if (read_arguments("File", "fbb", objects, count, given))
		return NULL;
	WITHOUT_GIL(file = lt_file_open(given[0].text, LT_FILE(.writable = given[1].flag,
							       .cached = given[2].flag)));
	capsule = file ? PyCapsule_New(file, FILE_CAPSULE, destroy_file) : raise_error();
	if (!capsule)
		lt_file_close(file);
	drop_arguments(given, count);
	return capsule;
}

/* The objects are (file, x, offset). */
static PyObject *transfer(bool is_write, PyObject *const *objects, Py_ssize_t count)
{
	lt_file *file = PyCapsule_GetPointer(count ? objects[0] : NULL, FILE_CAPSULE);
	struct argument given[2];
	PyObject *result;
	lt_status status;

	if (!file || read_arguments(is_write ? "write" : "read_into", is_write ? "Tl" : "Wl",
				    objects + 1, count - 1, given))
		return NULL;
	WITHOUT_GIL(status = is_write ? lt_file_write(file, given[1].integer, given[0].tensor) :
					lt_file_read(file, given[1].integer, given[0].tensor));
	result = status ? raise_error() : NONE;
	drop_arguments(given, count - 1);
	run_deferred_releases();
	return result;
}

static PyObject *file_read(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	return transfer(false, objects, count);
}

static PyObject *file_write(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	return transfer(true, objects, count);
}

static PyObject *file_sync(PyObject *module, PyObject *capsule)
{
	lt_file *file = PyCapsule_GetPointer(capsule, FILE_CAPSULE);
	lt_status status;

	if (!file)
		return NULL;
	WITHOUT_GIL(status = lt_file_sync(file));
	return status ? raise_error() : NONE;
}

static void destroy_reader(PyObject *capsule)
{
	struct reader_handle *handle = PyCapsule_GetPointer(capsule, READER_CAPSULE);

	WITHOUT_GIL(lt_reader_free(handle->reader));
	PyMem_Free(handle);
}

/* Takes the handle over, even if it has no reader. */
static PyObject *own_reader(struct reader_handle *handle)
{
	PyObject *capsule = handle->reader ? PyCapsule_New(handle, READER_CAPSULE, destroy_reader) :
					     raise_error();

	if (!capsule) {
		lt_reader_free(handle->reader);
		PyMem_Free(handle);
	}
	return capsule;
}

/* Takes the number of columns, the batch size, and then the options in their order. */
static PyObject *reader_new(PyObject *module, PyObject *arguments)
{
	lt_reader_options options = { sizeof(options) };
	int shuffle, drop_last, cached;
	struct reader_handle *handle;
	int64_t batch_size;
	Py_ssize_t columns;

	if (!PyArg_ParseTuple(arguments, "nLzpKLLLLppLL:Reader", &columns, &batch_size,
			      &options.device, &shuffle, &options.seed, &options.block_rows,
			      &options.window_rows, &options.rank, &options.ranks, &drop_last,
			      &cached, &options.ring_bytes, &options.timeout_ms))
		return NULL;
	options.shuffle = shuffle;
	options.drop_last = drop_last;
	options.cached = cached;
	handle = PyMem_Calloc(1, sizeof(*handle) + columns * sizeof(lt_tensor *));
	if (!handle)
		return PyErr_NoMemory();
	handle->column_count = columns;
	WITHOUT_GIL(handle->reader = lt_reader_new(batch_size, &options));
	return own_reader(handle);
}

static struct reader_handle *idle_handle(PyObject *capsule)
{
	struct reader_handle *handle = PyCapsule_GetPointer(capsule, READER_CAPSULE);

	if (!handle || !handle->is_busy)
		return handle;
	raise_in(PyExc_RuntimeError, "Reader",
		 "another call is waiting for a batch (give each thread its own reader)");
	return NULL;
}

lt_reader *reader_in(PyObject *capsule, bool will_change)
{
	struct reader_handle *handle =
		will_change ? idle_handle(capsule) : PyCapsule_GetPointer(capsule, READER_CAPSULE);

	return handle ? handle->reader : NULL;
}

/* Takes (reader, column, path, dtype, row_shape, offset, rows), and a name if there is one. */
static PyObject *reader_add(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	lt_reader *reader = reader_in(count ? objects[0] : NULL, true);
	bool has_name = count > 7;
	struct argument given[7];
	PyObject *result;
	lt_status status;

	if (!reader || read_arguments("Reader", has_name ? "lfDSlls" : "lfDSll", objects + 1,
				      count - 1, given))
		return NULL;
	WITHOUT_GIL(status = lt_reader_add(
			    reader, given[0].integer, given[1].text,
			    LT_SOURCE(.name = has_name ? given[6].text : NULL,
				      .dtype = given[2].dtype, .row_shape = given[3].shape,
				      .offset = given[4].integer, .rows = given[5].integer)));
	result = status ? raise_error() : NONE;
	drop_arguments(given, count - 1);
	return result;
}

/* Returns a tensor for each column, or None at the end of an epoch. */
static PyObject *reader_next(PyObject *module, PyObject *capsule)
{
	struct reader_handle *handle = idle_handle(capsule);
	PyObject *result;
	int64_t rows;

	if (!handle)
		return NULL;
	handle->is_busy = true;
	WITHOUT_GIL(rows = lt_reader_next(handle->reader, handle->batch, handle->column_count));
	result = rows < 0 ? raise_error() :
		 rows	  ? tuple_of_tensors(handle->batch, handle->column_count) :
			    NONE;
	handle->is_busy = false;
	return result;
}

static PyObject *reader_seek(PyObject *module, PyObject *arguments)
{
	long long epoch, batch;
	PyObject *capsule;
	lt_reader *reader;

	if (!PyArg_ParseTuple(arguments, "OLL:seek", &capsule, &epoch, &batch))
		return NULL;
	reader = reader_in(capsule, true);
	if (!reader)
		return NULL;
	return lt_reader_seek(reader, epoch, batch) ? raise_error() : NONE;
}

/* Returns the fields of lt_reader_info, in their order. */
static PyObject *reader_info(PyObject *module, PyObject *capsule)
{
	lt_reader *reader = reader_in(capsule, false);
	lt_reader_info info = { sizeof(info) };

	if (!reader)
		return NULL;
	if (lt_reader_get_info(reader, &info))
		return raise_error();
	return Py_BuildValue("(LLLLLLLsNN)", info.rows, info.batches, info.epoch, info.batch,
			     info.ring_bytes, info.request_bytes, info.depth, info.method,
			     PyBool_FromLong(info.direct), PyBool_FromLong(info.pinned));
}

PyMethodDef disk_functions[] = {
	{ "file_open", AS_METHOD(file_open), METH_FASTCALL },
	{ "file_read", AS_METHOD(file_read), METH_FASTCALL },
	{ "file_write", AS_METHOD(file_write), METH_FASTCALL },
	{ "file_sync", file_sync, METH_O },
	{ "reader_new", reader_new, METH_VARARGS },
	{ "reader_add", AS_METHOD(reader_add), METH_FASTCALL },
	{ "reader_next", reader_next, METH_O },
	{ "reader_seek", reader_seek, METH_VARARGS },
	{ "reader_info", reader_info, METH_O },
	{ NULL },
};
