/* SPDX-License-Identifier: MIT */
/* The module libtensor._core. */
#include "module.h"

#include "deferred.h"
#include "parameters.h"
#include "signals.h"

PyObject *dtype_objects[LT_F64 + 1], *pinned_for_type, *package, *errors_module, *types_module;

static int find_types(void)
{
	package = PyImport_ImportModule("libtensor");
	errors_module = package ? PyImport_ImportModule("libtensor._errors") : NULL;
	types_module = errors_module ? PyImport_ImportModule("libtensor._types") : NULL;
	if (!types_module)
		return -1;
	pinned_for_type = PyObject_GetAttrString(types_module, "PinnedFor");
	for (int dtype = LT_BOOL; dtype <= LT_F64 && !PyErr_Occurred(); dtype++)
		dtype_objects[dtype] = PyObject_CallMethod(types_module, "DType", "i", dtype);
	return PyErr_Occurred() ? -1 : 0;
}

static int fill(PyObject *module)
{
	PyMethodDef *const lists[] = {
		nested_functions, buffer_functions,   dlpack_functions,	    file_functions,
		model_functions,  deferred_functions, completion_functions, compile_functions,
		signal_functions, disk_functions,     tape_functions,	    distributed_functions
	};

	for (size_t i = 0; i < Py_ARRAY_LENGTH(lists); i++)
		if (PyModule_AddFunctions(module, lists[i]))
			return -1;
	return find_types() || add_tensor_type(module) || add_functions(module, table_functions) ||
	       add_functions(module, elementwise_functions) || watch_signals() ||
	       PyModule_AddIntConstant(module, "MAX_RANK", LT_MAX_RANK);
}

PyMODINIT_FUNC PyInit__core(void);

/* The library's state belongs to the process, so the module keeps none for each interpreter. */
PyMODINIT_FUNC PyInit__core(void)
{
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "libtensor._core", .m_size = -1 };
	PyObject *module = PyModule_Create(&definition);

	if (module && fill(module))
		Py_CLEAR(module);
	return module;
}
