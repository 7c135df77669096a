/* SPDX-License-Identifier: MIT */
/* The class Tensor. The tables' rows and _methods.py add most of its methods. */
#include "deferred.h"
#include "uses.h"

#include <structmember.h>

#define MAX_SLOTS 64

PyTypeObject *tensor_type;
bool may_be_in_scope;

PyObject *box(lt_tensor *tensor)
{
	struct tensor_object *self;

	if (!tensor)
		return raise_error();
	self = PyObject_Malloc(sizeof(*self));
	if (!self) {
		lt_release(tensor);
		return PyErr_NoMemory();
	}
	self->tensor = unlikely(may_be_in_scope) ? lt_keep(tensor) : tensor;
	self->weak_references = NULL;
	self->uses = 0;
	self->is_changing = false;
	self->was_refused_bytes = false;
	return PyObject_Init(&self->base, tensor_type);
}

static void deallocate(PyObject *self)
{
	if (((struct tensor_object *)self)->weak_references)
		PyObject_ClearWeakRefs(self);
	lt_release(unbox(self));
	PyObject_Free(self);
	Py_DECREF(tensor_type);
	run_deferred_releases();
}

PyObject *tuple_of(const int64_t *numbers, int count)
{
	PyObject *tuple = PyTuple_New(count);

	for (int i = 0; tuple && i < count; i++) {
		PyObject *number = PyLong_FromLongLong(numbers[i]);

		if (!number || PyTuple_SetItem(tuple, i, number))
			Py_CLEAR(tuple);
	}
	return tuple;
}

static PyObject *get_shape(PyObject *self, void *unused)
{
	lt_shape shape = lt_shape_of(unbox(self));

	return tuple_of(shape.dims, shape.ndim);
}

static PyObject *get_strides(PyObject *self, void *unused)
{
	return tuple_of(lt_strides(unbox(self)), lt_ndim(unbox(self)));
}

static PyObject *get_dtype(PyObject *self, void *unused)
{
	return Py_NewRef(dtype_objects[lt_dtype_of(unbox(self))]);
}

static PyObject *get_ndim(PyObject *self, void *unused)
{
	return PyLong_FromLong(lt_ndim(unbox(self)));
}

static PyObject *get_nbytes(PyObject *self, void *unused)
{
	return PyLong_FromLongLong(lt_nbytes(unbox(self)));
}

static Py_ssize_t length(PyObject *self)
{
	if (lt_ndim(unbox(self)))
		return lt_dim(unbox(self), 0);
	PyErr_SetString(PyExc_TypeError, "a 0-d tensor has no length");
	return -1;
}

static PyObject *row(PyObject *self, Py_ssize_t position)
{
	lt_tensor *selected;

	if (begin_use("select", self))
		return NULL;
	selected = lt_select(unbox(self), 0, position);
	end_use(self);
	return box(selected);
}

static int truth(PyObject *self)
{
	PyObject *item = to_item(self, NULL) ?: name_exception("bool");
	int result = item ? PyObject_IsTrue(item) : -1;

	Py_XDECREF(item);
	return result;
}

static PyObject *convert_item(PyObject *self, unaryfunc convert)
{
	PyObject *item = to_item(self, NULL), *result = item ? convert(item) : NULL;

	Py_XDECREF(item);
	return result;
}

static PyObject *to_int(PyObject *self)
{
	return convert_item(self, PyNumber_Long) ?: name_exception("int");
}

static PyObject *to_float(PyObject *self)
{
	return convert_item(self, PyNumber_Float) ?: name_exception("float");
}

static PyObject *to_index(PyObject *self)
{
	lt_dtype dtype = lt_dtype_of(unbox(self));

	if (lt_ndim(unbox(self)) || dtype == LT_BOOL || is_float(dtype))
		return PyErr_Format(PyExc_TypeError, "only a 0-d integer tensor is an index");
	return to_item(self, NULL) ?: name_exception("__index__");
}

/* A Tensor is hashed by identity, as in PyTorch, so that a parameter can be a dict's key. */
static Py_hash_t hash(PyObject *self)
{
	return (Py_hash_t)((uintptr_t)self / sizeof(struct tensor_object));
}

static PyGetSetDef attributes[] = {
	{ "shape", get_shape, NULL, "The extent of each axis." },
	{ "strides", get_strides, NULL, "The step along each axis, in elements." },
	{ "dtype", get_dtype, NULL, "The type of the elements." },
	{ "ndim", get_ndim, NULL, "The number of axes." },
	{ "nbytes", get_nbytes, NULL, "The bytes that the elements would take side by side." },
	{ NULL },
};

static PyMemberDef members[] = {
	{ "__weaklistoffset__", T_PYSSIZET, offsetof(struct tensor_object, weak_references),
	  READONLY },
	{ NULL },
};

static PyMethodDef methods[] = {
	{ "item", to_item, METH_NOARGS, "item($self, /)\n--\n\nThe only element, as a number." },
	{ "tolist", to_list, METH_NOARGS,
	  "tolist($self, /)\n--\n\nThe elements, in nested lists." },
	{ "tobytes", to_bytes, METH_NOARGS, "tobytes($self, /)\n--\n\nThe elements, row-major." },
	{ NULL },
};

static const PyType_Slot own_slots[] = {
	{ Py_tp_doc, "A typed, strided window on a device's memory. asarray() makes one." },
	{ Py_tp_dealloc, deallocate },
	{ Py_tp_getset, attributes },
	{ Py_tp_members, members },
	{ Py_tp_methods, methods },
	{ Py_tp_hash, hash },
	{ Py_sq_length, length },
	{ Py_sq_item, row },
	{ Py_mp_subscript, get_item },
	{ Py_mp_ass_subscript, set_item },
	{ Py_nb_bool, truth },
	{ Py_nb_int, to_int },
	{ Py_nb_float, to_float },
	{ Py_nb_index, to_index },
	{ Py_nb_matrix_multiply, matrix_multiply },
	{ Py_bf_getbuffer, get_buffer },
	{ Py_bf_releasebuffer, release_buffer },
};

int add_tensor_type(PyObject *module)
{
	PyType_Slot slots[MAX_SLOTS] = { 0 };
	PyType_Spec spec = { "libtensor.Tensor", sizeof(struct tensor_object), 0,
			     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots };

	memcpy(slots, own_slots, sizeof(own_slots));
	for (size_t i = 0; operator_slots[i].slot; i++)
		slots[Py_ARRAY_LENGTH(own_slots) + i] = operator_slots[i];
	tensor_type = (PyTypeObject *)PyType_FromSpec(&spec);
	return tensor_type ? PyModule_AddType(module, tensor_type) : -1;
}
