/* SPDX-License-Identifier: MIT */
/* A reader for each letter of a signature. */
#include "arguments.h"

#include "gil.h"
#include "uses.h"

/* The argument that is being read, with the name of the op and its first argument. */
struct reading {
	const char *op;
	struct argument *argument;
	const struct argument *first;
};

/* Takes over `tensor`, which may be NULL or NotImplemented, and keeps it alive for the call. */
static lt_tensor *hold(const struct reading *reading, PyObject *tensor, const char *wanted,
		       PyObject *given)
{
	struct argument *argument = reading->argument;
	int status;

	if (!tensor)
		return NULL;
	if (!argument->held)
		argument->held = PyList_New(0);
	if (tensor == Py_NotImplemented)
		status = wrong_type(reading->op, wanted, given);
	else
		status = argument->held ? begin_use(reading->op, tensor) : -1;
	if (!status && PyList_Append(argument->held, tensor)) {
		end_use(tensor);
		status = -1;
	}
	Py_DECREF(tensor);
	return status ? NULL : unbox(tensor);
}

static PyObject *as_array(PyObject *object)
{
	if (is_tensor(object))
		return Py_NewRef(object);
	return PyObject_CheckBuffer(object) ? from_buffer(object, true) : NOT_IMPLEMENTED;
}

/* Whether it holds several values but has no buffer, like a range or a tensor of PyTorch's. */
static bool is_array_without_buffer(PyObject *object)
{
	return !PyObject_CheckBuffer(object) && !PyUnicode_Check(object) &&
	       (PySequence_Check(object) || PyObject_HasAttrString(object, "__dlpack__"));
}

/* Converts an object that is used as an index. A bool becomes a mask, and not 0 or 1. */
static PyObject *as_index_array(PyObject *object)
{
	if (PyBool_Check(object) || is_array_without_buffer(object))
		return PyObject_CallMethod(package, "asarray", "(O)", object);
	return as_array(object);
}

/*
 * Converts indices to a dtype that the library takes (i32, i64 or bool), and moves them to the
 * device of `x` unless that is NULL. It takes over the reference to `boxed`.
 */
static PyObject *as_indices(PyObject *boxed, const lt_tensor *x)
{
	const char *device;
	lt_tensor *indices;
	lt_dtype dtype;
	PyObject *result;

	if (!boxed || boxed == Py_NotImplemented)
		return boxed;
	dtype = lt_dtype_of(unbox(boxed));
	if (dtype != LT_BOOL && dtype != LT_I32 && (!is_float(dtype) || !lt_numel(unbox(boxed))))
		dtype = LT_I64; /* this includes an empty list, which is read as floats */
	device = lt_device_of(x ? x : unbox(boxed));
	WITHOUT_GIL_IF(may_wait(unbox(boxed)),
		       indices = lt_to(unbox(boxed), dtype, LT_PLACE(.device = device)));
	result = box(indices);
	Py_DECREF(boxed);
	return result;
}

static lt_tensor *use(const struct reading *reading, PyObject *tensor)
{
	if (begin_use(reading->op, tensor))
		return NULL;
	reading->argument->used = tensor;
	return unbox(tensor);
}

static int read_tensor(const struct reading *reading, char letter, PyObject *object)
{
	lt_tensor **tensor = &reading->argument->tensor;

	if (letter == 'O' && object == Py_None)
		*tensor = LT_NONE;
	else if (letter == 'I')
		*tensor =
			hold(reading, as_indices(as_index_array(object), NULL), "a Tensor", object);
	else if (is_tensor(object))
		*tensor = use(reading, object);
	else if (letter == 'W' || letter == 'H')
		return wrong_type(reading->op, "a Tensor to write to", object);
	else if (letter == 'T')
		*tensor = hold(reading, as_array(object), "a Tensor", object);
	else
		*tensor = hold(reading, as_operand(object), "a Tensor or a number", object);
	return *tensor ? 0 : -1;
}

static int read_integer(const char *op, PyObject *object, int64_t *value)
{
	if (!PyIndex_Check(object))
		return wrong_type(op, "an integer", object);
	*value = PyLong_AsLongLong(object);
	return *value == -1 && PyErr_Occurred() ? -1 : 0;
}

