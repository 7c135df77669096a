/* SPDX-License-Identifier: MIT */
/* Running the rows of functions.def, and the operators @ and [], which call such rows. */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"
#include "parameters.h"
#include "signals.h"

#include <sched.h>

#define MAX_RESULTS 4
#define MAX_TEXT 256

atomic_bool has_streams;

/* A row stores its result here, perhaps without the GIL. `convert` then makes the Python object. */
struct result {
	PyObject *(*convert)(struct result *result);
	bool failed;
	union {
		int64_t integer;
		double real;
		const char *text;
		void *handle;
	};
	lt_tensor *tensors[MAX_RESULTS];
	lt_tensor **parts;
	size_t part_count;
	bool has_parts, has_numbers;
	lt_shape numbers;
	char *text_room; /* MAX_TEXT bytes, for a function that writes a text */
};

struct row {
	const char *signature; /* a letter for each parameter, as arguments.h describes */
	void (*run)(const struct argument *given, struct result *result);
	bool is_quick; /* whether it keeps the GIL */
	int returned;  /* the position of the argument that Python gets back, or -1 */
};

PyObject *tuple_of_tensors(lt_tensor **tensors, size_t count)
{
	PyObject *list = PyList_New(0), *tuple;

	for (size_t i = 0; i < count; i++) {
		PyObject *item = list && tensors[i] ? box(tensors[i]) : NULL;

		if (!list)
			lt_release(tensors[i]);
		else if (tensors[i] && (!item || PyList_Append(list, item)))
			Py_CLEAR(list);
		Py_XDECREF(item);
	}
	tuple = list ? PyList_AsTuple(list) : NULL;
	Py_XDECREF(list);
	return tuple;
}

static PyObject *convert_tensors(struct result *result)
{
	for (int i = 1; i < MAX_RESULTS; i++)
		if (result->tensors[i])
			return tuple_of_tensors(result->tensors, MAX_RESULTS);
	return box(result->tensors[0]);
}

/* Converts the outputs of a function that returns a status. Without any, the result is None. */
static PyObject *convert_outputs(struct result *result)
{
	if (result->has_parts)
		return tuple_of_tensors(result->parts, result->part_count);
	return result->has_numbers ? tuple_of(result->numbers.dims, result->numbers.ndim) : NONE;
}

static PyObject *convert_integer(struct result *result)
{
	return PyLong_FromLongLong(result->integer);
}

static PyObject *convert_real(struct result *result)
{
	return PyFloat_FromDouble(result->real);
}

static PyObject *convert_flag(struct result *result)
{
	return PyBool_FromLong(result->integer);
}

static PyObject *convert_text(struct result *result)
{
	return PyUnicode_FromString(result->text);
}

