/* SPDX-License-Identifier: MIT */
/* Tensors from and to Python's numbers, and nested lists of them. */
#include "arguments.h"
#include "gil.h"

/* Every dtype but bool converts exactly to one of these. */
union wide {
	int64_t i;
	uint64_t u;
	double f;
};

static lt_dtype widened(lt_dtype dtype)
{
	if (is_float(dtype))
		return LT_F64;
	return is_unsigned(dtype) ? LT_U64 : LT_I64;
}

static bool is_list_or_tuple(PyObject *object)
{
	return PyList_Check(object) || PyTuple_Check(object);
}

/* Returns a borrowed reference. No Python code runs during a walk, so no list can change. */
static PyObject *child(PyObject *nest, Py_ssize_t position)
{
	return PyList_Check(nest) ? PyList_GetItem(nest, position) :
				    PyTuple_GetItem(nest, position);
}

/*
 * A walk calls `visit` on each number in row-major order. It returns 0, -1 for an error, or FOREIGN
 * if it meets an object that is neither a list, a tuple nor one of Python's own numbers.
 */
enum { FOREIGN = 1 };

struct walk {
	lt_shape shape;
	int (*visit)(struct walk *walk, PyObject *number);
	lt_dtype dtype;
	union wide *next;
};

static int follow_first_children(PyObject *object, lt_shape *shape)
{
	while (object && is_list_or_tuple(object)) {
		if (shape->ndim == LT_MAX_RANK) {
			raise_in(PyExc_ValueError, "asarray", "the rank is past the limit of %d",
				 LT_MAX_RANK);
			return -1;
		}
		shape->dims[shape->ndim++] = Py_SIZE(object);
		object = Py_SIZE(object) ? child(object, 0) : NULL;
	}
	return 0;
}

static bool is_plain_number(PyObject *object)
{
	return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object);
}

static int walk_from(struct walk *walk, PyObject *object, int axis)
{
	bool is_leaf = is_plain_number(object);
	int status = 0;

	if (is_leaf && axis == walk->shape.ndim)
		return walk->visit(walk, object);
	if (!is_leaf && (!is_list_or_tuple(object) || axis == walk->shape.ndim))
		return FOREIGN;
	if (is_leaf || Py_SIZE(object) != walk->shape.dims[axis]) {
		raise_in(PyExc_ValueError, "asarray", "the lists differ in length along axis %d",
			 axis);
		return -1;
	}
	for (Py_ssize_t i = 0; !status && i < Py_SIZE(object); i++)
		status = walk_from(walk, child(object, i), axis + 1);
	return status;
}

static int infer_dtype(struct walk *walk, PyObject *number)
{
	lt_dtype own = PyBool_Check(number) ? LT_BOOL : PyLong_Check(number) ? LT_I64 : LT_F32;

	if (own > walk->dtype)
		walk->dtype = own;
	return 0;
}

static bool fits(union wide value, lt_dtype dtype)
{
	size_t spare = 64 - 8 * lt_dtype_size(dtype);

	if (is_unsigned(dtype))
		return value.u << spare >> spare == value.u;
	return (int64_t)(value.u << spare) >> spare == value.i;
}

static int store_integer(PyObject *number, lt_dtype dtype, union wide *value)
{
	PyObject *whole = PyNumber_Long(number);

	if (!whole)
		return -1;
	if (is_unsigned(dtype))
		value->u = PyLong_AsUnsignedLongLong(whole);
	else
		value->i = PyLong_AsLongLong(whole);
	Py_DECREF(whole);
	if (!PyErr_Occurred() && fits(*value, dtype))
		return 0;
	PyErr_Clear();
	raise_in(PyExc_OverflowError, "asarray", "%R does not fit %s", number,
		 lt_dtype_name(dtype));
	return -1;
}

static int store(struct walk *walk, PyObject *number)
{
	union wide *value = walk->next++;

	if (walk->dtype == LT_BOOL) {
		value->i = PyObject_IsTrue(number);
		return 0;
	}
	if (!is_float(walk->dtype))
		return store_integer(number, walk->dtype, value);
	value->f = PyFloat_AsDouble(number);
	return value->f == -1 && PyErr_Occurred() ? -1 : 0;
}

