/* SPDX-License-Identifier: MIT */
/* Files and states. An lt_dict becomes two dicts in Python: the tensors and the metadata. */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"

/* Takes `value` over; it may be NULL. */
static int put(PyObject *dict, const char *key, PyObject *value)
{
	int status = value ? PyDict_SetItemString(dict, key, value) : -1;

	Py_XDECREF(value);
	return status;
}

/* Returns the Tensor, or if it could not be loaded, a str that says why. */
static PyObject *entry_of(const lt_dict *dict, const char *name)
{
	const lt_tensor *x = lt_dict_get(dict, name);
	PyObject *reason;

	if (x)
		return box(lt_retain(x));
	reason = PyUnicode_DecodeUTF8(lt_error_message(), (Py_ssize_t)strlen(lt_error_message()),
				      "replace");
	lt_error_clear();
	return reason;
}

static PyObject *unpack(const lt_dict *dict)
{
	PyObject *tensors = PyDict_New(), *metadata = PyDict_New(), *both = NULL;
	int status = !tensors || !metadata;

	for (size_t i = 0; !status && i < lt_dict_count(dict); i++) {
		const char *name = lt_dict_name(dict, i);

		status = put(tensors, name, entry_of(dict, name));
	}
	for (size_t i = 0; !status && i < lt_dict_metadata_count(dict); i++) {
		const char *key = lt_dict_metadata_key(dict, i);
		Py_ssize_t length = (Py_ssize_t)lt_dict_metadata_length(dict, key);

		status = put(metadata, key,
			     PyUnicode_FromStringAndSize(lt_dict_metadata(dict, key), length));
	}
	if (!status)
		both = PyTuple_Pack(2, tensors, metadata);
	Py_XDECREF(tensors);
	Py_XDECREF(metadata);
	return both;
}

/* Takes (path, device, mmap). */
static PyObject *load_safetensors(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct argument given[3];
	PyObject *result;
	lt_dict *dict;

	if (read_arguments("load", "fPb", objects, count, given))
		return NULL;
	WITHOUT_GIL(dict = (given[2].flag ? lt_mmap_safetensors :
					    lt_load_safetensors)(given[0].text, &given[1].place));
	result = dict ? unpack(dict) : raise_error();
	lt_dict_free(dict);
	drop_arguments(given, count);
	return result;
}

/* Takes a tuple of str, or None. Returns a list to free, which borrows from the tuple. */
static const char **read_names(PyObject *names, size_t *count)
{
	const char **texts;

	*count = names == Py_None ? 0 : PyTuple_Size(names);
	texts = PyErr_Occurred() ? NULL : PyMem_Calloc(*count + 1, sizeof(*texts));
	for (size_t i = 0; texts && i < *count; i++) {
		struct argument name;

		if (read_arguments("load", "s",
				   (PyObject *[]){ PyTuple_GetItem(names, (Py_ssize_t)i) }, 1,
				   &name)) {
			PyMem_Free(texts);
			return NULL;
		}
		texts[i] = name.text;
	}
	if (!texts && !PyErr_Occurred())
		PyErr_NoMemory();
	return texts;
}

/* Takes (path, device, mmap, names). */
static PyObject *load_dict(PyObject *module, PyObject *arguments)
{
	PyObject *objects[3], *names, *result = NULL;
	lt_load_options options = { sizeof(options) };
	struct argument given[3];
	const char **texts;
	lt_dict *dict;

	if (!PyArg_UnpackTuple(arguments, "load", 4, 4, &objects[0], &objects[1], &objects[2],
			       &names) ||
	    read_arguments("load", "fPb", objects, 3, given))
		return NULL;
	texts = read_names(names, &options.name_count);
	if (texts) {
		options.names = names == Py_None ? NULL : texts;
		options.mmap = given[2].flag;
		WITHOUT_GIL(dict = lt_load_dict(given[0].text, &given[1].place, &options));
		result = dict ? unpack(dict) : raise_error();
		lt_dict_free(dict);
	}
	PyMem_Free(texts);
	drop_arguments(given, 3);
	return result;
}

static int pack_text(lt_dict *dict, const char *key, PyObject *value)
{
	Py_ssize_t length;
	const char *text;

	if (!PyUnicode_Check(value))
		return wrong_type("save", "a str", value);
	text = PyUnicode_AsUTF8AndSize(value, &length);
	if (text && lt_dict_set_metadata_bytes(dict, key, text, length))
		raise_error();
	return PyErr_Occurred() ? -1 : 0;
}

static int pack_item(lt_dict *dict, PyObject *pair, bool is_metadata)
{
	Py_ssize_t count = is_metadata ? 1 : 2;
	struct argument given[2];
	PyObject *objects[2];
	int status = 0;

	if (!PyArg_UnpackTuple(pair, "save", 2, 2, &objects[0], &objects[1]) ||
	    read_arguments("save", is_metadata ? "s" : "sT", objects, count, given))
		return -1;
	if (is_metadata) {
		status = pack_text(dict, given[0].text, objects[1]);
	} else if (lt_dict_set(dict, given[0].text, given[1].tensor)) {
		raise_error();
		status = -1;
	}
	drop_arguments(given, count);
	return status;
}