static int read_int(const char *op, PyObject *object, int64_t *value)
{
	if (read_integer(op, object, value))
		return -1;
	if (*value == (int)*value)
		return 0;
	raise_in(PyExc_IndexError, op, "%S is out of range", object);
	return -1;
}

static int read_bits(const char *op, PyObject *object, uint64_t *value)
{
	PyObject *number;

	if (!PyIndex_Check(object))
		return wrong_type(op, "an integer", object);
	number = PyNumber_Index(object);
	if (!number)
		return -1;
	*value = PyLong_AsUnsignedLongLong(number);
	Py_DECREF(number);
	if (!PyErr_Occurred())
		return 0;
	PyErr_Clear();
	raise_in(PyExc_ValueError, op, "%S is negative, or past 64 bits", object);
	return -1;
}

/* A diagonal that is this far out lies outside any matrix, so a farther one means the same. */
static int read_diagonal(PyObject *object, int64_t *value)
{
	const int64_t farthest = (int64_t)1 << 62;
	Py_ssize_t given = PyNumber_AsSsize_t(object, NULL);

	*value = Py_MAX(-farthest, Py_MIN(given, farthest));
	return *value == -1 && PyErr_Occurred() ? -1 : 0;
}

typedef int item_reader(const struct reading *reading, PyObject *object, void *item);

static int read_integer_item(const struct reading *reading, PyObject *object, void *item)
{
	return read_integer(reading->op, object, item);
}

static int read_axis_item(const struct reading *reading, PyObject *object, void *item)
{
	int64_t axis = 0;
	int status = read_int(reading->op, object, &axis);

	*(int *)item = (int)axis;
	return status;
}

static int read_tensor_item(const struct reading *reading, PyObject *object, void *item)
{
	lt_tensor **tensor = item;

	*tensor = hold(reading, as_array(object), "a Tensor", object);
	return *tensor ? 0 : -1;
}

static int read_slice(PyObject *object, lt_entry *entry)
{
	Py_ssize_t start, end, step;

	if (PySlice_Unpack(object, &start, &end, &step))
		return -1;
	*entry = LT_RANGE(start, end, step);
	return 0;
}

/* Whether it is one integer. A bool is a mask, and so is NumPy's bool, though it has __index__. */
static bool is_position(PyObject *object)
{
	if (PyLong_Check(object))
		return !PyBool_Check(object);
	return PyIndex_Check(object) && !PySequence_Check(object) &&
	       !is_array_without_buffer(object) &&
	       (!is_foreign_scalar(object) || PyObject_HasAttrString(object, "denominator"));
}

static int read_entry_item(const struct reading *reading, PyObject *object, void *item)
{
	lt_entry *entry = item;

	if (PySlice_Check(object))
		return read_slice(object, entry);
	if (object == Py_None || object == Py_Ellipsis) {
		*entry = object == Py_None ? LT_NEW_AXIS : LT_ELLIPSIS;
		return 0;
	}
	if (is_position(object)) {
		*entry = LT_AT(PyNumber_AsSsize_t(object, PyExc_IndexError));
		return PyErr_Occurred() ? -1 : 0;
	}
	*entry = LT_BY(hold(reading, as_indices(as_index_array(object), reading->first->tensor),
			    "an integer, a slice, None, ... or a Tensor", object));
	if (!entry->tensor)
		return -1;
	if (lt_dtype_of(entry->tensor) != LT_BOOL)
		note_indices();
	else if (!strcmp(reading->op, "index"))
		note_obstacle("it reads a tensor's values, to select by a mask");
	return 0;
}

/*
 * Takes over `tuple`, which may be NULL. It is a tuple so that it cannot change while it is read.
 */
static int read_list(const struct reading *reading, PyObject *tuple, size_t size, item_reader *read)
{
	struct argument *argument = reading->argument;
	int status = 0;

	if (!tuple)
		return -1;
	argument->list.count = PyTuple_Size(tuple);
	argument->list.items = argument->memory = PyMem_Calloc(argument->list.count, size);
	if (!argument->memory) {
		PyErr_NoMemory();
		status = -1;
	}
	for (size_t i = 0; !status && i < argument->list.count; i++)
		status = read(reading, PyTuple_GetItem(tuple, (Py_ssize_t)i),
			      (char *)argument->memory + i * size);
	Py_DECREF(tuple);
	return status;
}