#define DEFINE_HANDLE(kind, capsule_name, free_handle)                                           \
	static void destroy_##kind(PyObject *capsule)                                            \
	{                                                                                        \
		void *handle = PyCapsule_GetPointer(capsule, capsule_name);                      \
                                                                                                 \
		free_handle;                                                                     \
		run_deferred_releases();                                                         \
	}                                                                                        \
	static PyObject *convert_##kind(struct result *result)                                   \
	{                                                                                        \
		PyObject *capsule = PyCapsule_New(result->handle, capsule_name, destroy_##kind); \
                                                                                                 \
		if (!capsule)                                                                    \
			lt_##kind##_free(result->handle);                                        \
		return capsule;                                                                  \
	}                                                                                        \
	DEFINE_KEEPER(kind, lt_##kind *, handle, !value, convert_##kind)

#define DEFINE_KEEPER(kind, type, member, has_failed, converter)   \
	static void keep_##kind(struct result *result, type value) \
	{                                                          \
		result->member = value;                            \
		result->failed = (has_failed);                     \
		result->convert = converter;                       \
	}

DEFINE_KEEPER(tensor, lt_tensor *, tensors[0], !value, convert_tensors)
DEFINE_KEEPER(status, lt_status, integer, value, convert_outputs)
DEFINE_KEEPER(integer, int64_t, integer, lt_error_status(), convert_integer)
DEFINE_KEEPER(real, double, real, lt_error_status(), convert_real)
DEFINE_KEEPER(flag, bool, integer, lt_error_status(), convert_flag)
DEFINE_KEEPER(text, const char *, text, !value, convert_text)
DEFINE_HANDLE(generator, GENERATOR_CAPSULE, WITHOUT_GIL(lt_generator_free(handle)))
DEFINE_HANDLE(optimizer, OPTIMIZER_CAPSULE, WITHOUT_GIL(lt_optimizer_free(handle)))
DEFINE_HANDLE(stream, STREAM_CAPSULE, free_stream(handle))
DEFINE_HANDLE(graph, GRAPH_CAPSULE, WITHOUT_GIL(lt_graph_free(handle)))

/* Stores the value of a row's expression in `result`, according to the value's type. */
/* clang-format off */
#define KEEP(value)                                                                          \
	_Generic(value, lt_tensor *: keep_tensor, lt_status: keep_status, bool: keep_flag,   \
		 int: keep_integer, int64_t: keep_integer, const char *: keep_text,          \
		 lt_generator *: keep_generator, lt_optimizer *: keep_optimizer,             \
		 lt_stream *: keep_stream, lt_graph *: keep_graph, double: keep_real)(result, value)
#define PAIR(shape) { (shape).dims[0], (shape).dims[1] }
#define TRIPLE(shape) \
	{ (shape).dims[0], (shape).ndim > 1 ? (shape).dims[1] : 0, (shape).ndim > 2 ? (shape).dims[2] : 0 }
#define EVENT(shape) (lt_event){ PAIR(shape) }
/* clang-format on */

/*
 * A row passes these where a function stores further results. ALSO(n) is tensor n of a tuple that
 * begins with the returned one, PARTS is a tuple of tensors, and NUMBERS is a tuple of integers.
 */
#define ALSO(n) (&result->tensors[n])
#define PARTS(count) room_for_parts(result, count)
#define NUMBERS room_for_numbers(result)

static lt_tensor **room_for_parts(struct result *result, int64_t count)
{
	result->has_parts = true;
	result->part_count = Py_MAX(count, 0);
	result->parts = calloc(result->part_count + 1, sizeof(lt_tensor *));
	return result->parts;
}

static lt_shape *room_for_numbers(struct result *result)
{
	result->has_numbers = true;
	return &result->numbers;
}

static lt_status memory_stats(const char *device, lt_shape *numbers)
{
	lt_memory_stats stats = { sizeof(stats) };
	lt_status status = lt_memory_get_stats(device, &stats);

	*numbers = LT_SHAPE(stats.used_bytes, stats.peak_used_bytes, stats.cached_bytes,
			    stats.cache_limit_bytes, stats.allocations, stats.system_allocations);
	return status;
}

static lt_stream *new_stream(const char *device, size_t capacity, const int64_t *cores,
			     size_t count)
{
	int known[CPU_SETSIZE];

	/* The cores are distinct, so a longer list has an invalid one among its first items. */
	count = Py_MIN(count, CPU_SETSIZE);
	for (size_t i = 0; i < count; i++)
		known[i] = (int)Py_MAX(INT_MIN, Py_MIN(cores[i], INT_MAX));
	has_streams = true;
	return lt_stream_new(device,
			     LT_STREAM(.capacity = capacity, .cores = known, .core_count = count));
}

static lt_status record_event(lt_stream *stream, lt_shape *numbers)
{
	lt_event event = { 0 };
	lt_status status = lt_event_record(stream, &event);

	*numbers = LT_SHAPE((int64_t)event.opaque[0], (int64_t)event.opaque[1]);
	return status;
}

static lt_status graph_info(const lt_graph *graph, lt_shape *numbers)
{
	lt_graph_info info = { sizeof(info) };
	lt_status status = lt_graph_get_info(graph, &info);

	*numbers = LT_SHAPE(info.input_count, info.output_count, info.captured_commands,
			    info.commands, info.arena_bytes);
	return status;
}

static PyObject *call(const struct function *function, const struct row *row,
		      PyObject *const *objects)
{
	struct argument given[MAX_ARGUMENTS];
	char text_room[MAX_TEXT];
	struct result result = { .text_room = text_room };
	PyObject *object;

	if (read_arguments(function->definition.ml_name, row->signature, objects, function->count,
			   given))
		return NULL;
	lt_error_clear();
	WITHOUT_GIL_IF(!row->is_quick, row->run(given, &result));
	if (result.has_parts && !result.parts)
		object = PyErr_NoMemory();
	else if (result.failed)
		object = raise_error();
	else if (row->returned >= 0)
		object = Py_NewRef(objects[row->returned]);
	else
		object = result.convert(&result);
	if (result.has_parts)
		free(result.parts);
	drop_arguments(given, function->count);
	run_deferred_releases();
	return object;
}

#include "function_rows.inc"

static bool is_array(PyObject *object)
{
	return is_tensor(object) || PyObject_CheckBuffer(object);
}

PyObject *matrix_multiply(PyObject *a, PyObject *b)
{
	if (!is_array(a) || !is_array(b))
		return NOT_IMPLEMENTED;
	return call(&matmul_function, &matmul_row, (PyObject *[]){ a, b }) ?:
									     name_exception("matmul");
}

static PyObject *subscript(PyObject *self, PyObject *key)
{
	/* A key without tensors or lists gives a view, for which the GIL need not be released. */
	static const struct row view_by_key = { "TE", run_index, .is_quick = true, .returned = -1 };
	PyObject *objects[] = { self, key };
	bool is_tuple = PyTuple_Check(key);

	for (Py_ssize_t i = 0; i < (is_tuple ? Py_SIZE(key) : 1); i++) {
		PyObject *entry = is_tuple ? PyTuple_GetItem(key, i) : key;

		if (!PyLong_CheckExact(entry) && !PySlice_Check(entry) && entry != Py_None &&
		    entry != Py_Ellipsis)
			return call(&index_function, &index_row, objects);
	}
	return call(&index_function, &view_by_key, objects);
}

PyObject *get_item(PyObject *self, PyObject *key)
{
	return subscript(self, key) ?: name_exception("__getitem__");
}

int set_item(PyObject *self, PyObject *key, PyObject *value)
{
	PyObject *result;

	if (!value) {
		PyErr_SetString(PyExc_TypeError, "a tensor's elements cannot be deleted");
		return -1;
	}
	if (PyList_Check(value) || PyTuple_Check(value))
		result = PyObject_CallMethod(package, "index_put_", "OOO", self, key, value);
	else
		result = call(&index_put__function, &index_put__row,
			      (PyObject *[]){ self, key, value, Py_False });
	if (!result)
		name_exception("__setitem__");
	Py_XDECREF(result);
	return result ? 0 : -1;
}
