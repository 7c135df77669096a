/* SPDX-License-Identifier: MIT */
/* The ranks of an MPI job. distributed.py calls the others only once mpi_start() has succeeded. */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"

#ifdef HAS_OPEN_MPI
#include "open_mpi.h"

#define REDUCER_CAPSULE "libtensor.reducer"

void *open_mpi;
static lt_mpi_comm *world;

/* Returns None, or the reason why there is no MPI. Open MPI's plugins need its symbols global. */
static PyObject *mpi_load(PyObject *module, PyObject *unused)
{
	open_mpi = open_mpi ?: dlopen(OPEN_MPI_SONAME, RTLD_NOW | RTLD_GLOBAL);
	return open_mpi ? NONE :
			  PyUnicode_FromFormat(
				  "Open MPI cannot be loaded: %s (install openmpi-bin)", dlerror());
}

static PyObject *mpi_share_cores(PyObject *module, PyObject *unused)
{
	return lt_mpi_share_cores() ? raise_error() : NONE;
}

static lt_status start(void)
{
	if (lt_mpi_init() || lt_mpi_share_cores() || !(world = lt_mpi_comm_new(MPI_COMM_WORLD)))
		return lt_error_status();
	return lt_mpi_finalize_at_exit(world);
}

/* Returns the rank and the number of ranks. MPI starts once, and ends as the process exits. */
static PyObject *mpi_start(PyObject *module, PyObject *unused)
{
	if (!open_mpi)
		return raise_in(PyExc_RuntimeError, "mpi_start", "Open MPI is not loaded");
	if (!world && start())
		return raise_error();
	return Py_BuildValue("ii", lt_mpi_rank(world), lt_mpi_size(world));
}

static PyObject *finish(PyObject *result, struct argument *given, Py_ssize_t count)
{
	drop_arguments(given, count);
	run_deferred_releases();
	return result;
}

/* Defines a function that makes `call` without the GIL, and gives `result` of its `answer`. */
#define COLLECTIVE(name, signature, call, result)                                                 \
	static PyObject *mpi_##name(PyObject *module, PyObject *const *objects, Py_ssize_t count) \
	{                                                                                         \
		struct argument given[sizeof(signature)];                                         \
		typeof(call) answer;                                                              \
                                                                                                  \
		if (read_arguments(#name, signature, objects, count, given))                      \
			return NULL;                                                              \
		WITHOUT_GIL(answer = (call));                                                     \
		return finish(result(answer) ?: name_exception(#name), given, count);             \
	}

static PyObject *none_unless(lt_status status)
{
	return status ? raise_error() : NONE;
}

static PyObject *mpi_set_timeout(PyObject *module, PyObject *object)
{
	double seconds = PyFloat_AsDouble(object);

	return PyErr_Occurred() ? NULL : none_unless(lt_mpi_set_timeout(world, seconds));
}

COLLECTIVE(barrier, "", lt_mpi_barrier(world), none_unless)
COLLECTIVE(broadcast, "Wi", lt_mpi_broadcast_(world, given[0].tensor, (int)given[1].integer),
	   none_unless)
COLLECTIVE(all_reduce, "Wi", lt_mpi_all_reduce_(world, given[0].tensor, given[1].integer),
	   none_unless)
COLLECTIVE(all_gather, "T", lt_mpi_all_gather(world, given[0].tensor), box)
COLLECTIVE(reduce_scatter, "Ti", lt_mpi_reduce_scatter(world, given[0].tensor, given[1].integer),
	   box)

static void destroy_reducer(PyObject *capsule)
{
	lt_mpi_reducer_free(PyCapsule_GetPointer(capsule, REDUCER_CAPSULE));
}

/* Takes (parameters, bucket_bytes, find_unused_parameters). */
static PyObject *reducer_new(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct argument given[3];
	lt_mpi_reducer *reducer;
	PyObject *capsule;

	if (read_arguments("DistributedDataParallel", "Lub", objects, count, given))
		return NULL;
	reducer = lt_mpi_reducer_new(world, given[0].list.items, given[0].list.count,
				     LT_MPI_REDUCER(.bucket_bytes = given[1].bits,
						    .find_unused_parameters = given[2].flag));
	capsule =
		reducer ? PyCapsule_New(reducer, REDUCER_CAPSULE, destroy_reducer) : raise_error();
	if (!capsule)
		lt_mpi_reducer_free(reducer);
	return finish(capsule, given, count);
}

/* Takes (reducer, enabled, find_unused_parameters). */
static PyObject *reducer_enable(PyObject *module, PyObject *arguments)
{
	int enabled, finds_unused;
	lt_mpi_reducer *reducer;
	PyObject *capsule;

	if (!PyArg_ParseTuple(arguments, "Opp", &capsule, &enabled, &finds_unused))
		return NULL;
	reducer = PyCapsule_GetPointer(capsule, REDUCER_CAPSULE);
	if (enabled && finds_unused)
		note_obstacle("its model has `find_unused_parameters` set");
	if (!reducer)
		return NULL;
	return none_unless(lt_mpi_reducer_enable(reducer, enabled) ?:
				   lt_mpi_reducer_expect_pass(reducer));
}

/* Takes the text of the pass's error, which the caller raises, or None. */
static PyObject *after_backward(PyObject *module, PyObject *failure)
{
	const char *text = NULL;
	lt_status status = LT_OK;

	if (!world)
		return NONE;
	if (!PyArg_Parse(failure, "z", &text))
		return NULL;
	if (text)
		status = lt_error_set_in(LT_ERR_STATE, "mpi_reducer", "%s", text);
	WITHOUT_GIL(status = lt_mpi_after_backward(status));
	if (!text)
		return finish(none_unless(status) ?: name_exception("backward"), NULL, 0);
	lt_error_clear();
	return finish(NONE, NULL, 0);
}

#define WITH_MPI(function) AS_METHOD(function)

#else

/* These names exist in every build, as the stub says. */
#define WITH_MPI(function) mpi_load

static PyObject *mpi_load(PyObject *module, PyObject *unused)
{
	return PyUnicode_FromString(
		"libtensor was built without Open MPI (install libopenmpi-dev and "
		"openmpi-bin, and then libtensor again)");
}

static PyObject *mpi_share_cores(PyObject *module, PyObject *unused)
{
	return NONE;
}

static PyObject *after_backward(PyObject *module, PyObject *failure)
{
	return NONE;
}

#endif

PyMethodDef distributed_functions[] = {
	{ "mpi_load", mpi_load, METH_NOARGS },
	{ "mpi_share_cores", mpi_share_cores, METH_NOARGS },
	{ "mpi_start", WITH_MPI(mpi_start), METH_NOARGS },
	{ "mpi_set_timeout", WITH_MPI(mpi_set_timeout), METH_O },
	{ "mpi_barrier", WITH_MPI(mpi_barrier), METH_FASTCALL },
	{ "mpi_broadcast", WITH_MPI(mpi_broadcast), METH_FASTCALL },
	{ "mpi_all_reduce", WITH_MPI(mpi_all_reduce), METH_FASTCALL },
	{ "mpi_all_gather", WITH_MPI(mpi_all_gather), METH_FASTCALL },
	{ "mpi_reduce_scatter", WITH_MPI(mpi_reduce_scatter), METH_FASTCALL },
	{ "reducer_new", WITH_MPI(reducer_new), METH_FASTCALL },
	{ "reducer_enable", WITH_MPI(reducer_enable), METH_VARARGS },
	{ "after_backward", after_backward, METH_O },
	{ NULL },
};