static PyObject *one_or_several(PyObject *object)
{
	bool is_several = PySequence_Check(object) && !PyUnicode_Check(object) &&
			  !(is_tensor(object) && !lt_ndim(unbox(object)));

	return is_several ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
}

/* Reads a shape or axes, which C takes by value. `items` lies in the same union as the list. */
static int read_short_list(const struct reading *reading, PyObject *object, size_t size,
			   item_reader *read, int *count, void *items)
{
	struct argument *argument = reading->argument;
	size_t length;

	if (read_list(reading, one_or_several(object), size, read))
		return -1;
	length = argument->list.count;
	if (length > LT_MAX_RANK) {
		raise_in(PyExc_ValueError, reading->op, "%zu axes are past the limit of %d", length,
			 LT_MAX_RANK);
		return -1;
	}
	argument->shape = (lt_shape){ 0 };
	*count = (int)length;
	memcpy(items, argument->memory, length * size);
	return 0;
}

/* Plain axes are no tensor, because in PyTorch's max(a, b) that is a second operand. */
static int read_axes(const struct reading *reading, bool are_plain, PyObject *object)
{
	lt_axes *axes = &reading->argument->axes;

	if (are_plain && is_tensor(object)) {
		raise_in(PyExc_TypeError, reading->op,
			 "`axis` is a tensor; to compare two, write maximum() or minimum()");
		return -1;
	}
	*axes = LT_ALL_AXES;
	return object == Py_None ? 0 :
				   read_short_list(reading, object, sizeof(int), read_axis_item,
						   &axes->count, axes->axes);
}

static lt_dtype number_of_dtype(const PyObject *object)
{
	lt_dtype dtype = LT_F64;

	while (dtype && object != dtype_objects[dtype])
		dtype--;
	return dtype;
}

static int read_dtype(const char *op, PyObject *object, lt_dtype *dtype)
{
	PyObject *ours;

	*dtype = number_of_dtype(object);
	if (*dtype || object == Py_None)
		return 0;
	ours = PyObject_CallMethod(types_module, "find_dtype", "(O)", object);
	if (!ours)
		return -1;
	*dtype = number_of_dtype(ours);
	Py_DECREF(ours);
	if (*dtype)
		return 0;
	raise_in(PyExc_TypeError, op, "expected a dtype such as libtensor.float32, not %R", object);
	return -1;
}

static int read_text(const char *op, PyObject *object, const char **text)
{
	Py_ssize_t length;

	if (!PyUnicode_Check(object))
		return wrong_type(op, "a str", object);
	*text = PyUnicode_AsUTF8AndSize(object, &length);
	if (*text && strlen(*text) != (size_t)length)
		raise_in(PyExc_ValueError, op, "%R holds a null character", object);
	return PyErr_Occurred() ? -1 : 0;
}

static int read_place(const char *op, PyObject *object, lt_placement *place)
{
	*place = (lt_placement){ sizeof(*place) };
	if (object == Py_None)
		return 0;
	if (!PyUnicode_Check(object))
		return wrong_type(op, "a Device or its name", object);
	return read_text(op, object,
			 PyObject_TypeCheck(object, (PyTypeObject *)pinned_for_type) ?
				 &place->pinned_for :
				 &place->device);
}

static int read_number(const char *op, char letter, PyObject *object, struct argument *argument)
{
	if (letter == 'i')
		return read_int(op, object, &argument->integer);
	if (letter == 'l')
		return read_integer(op, object, &argument->integer);
	if (letter == 'k')
		return read_diagonal(object, &argument->integer);
	if (letter == 'u')
		return read_bits(op, object, &argument->bits);
	if (letter == 'b')
		argument->flag = PyObject_IsTrue(object);
	else if (PyNumber_Check(object))
		argument->real = PyFloat_AsDouble(object);
	else
		return wrong_type(op, "a number", object);
	return PyErr_Occurred() ? -1 : 0;
}

static int read_handle(PyObject *object, const char *capsule_name, struct argument *argument)
{
	argument->handle = PyCapsule_GetPointer(object, capsule_name);
	return argument->handle ? 0 : -1;
}