enum contents { TENSORS, METADATA, STATE };

static int pack(lt_dict *dict, PyObject *mapping, enum contents contents)
{
	PyObject *items = PyMapping_Items(mapping);
	int status = items ? 0 : -1;

	for (Py_ssize_t i = 0; !status && i < PyList_Size(items); i++) {
		status = pack_item(dict, PyList_GetItem(items, i), contents == METADATA);
		/* A checkpoint may hold other entries of any type beside a state: skip those. */
		if (status && contents == STATE && PyErr_ExceptionMatches(PyExc_TypeError)) {
			PyErr_Clear();
			status = 0;
		}
	}
	Py_XDECREF(items);
	return status;
}

enum format { SAFETENSORS, NPZ, COMPRESSED_NPZ };

/* Takes (path, tensors, metadata, format). */
static PyObject *save_dict(PyObject *module, PyObject *arguments)
{
	int format;
	PyObject *path, *tensors, *metadata, *result = NULL;
	lt_status status;
	lt_dict *dict;

	if (!PyArg_ParseTuple(arguments, "O&OOi", PyUnicode_FSConverter, &path, &tensors, &metadata,
			      &format))
		return NULL;
	dict = lt_dict_new();
	if (!dict) {
		raise_error();
	} else if (!pack(dict, tensors, TENSORS) && !pack(dict, metadata, METADATA)) {
		const char *name = PyBytes_AsString(path);

		WITHOUT_GIL(status = format == SAFETENSORS ?
					     lt_save_safetensors(name, dict) :
					     lt_save_npz(name, dict, format == COMPRESSED_NPZ));
		result = status ? raise_error() : NONE;
	}
	lt_dict_free(dict);
	Py_DECREF(path);
	run_deferred_releases();
	return result;
}

enum owner { OPTIMIZER, GENERATOR, READER };

static lt_status move_state(enum owner kind, void *owner, bool sets, lt_dict *dict,
			    const char *prefix)
{
	if (kind == OPTIMIZER)
		return sets ? lt_optimizer_set_state(owner, dict, prefix) :
			      lt_optimizer_get_state(owner, dict, prefix);
	if (kind == GENERATOR)
		return sets ? lt_generator_set_state(owner, dict, prefix) :
			      lt_generator_get_state(owner, dict, prefix);
	return sets ? lt_reader_set_state(owner, dict, prefix) :
		      lt_reader_get_state(owner, dict, prefix);
}

/* Takes `tensors` to load, or NULL to return the state. */
static PyObject *exchange_state(enum owner kind, void *owner, const char *prefix, PyObject *tensors)
{
	lt_dict *dict = lt_dict_new();
	PyObject *result = NULL;
	lt_status status;

	if (!dict)
		return raise_error();
	if (!tensors || !pack(dict, tensors, STATE)) {
		/* A reader is guarded by the GIL. */
		WITHOUT_GIL_IF(kind != READER,
			       status = move_state(kind, owner, tensors, dict, prefix));
		result = status ? raise_error() : tensors ? NONE : unpack(dict);
	}
	lt_dict_free(dict);
	run_deferred_releases();
	return result;
}

/*
 * get_state(handle, prefix) returns the state of an optimizer, a generator or a reader, and
 * set_state(handle, prefix, tensors) loads it.
 */
static PyObject *transfer_state(PyObject *module, PyObject *arguments)
{
	const char *format = Py_SIZE(arguments) > 2 ? "OsO:load_state_dict" : "Os:state_dict";
	PyObject *handle, *tensors = NULL, *result;
	struct argument given;
	const char *prefix;
	bool is_optimizer;

	if (!PyArg_ParseTuple(arguments, format, &handle, &prefix, &tensors))
		return NULL;
	if (PyCapsule_IsValid(handle, READER_CAPSULE)) {
		lt_reader *reader = reader_in(handle, tensors);

		return reader ? exchange_state(READER, reader, prefix, tensors) : NULL;
	}
	is_optimizer = PyCapsule_IsValid(handle, OPTIMIZER_CAPSULE);
	if (read_arguments(strchr(format, ':') + 1, is_optimizer ? "Z" : "G", &handle, 1, &given))
		return NULL;
	result =
		exchange_state(is_optimizer ? OPTIMIZER : GENERATOR, given.handle, prefix, tensors);
	drop_arguments(&given, 1);
	return result;
}

PyMethodDef file_functions[] = {
	{ "load_safetensors", AS_METHOD(load_safetensors), METH_FASTCALL },
	{ "load_dict", load_dict, METH_VARARGS },
	{ "save_dict", save_dict, METH_VARARGS },
	{ "get_state", transfer_state, METH_VARARGS },
	{ "set_state", transfer_state, METH_VARARGS },
	{ NULL },
};
