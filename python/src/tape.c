/* SPDX-License-Identifier: MIT */
/*
 * Python's functions on the tape. The library calls them on the thread that has called it, without
 * the GIL. An exception that one raises stays set, and so comes out of that call.
 */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"

struct callback {
	struct deferred_release release;
	PyObject *function;
};

static void free_callback(struct deferred_release *release)
{
	Py_DECREF(((struct callback *)release)->function);
	free(release);
}

static struct callback *new_callback(PyObject *function)
{
	struct callback *callback = malloc(sizeof(*callback));

	if (!callback)
		return (struct callback *)PyErr_NoMemory();
	*callback = (struct callback){ { .run = free_callback }, Py_NewRef(function) };
	may_be_in_scope = true;
	return callback;
}

static lt_status pass_exception_on(void)
{
	return lt_error_set(LT_ERR_STATE, "a Python function has raised an exception");
}

/* Returns a view of a Tensor that belongs to the library's scope, or LT_NONE for None. */
static lt_tensor *gradient_from(PyObject *object)
{
	if (object == Py_None)
		return LT_NONE;
	if (object && !is_tensor(object))
		wrong_type("backward", "a gradient that is a Tensor or None", object);
	return object && is_tensor(object) ? lt_detach(unbox(object)) : NULL;
}

/* Returns a tuple of views of the tensors, with None for LT_NONE. */
static PyObject *boxed_views(lt_tensor *const *tensors, size_t count)
{
	PyObject *tuple = PyTuple_New((Py_ssize_t)count);

	for (size_t i = 0; tuple && i < count; i++) {
		PyObject *item = tensors[i] == LT_NONE ? NONE : box(lt_detach(tensors[i]));

		if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item))
			Py_CLEAR(tuple);
	}
	return tuple;
}

static lt_tensor *call_filter(lt_tensor *grad, void *context)
{
	PyGILState_STATE gil = PyGILState_Ensure();
	PyObject *result = PyObject_CallFunction(((struct callback *)context)->function, "N",
						 box(lt_detach(grad)));
	lt_tensor *filtered = gradient_from(result);

	Py_XDECREF(result);
	if (!filtered)
		(void)pass_exception_on();
	PyGILState_Release(gil);
	return filtered;
}

/* The function takes the gradients and the saved tensors, and returns a gradient for each input. */
static lt_status call_rule(const lt_rule_data *data, void *context)
{
	PyGILState_STATE gil = PyGILState_Ensure();
	PyObject *grads = boxed_views(data->grads, data->result_count);
	PyObject *saved = grads ? boxed_views(data->saved, data->saved_count) : NULL;
	PyObject *result =
		saved ? PyObject_CallFunctionObjArgs(((struct callback *)context)->function, grads,
						     saved, NULL) :
			NULL;
	bool is_good = result;

	for (size_t i = 0; is_good && i < data->input_count; i++)
		is_good = (data->input_grads[i] =
				   gradient_from(PyList_GetItem(result, (Py_ssize_t)i)));
	Py_XDECREF(result);
	Py_XDECREF(saved);
	Py_XDECREF(grads);
	PyGILState_Release(gil);
	return is_good ? LT_OK : pass_exception_on();
}

static lt_tensor *call_forward(lt_tensor *const *inputs, size_t count, void *context)
{
	PyGILState_STATE gil = PyGILState_Ensure();
	PyObject *result = PyObject_CallNoArgs(((struct callback *)context)->function);

	Py_XDECREF(result);
	PyGILState_Release(gil);
	if (result)
		return LT_NONE;
	(void)pass_exception_on();
	return NULL;
}

static PyObject *finish(PyObject *result, struct argument *given, Py_ssize_t count)
{
	drop_arguments(given, count);
	run_deferred_releases();
	return result;
}

static PyObject *add_grad_filter(PyObject *module, PyObject *arguments)
{
	struct callback *callback;
	PyObject *x, *function;
	struct argument given;

	if (!PyArg_ParseTuple(arguments, "OO", &x, &function) ||
	    read_arguments("register_hook", "H", &x, 1, &given))
		return NULL;
	callback = new_callback(function);
	if (!callback)
		return finish(NULL, &given, 1);
	if (lt_add_grad_filter(given.tensor, call_filter, callback,
			       LT_TAPE(.name = "a hook", .release = defer_release)))
		return finish(raise_error(), &given, 1);
	return finish(NONE, &given, 1);
}

/* Takes (name, rule, inputs, saved, values), and returns the results. */
static PyObject *record_op(PyObject *module, PyObject *arguments)
{
	enum { INPUTS, SAVED, VALUES, LISTS };
	PyObject *function, *lists[LISTS], *tuple = NULL;
	struct callback *callback;
	struct argument given[LISTS];
	lt_tensor **results;
	const char *name;
	lt_status status;

	if (!PyArg_ParseTuple(arguments, "sOOOO", &name, &function, &lists[INPUTS], &lists[SAVED],
			      &lists[VALUES]) ||
	    read_arguments("apply", "LLL", lists, LISTS, given))
		return NULL;
	results = calloc(given[VALUES].list.count + 1, sizeof(lt_tensor *));
	callback = results ? new_callback(function) : (struct callback *)PyErr_NoMemory();
	if (callback) {
		WITHOUT_GIL(status = lt_record_op(call_rule, callback, given[INPUTS].list.items,
						  given[INPUTS].list.count, given[SAVED].list.items,
						  given[SAVED].list.count, given[VALUES].list.items,
						  results, given[VALUES].list.count,
						  LT_TAPE(.name = name, .release = defer_release)));
		tuple = status ? raise_error() :
				 tuple_of_tensors(results, given[VALUES].list.count);
	}
	free(results);
	return finish(tuple, given, LISTS);
}

/*
 * Takes a function without arguments, and the tensors that must not be written before its replay.
 */
static PyObject *checkpoint(PyObject *module, PyObject *arguments)
{
	struct callback *callback;
	PyObject *function, *inputs;
	struct argument given;
	lt_tensor *result;

	if (!PyArg_ParseTuple(arguments, "OO", &function, &inputs) ||
	    read_arguments("checkpoint", "L", &inputs, 1, &given))
		return NULL;
	callback = new_callback(function);
	if (!callback)
		return finish(NULL, &given, 1);
	WITHOUT_GIL(
		result = lt_checkpoint(call_forward, callback, given.list.items, given.list.count,
				       LT_TAPE(.name = "a checkpoint", .release = defer_release)));
	return finish(result ? NONE : raise_error(), &given, 1);
}

PyMethodDef tape_functions[] = {
	{ "add_grad_filter", add_grad_filter, METH_VARARGS },
	{ "record_op", record_op, METH_VARARGS },
	{ "checkpoint", checkpoint, METH_VARARGS },
	{ NULL },
};
