/* SPDX-License-Identifier: MIT */
/* Models. _model.py turns names into the positions that these functions take. */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"

#define MODEL_CAPSULE "libtensor.model"

static void destroy_model(PyObject *capsule)
{
	lt_model *model = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);

	WITHOUT_GIL(lt_model_free(model));
}

/*
 * Takes (data, is_path, device, precision, folder). The paths are bytes, and a dtype is a number.
 */
static PyObject *model_load(PyObject *module, PyObject *arguments)
{
	lt_model_options options = { sizeof(options) };
	PyObject *capsule;
	int is_path, precision;
	lt_model *model;
	Py_buffer data;

	if (!PyArg_ParseTuple(arguments, "y*pziy:Model", &data, &is_path, &options.device,
			      &precision, &options.folder))
		return NULL;
	options.precision = (lt_dtype)precision;
	options.folder = *options.folder ? options.folder : NULL;
	WITHOUT_GIL(model = is_path ? lt_model_load(data.buf, &options) :
				      lt_model_load_memory(data.buf ?: "", data.len, &options));
	PyBuffer_Release(&data);
	if (!model)
		return raise_error();
	capsule = PyCapsule_New(model, MODEL_CAPSULE, destroy_model);
	if (!capsule)
		lt_model_free(model);
	return capsule;
}

/* Returns (name, dtype, extents, their names, has_default). The names are bytes. */
static PyObject *describe_port(const lt_model_port *port)
{
	PyObject *names = PyTuple_New(Py_MAX(port->shape.ndim, 0));

	for (int i = 0; names && i < port->shape.ndim; i++) {
		PyObject *name = PyBytes_FromString(port->dim_names[i]);

		if (!name || PyTuple_SetItem(names, i, name))
			Py_CLEAR(names);
	}
	if (!names)
		return NULL;
	return Py_BuildValue("(yiNNi)", port->name, (int)port->dtype,
			     port->shape.ndim < 0 ? NONE :
						    tuple_of(port->shape.dims, port->shape.ndim),
			     names, (int)port->has_default);
}

static PyObject *describe_ports(const lt_model *model, size_t count,
				const lt_model_port *(*port_at)(const lt_model *, size_t))
{
	PyObject *ports = PyTuple_New((Py_ssize_t)count);

	for (size_t i = 0; ports && i < count; i++) {
		PyObject *port = describe_port(port_at(model, i));

		if (!port || PyTuple_SetItem(ports, (Py_ssize_t)i, port))
			Py_CLEAR(ports);
	}
	return ports;
}

/* Returns (inputs, outputs, device, opset, graph_count). */
static PyObject *model_describe(PyObject *module, PyObject *capsule)
{
	const lt_model *model = PyCapsule_GetPointer(capsule, MODEL_CAPSULE);
	lt_model_info info = { sizeof(info) };

	if (!model)
		return NULL;
	if (lt_model_get_info(model, &info))
		return raise_error();
	return Py_BuildValue("(NNsLn)", describe_ports(model, info.input_count, lt_model_input),
			     describe_ports(model, info.output_count, lt_model_output), info.device,
			     (long long)info.opset, (Py_ssize_t)info.graph_count);
}

/* `tensors` has the model's inputs, and then room for its outputs. */
typedef PyObject *model_action(lt_model *model, const lt_model_info *info,
			       const struct argument *given, lt_tensor **tensors);

static void place_inputs(const lt_model_info *info, const struct argument *given,
			 lt_tensor **tensors)
{
	lt_tensor *const *inputs = given[0].list.items;
	const int64_t *positions = given[1].list.items;

	for (size_t i = 0; i < info->input_count; i++)
		tensors[i] = LT_NONE;
	for (size_t i = 0; i < given[0].list.count && i < given[1].list.count; i++)
		if ((size_t)positions[i] < info->input_count)
			tensors[positions[i]] = inputs[i];
}

static PyObject *check_batch(lt_model *model, const lt_model_info *info,
			     const struct argument *given, lt_tensor **tensors)
{
	lt_status status;

	WITHOUT_GIL(status = lt_model_check_batch(model, tensors, info->input_count));
	return status ? raise_error() : NONE;
}

static PyObject *run_model(lt_model *model, const lt_model_info *info, const struct argument *given,
			   lt_tensor **tensors)
{
	lt_tensor **outputs = tensors + info->input_count;
	lt_status status;

	if (given[2].list.count) {
		WITHOUT_GIL(status = lt_model_run_into(model, tensors, info->input_count,
						       given[2].list.items, given[2].list.count));
		return status ? raise_error() : NONE;
	}
	WITHOUT_GIL(status = lt_model_run(model, tensors, info->input_count, outputs,
					  info->output_count));
	return status ? raise_error() : tuple_of_tensors(outputs, info->output_count);
}

/* The objects are (model, inputs, their positions, outputs). */
static PyObject *call_model(model_action *action, PyObject *const *objects, Py_ssize_t count)
{
	lt_model *model = count ? PyCapsule_GetPointer(objects[0], MODEL_CAPSULE) : NULL;
	lt_model_info info = { sizeof(info) };
	struct argument given[3];
	lt_tensor **tensors;
	PyObject *result;

	if (!model || lt_model_get_info(model, &info))
		return PyErr_Occurred() ? NULL : raise_in(PyExc_TypeError, "run", "needs a model");
	if (read_arguments("run", "LNL", objects + 1, count - 1, given))
		return NULL;
	tensors = calloc(info.input_count + info.output_count + 1, sizeof(void *));
	if (tensors)
		place_inputs(&info, given, tensors);
	lt_error_clear();
	result = tensors ? action(model, &info, given, tensors) : PyErr_NoMemory();
	free(tensors);
	drop_arguments(given, count - 1);
	run_deferred_releases();
	return result;
}

/* With no outputs this returns new ones. */
static PyObject *model_run(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	return call_model(run_model, objects, count);
}

static PyObject *model_check_batch(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	return call_model(check_batch, objects, count);
}

PyMethodDef model_functions[] = {
	{ "model_load", model_load, METH_VARARGS },
	{ "model_describe", model_describe, METH_O },
	{ "model_run", AS_METHOD(model_run), METH_FASTCALL },
	{ "model_check_batch", AS_METHOD(model_check_batch), METH_FASTCALL },
	{ NULL },
};
