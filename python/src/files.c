/* SPDX-License-Identifier: MIT */
/* What travels in an lt_dict, as two dicts: the tensors and the metadata. */
#include "arguments.h"
#include "debts.h"

/* Takes `value` over; it may be NULL. */
static int put(PyObject *dict, const char *key, PyObject *value)
{
	int status = value ? PyDict_SetItemString(dict, key, value) : -1;

	Py_XDECREF(value);
	return status;
}

static PyObject *unpack(const lt_dict *dict)
{
	PyObject *tensors = PyDict_New(), *metadata = PyDict_New(), *both = NULL;
	int status = !tensors || !metadata;

	for (size_t i = 0; !status && i < lt_dict_count(dict); i++) {
		const char *name = lt_dict_name(dict, i);

		status = put(tensors, name, box(lt_retain(lt_dict_get(dict, name))));
	}
	for (size_t i = 0; !status && i < lt_dict_metadata_count(dict); i++) {
		const char *key = lt_dict_metadata_key(dict, i);

		status = put(metadata, key, PyUnicode_FromString(lt_dict_metadata(dict, key)));
	}
	if (!status)
		both = PyTuple_Pack(2, tensors, metadata);
	Py_XDECREF(tensors);
	Py_XDECREF(metadata);
	return both;
}

/* (path, device) */
static PyObject *load_safetensors(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct argument given[2];
	PyObject *result;
	lt_dict *dict;

	if (read_arguments("load", "fP", objects, count, given))
		return NULL;
	WITHOUT_GIL(dict = lt_load_safetensors(given[0].text, &given[1].place));
	result = dict ? unpack(dict) : raise_error();
	lt_dict_free(dict);
	drop_arguments(given, count);
	return result;
}

static int pack_item(lt_dict *dict, PyObject *pair, bool is_metadata)
{
	struct argument given[2];
	PyObject *objects[2];
	lt_status status;

	if (!PyArg_UnpackTuple(pair, "save", 2, 2, &objects[0], &objects[1]) ||
	    read_arguments("save", is_metadata ? "ss" : "sT", objects, 2, given))
		return -1;
	status = is_metadata ? lt_dict_set_metadata(dict, given[0].text, given[1].text) :
			       lt_dict_set(dict, given[0].text, given[1].tensor);
	if (status)
		raise_error();
	drop_arguments(given, 2);
	return status ? -1 : 0;
}

static int pack(lt_dict *dict, PyObject *mapping, bool is_metadata)
{
	PyObject *items = PyMapping_Items(mapping);
	int status = items ? 0 : -1;

	for (Py_ssize_t i = 0; !status && i < PyList_Size(items); i++)
		status = pack_item(dict, PyList_GetItem(items, i), is_metadata);
	Py_XDECREF(items);
	return status;
}

static PyObject *save_safetensors(PyObject *module, PyObject *arguments)
{
	PyObject *path, *tensors, *metadata, *result = NULL;
	lt_status status;
	lt_dict *dict;

	if (!PyArg_ParseTuple(arguments, "O&OO", PyUnicode_FSConverter, &path, &tensors, &metadata))
		return NULL;
	dict = lt_dict_new();
	if (!dict) {
		raise_error();
	} else if (!pack(dict, tensors, false) && !pack(dict, metadata, true)) {
		const char *name = PyBytes_AsString(path);

		WITHOUT_GIL(status = lt_save_safetensors(name, dict));
		result = status ? raise_error() : NONE;
	}
	lt_dict_free(dict);
	Py_DECREF(path);
	pay_debts();
	return result;
}

/* (handle), of an optimizer or else of a generator. */
static PyObject *get_state(PyObject *module, PyObject *handle)
{
	bool is_optimizer = PyCapsule_IsValid(handle, OPTIMIZER_CAPSULE);
	lt_status status = LT_ERR_MEMORY;
	struct argument given;
	PyObject *result;
	lt_dict *dict;

	if (read_arguments("state_dict", is_optimizer ? "Z" : "G", &handle, 1, &given))
		return NULL;
	dict = lt_dict_new();
	if (dict)
		WITHOUT_GIL(status = is_optimizer ? lt_optimizer_get_state(given.handle, dict, "") :
						    lt_generator_get_state(given.handle, dict, ""));
	result = status ? raise_error() : unpack(dict);
	lt_dict_free(dict);
	drop_arguments(&given, 1);
	return result;
}

/* (handle, tensors) */
static PyObject *set_state(PyObject *module, PyObject *arguments)
{
	PyObject *handle, *tensors, *result = NULL;
	struct argument given;
	bool is_optimizer;
	lt_status status;
	lt_dict *dict;

	if (!PyArg_ParseTuple(arguments, "OO", &handle, &tensors))
		return NULL;
	is_optimizer = PyCapsule_IsValid(handle, OPTIMIZER_CAPSULE);
	if (read_arguments("load_state_dict", is_optimizer ? "Z" : "G", &handle, 1, &given))
		return NULL;
	dict = lt_dict_new();
	if (!dict) {
		raise_error();
	} else if (!pack(dict, tensors, false)) {
		WITHOUT_GIL(status = is_optimizer ? lt_optimizer_set_state(given.handle, dict, "") :
						    lt_generator_set_state(given.handle, dict, ""));
		result = status ? raise_error() : NONE;
	}
	lt_dict_free(dict);
	drop_arguments(&given, 1);
	pay_debts();
	return result;
}

PyMethodDef file_functions[] = {
	{ "load_safetensors", AS_METHOD(load_safetensors), METH_FASTCALL },
	{ "save_safetensors", save_safetensors, METH_VARARGS },
	{ "get_state", get_state, METH_O },
	{ "set_state", set_state, METH_VARARGS },
	{ NULL },
};