static PyObject *fill(struct walk *walk, PyObject *lists, const lt_placement *place)
{
	PyObject *result = box(lt_empty(walk->shape, walk->dtype, place));
	size_t count = result ? lt_numel(unbox(result)) : 0;
	union wide *values = walk->next = result ? PyMem_Calloc(count, sizeof(*values)) : NULL;
	lt_status status;

	walk->visit = store;
	if (result && !values) {
		PyErr_NoMemory();
	} else if (result && !walk_from(walk, lists, 0)) {
		WITHOUT_GIL(status =
				    lt_copy_in(unbox(result), widened(walk->dtype), values, count));
		if (status)
			raise_error();
	}
	PyMem_Free(values);
	if (PyErr_Occurred())
		Py_CLEAR(result);
	return result;
}

/* Takes (lists, dtype, device). It returns NotImplemented if the walk gives FOREIGN. */
static PyObject *from_nested(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct walk walk = { .visit = infer_dtype };
	struct argument options[2];
	int status;

	if (read_arguments("asarray", "DP", objects + 1, count - 1, options))
		return NULL;
	drop_arguments(options, 2); /* these arguments own no references */
	if (follow_first_children(objects[0], &walk.shape))
		return NULL;
	status = walk_from(&walk, objects[0], 0);
	if (status)
		return status == FOREIGN ? NOT_IMPLEMENTED : NULL;
	walk.dtype = options[0].dtype ?: walk.dtype ?: LT_F32;
	return fill(&walk, objects[0], &options[1].place);
}

static PyObject *number_of(union wide value, lt_dtype dtype)
{
	if (dtype == LT_BOOL)
		return PyBool_FromLong(value.i);
	if (is_float(dtype))
		return PyFloat_FromDouble(value.f);
	return is_unsigned(dtype) ? PyLong_FromUnsignedLongLong(value.u) :
				    PyLong_FromLongLong(value.i);
}

static PyObject *nest_from(struct walk *walk, int axis)
{
	PyObject *list;

	if (axis == walk->shape.ndim)
		return number_of(*walk->next++, walk->dtype);
	list = PyList_New(walk->shape.dims[axis]);
	for (Py_ssize_t i = 0; list && i < walk->shape.dims[axis]; i++) {
		PyObject *item = nest_from(walk, axis + 1);

		if (!item || PyList_SetItem(list, i, item))
			Py_CLEAR(list);
	}
	return list;
}

static int copy_out(const char *op, const lt_tensor *x, lt_dtype dtype, void *data)
{
	size_t count = lt_numel(x);
	lt_status status;

	note_obstacle("it reads a tensor's values");
	/* Reading one element of host memory is quicker than taking the GIL back would be. */
	WITHOUT_GIL_IF(count != 1 || lt_is_lazy(x) || may_wait(x),
		       status = lt_copy_out(x, dtype, data, &count));
	if (status) {
		raise_error();
		name_exception(op);
	}
	return status ? -1 : 0;
}

PyObject *to_item(PyObject *self, PyObject *unused)
{
	const lt_tensor *x = unbox(self);
	union wide value;

	if (lt_numel(x) != 1)
		return raise_in(PyExc_ValueError, "item",
				"a tensor of %lld elements is not one value (index or reduce it)",
				(long long)lt_numel(x));
	return copy_out("item", x, widened(lt_dtype_of(x)), &value) ?
		       NULL :
		       number_of(value, lt_dtype_of(x));
}

PyObject *to_list(PyObject *self, PyObject *unused)
{
	const lt_tensor *x = unbox(self);
	union wide *values = PyMem_Calloc(lt_numel(x), sizeof(*values));
	struct walk walk = { lt_shape_of(x), .dtype = lt_dtype_of(x), .next = values };
	PyObject *result;

	if (!values)
		return PyErr_NoMemory();
	result = copy_out("tolist", x, widened(walk.dtype), values) ? NULL : nest_from(&walk, 0);
	PyMem_Free(values);
	return result;
}

PyObject *to_bytes(PyObject *self, PyObject *unused)
{
	const lt_tensor *x = unbox(self);
	PyObject *bytes = PyBytes_FromStringAndSize(NULL, lt_nbytes(x));

	if (bytes && copy_out("tobytes", x, lt_dtype_of(x), PyBytes_AsString(bytes)))
		Py_CLEAR(bytes);
	return bytes;
}

PyMethodDef nested_functions[] = {
	{ "from_nested", AS_METHOD(from_nested), METH_FASTCALL },
	{ NULL },
};
