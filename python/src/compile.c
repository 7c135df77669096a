/* SPDX-License-Identifier: MIT */
/* What lt.compile needs: facts that Python's profile hook cannot show, and the cache by shape. */
#include "arguments.h"

#define CACHE_CAPSULE "libtensor.graph_cache"

static _Thread_local const char *obstacle;
static _Thread_local bool has_used_indices;

void note_obstacle(const char *reason)
{
	obstacle = obstacle ?: reason;
}

/* Returns the first reason that this thread has noted since the last call, or None. */
static PyObject *take_obstacle(PyObject *module, PyObject *unused)
{
	const char *reason = obstacle;

	obstacle = NULL;
	return reason ? PyUnicode_FromString(reason) : NONE;
}

void note_indices(void)
{
	has_used_indices = true;
}

/* Returns whether this thread has given an op indices to check since the last call. */
static PyObject *take_use_of_indices(PyObject *module, PyObject *unused)
{
	bool result = has_used_indices;

	has_used_indices = false;
	return PyBool_FromLong(result);
}

/* These caches have no bound on bytes, so adding an entry evicts one other at most. */
static _Thread_local uint64_t evicted_tag;

static void note_eviction(uint64_t tag, void *unused)
{
	evicted_tag = tag;
}

static void destroy_cache(PyObject *capsule)
{
	lt_graph_cache_free(PyCapsule_GetPointer(capsule, CACHE_CAPSULE));
}

static PyObject *cache_new(PyObject *module, PyObject *size)
{
	lt_graph_cache *cache;
	struct argument given;
	PyObject *capsule;

	if (read_arguments("compile", "u", &size, 1, &given))
		return NULL;
	drop_arguments(&given, 1);
	cache = lt_graph_cache_new(
		LT_GRAPH_CACHE(.max_entries = given.bits, .on_evict = note_eviction));
	capsule = cache ? PyCapsule_New(cache, CACHE_CAPSULE, destroy_cache) : raise_error();
	if (!capsule)
		lt_graph_cache_free(cache);
	return capsule;
}

/*
 * cache_find(cache, tensors, key) returns the entry's tag, and cache_put(cache, tensors, key, tag)
 * adds an entry and returns the tag of the one that it evicts. Both return 0 if there is none.
 */
static PyObject *use_cache(PyObject *module, PyObject *arguments)
{
	PyObject *capsule, *tensors;
	unsigned long long new_tag = 0;
	struct argument inputs;
	lt_graph_cache *cache;
	Py_ssize_t key_bytes;
	lt_status status;
	const char *key;
	lt_graph *graph;
	uint64_t tag;

	if (!PyArg_ParseTuple(arguments, "OOy#|K", &capsule, &tensors, &key, &key_bytes, &new_tag))
		return NULL;
	cache = PyCapsule_GetPointer(capsule, CACHE_CAPSULE);
	if (!cache || read_arguments("compile", "L", &tensors, 1, &inputs))
		return NULL;
	if (new_tag) {
		evicted_tag = 0;
		status = lt_graph_cache_put(cache, inputs.list.items, inputs.list.count, key,
					    key_bytes, LT_NO_GRAPH, new_tag);
		tag = evicted_tag;
	} else {
		status = lt_graph_cache_find(cache, inputs.list.items, inputs.list.count, key,
					     key_bytes, &graph, &tag);
	}
	drop_arguments(&inputs, 1);
	return status ? raise_error() : PyLong_FromUnsignedLongLong(tag);
}

PyMethodDef compile_functions[] = {
	{ "take_obstacle", take_obstacle, METH_NOARGS },
	{ "take_use_of_indices", take_use_of_indices, METH_NOARGS },
	{ "cache_new", cache_new, METH_O },
	{ "cache_find", use_cache, METH_VARARGS },
	{ "cache_put", use_cache, METH_VARARGS },
	{ NULL },
};