static int read_argument(const struct reading *reading, char letter, PyObject *object)
{
	struct argument *argument = reading->argument;

	switch (letter) {
	case 'I':
		note_indices();
		return read_tensor(reading, letter, object);
	case 'T':
	case 'X':
	case 'O':
	case 'W':
	case 'H':
		return read_tensor(reading, letter, object);
	case 'L':
		return read_list(reading, PySequence_Tuple(object), sizeof(lt_tensor *),
				 read_tensor_item);
	case 'N':
		return read_list(reading, one_or_several(object), sizeof(int64_t),
				 read_integer_item);
	case 'E':
		return read_list(reading,
				 PyTuple_Check(object) ? Py_NewRef(object) :
							 PyTuple_Pack(1, object),
				 sizeof(lt_entry), read_entry_item);
	case 'S':
		return read_short_list(reading, object, sizeof(int64_t), read_integer_item,
				       &argument->shape.ndim, argument->shape.dims);
	case 'A':
	case 'a':
		return read_axes(reading, letter == 'a', object);
	case 'D':
		return read_dtype(reading->op, object, &argument->dtype);
	case 'P':
		return read_place(reading->op, object, &argument->place);
	case 's':
		return read_text(reading->op, object, &argument->text);
	case 'f':
		if (!PyUnicode_FSConverter(object, &argument->held))
			return -1;
		argument->text = PyBytes_AsString(argument->held);
		return 0;
	case 'G':
		return read_handle(object, GENERATOR_CAPSULE, argument);
	case 'Z':
		return read_handle(object, OPTIMIZER_CAPSULE, argument);
	case 'Q':
		return read_handle(object, STREAM_CAPSULE, argument);
	case 'R':
		return read_handle(object, GRAPH_CAPSULE, argument);
	default:
		return read_number(reading->op, letter, object, argument);
	}
}

/* Returns the Tensor at that position among those that the argument uses, or NULL past the end. */
static PyObject *used_by(const struct argument *argument, Py_ssize_t position)
{
	if (!argument->held || !PyList_CheckExact(argument->held))
		return position ? NULL : argument->used;
	return position < Py_SIZE(argument->held) ? PyList_GetItem(argument->held, position) : NULL;
}

/* If the call will change the history of `target`, which it writes to, this claims that tensor. */
static int claim_target(const char *op, const struct argument *arguments, Py_ssize_t count,
			PyObject *target, bool changes)
{
	Py_ssize_t own_uses = 0;
	PyObject *tensor;

	for (Py_ssize_t i = 0; i < count; i++) {
		for (Py_ssize_t j = 0; (tensor = used_by(&arguments[i], j)); j++) {
			own_uses += tensor == target;
			changes = changes || is_recorded(tensor);
		}
	}
	return changes ? begin_change(op, target, own_uses) : 0;
}

int read_arguments(const char *op, const char *signature, PyObject *const *objects,
		   Py_ssize_t count, struct argument *arguments)
{
	bool changes_history = false;
	PyObject *target = NULL;

	if ((size_t)count != strlen(signature)) {
		raise_in(PyExc_TypeError, op, "expected %zu arguments, not %zd", strlen(signature),
			 count);
		return -1;
	}
	for (Py_ssize_t i = 0; i < count; i++) {
		arguments[i].used = arguments[i].held = arguments[i].memory = NULL;
		if (read_argument(&(struct reading){ op, &arguments[i], arguments }, signature[i],
				  objects[i])) {
			drop_arguments(arguments, i + 1);
			return -1;
		}
		if (signature[i] == 'W' || signature[i] == 'H') {
			target = arguments[i].used;
			changes_history = signature[i] == 'H';
		}
	}
	if (!target || !claim_target(op, arguments, count, target, changes_history))
		return 0;
	drop_arguments(arguments, count);
	return -1;
}

void drop_arguments(struct argument *arguments, Py_ssize_t count)
{
	PyObject *tensor;

	/* Every use ends first, since freeing an object may run Python code and other threads. */
	for (Py_ssize_t i = 0; i < count; i++)
		for (Py_ssize_t j = 0; (tensor = used_by(&arguments[i], j)); j++)
			end_use(tensor);
	for (Py_ssize_t i = 0; i < count; i++) {
		Py_XDECREF(arguments[i].held);
		PyMem_Free(arguments[i].memory);
	}
}
