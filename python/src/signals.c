/* SPDX-License-Identifier: MIT */
/* Letting Python's signal handlers run while the library waits, so that Ctrl-C ends the wait. */
#include "signals.h"

#include "gil.h"

#include <pthread.h>

static bool was_ended_by_ctrl_c;

/* The library calls this without the GIL. A handler's exception stays set for raise_error(). */
static bool run_signal_handlers(void)
{
	PyGILState_STATE state;
	bool has_raised;

	if (!Py_IsInitialized())
		return false;
	state = PyGILState_Ensure();
	may_be_in_scope = true; /* the op that waits may have opened a scope */
	has_raised = PyErr_Occurred() || PyErr_CheckSignals();
	PyGILState_Release(state);
	return has_raised;
}

static void set_check(void)
{
	lt_set_interrupt_check(run_signal_handlers);
}

static int set_check_on_main_thread(void *unused)
{
	set_check();
	return 0;
}

/* Handlers run only on the main thread. In a forked child, that is the thread that forked. */
int watch_signals(void)
{
	if (!pthread_atfork(NULL, NULL, set_check) &&
	    !Py_AddPendingCall(set_check_on_main_thread, NULL))
		return 0;
	PyErr_NoMemory();
	return -1;
}

static void free_stream_on_thread(void *stream)
{
	lt_stream_free(stream);
}

static int raise_later(void *exception)
{
	PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
	Py_DECREF(exception);
	return -1;
}

/* A destructor cannot raise, so the code that runs next is given the handler's exception. */
static void defer_exception(void)
{
	PyObject *type, *value, *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	PyErr_NormalizeException(&type, &value, &traceback);
	if (value && Py_AddPendingCall(raise_later, value))
		Py_DECREF(value);
	Py_XDECREF(type);
	Py_XDECREF(traceback);
}

/* Returns the frame, and the instruction that it has got to. */
static PyObject *position_of(PyObject *frame)
{
	return frame ? Py_BuildValue("ON", frame, PyObject_GetAttrString(frame, "f_lasti")) : NULL;
}

/* The exception was dropped if the caller of the code now running is still where it was raised. */
static int raise_if_dropped(void *note)
{
	PyObject *frame = (PyObject *)PyEval_GetFrame();
	PyObject *caller = frame ? PyObject_GetAttrString(frame, "f_back") : NULL;
	PyObject *position = position_of(caller), *exception = Py_NewRef(PyTuple_GetItem(note, 0));
	bool was_dropped =
		position && PyObject_RichCompareBool(position, PyTuple_GetItem(note, 1), Py_EQ) > 0;

	PyErr_Clear();
	Py_XDECREF(position);
	Py_XDECREF(caller);
	Py_DECREF(note);
	if (was_dropped)
		return raise_later(exception);
	Py_DECREF(exception);
	return 0;
}

void repeat_exception_if_dropped(void)
{
	PyObject *type, *value, *traceback, *note;

	PyErr_Fetch(&type, &value, &traceback);
	PyErr_NormalizeException(&type, &value, &traceback);
	note = Py_BuildValue("ON", value, position_of((PyObject *)PyEval_GetFrame()));
	if (note && Py_AddPendingCall(raise_if_dropped, note))
		Py_DECREF(note);
	PyErr_Restore(type, value, traceback);
}

/* Whether the program is on its way out after Ctrl-C, and so must not wait again. */
static bool is_exiting_after_ctrl_c(PyObject *raised)
{
	PyObject *handled = PyErr_GetHandledException();
	bool result = was_ended_by_ctrl_c ||
		      PyErr_GivenExceptionMatches(raised, PyExc_KeyboardInterrupt) ||
		      PyErr_GivenExceptionMatches(handled, PyExc_KeyboardInterrupt);

	Py_XDECREF(handled);
	return result;
}

static bool interrupt_at_once(void)
{
	return true;
}

void free_stream(lt_stream *stream)
{
	PyObject *type, *value, *traceback;
	lt_interrupt_check *check;

	PyErr_Fetch(&type, &value, &traceback);
	check = lt_set_interrupt_check(interrupt_at_once);
	if (!is_exiting_after_ctrl_c(type))
		lt_set_interrupt_check(check);
	lt_error_clear();
	WITHOUT_GIL(lt_stream_free(stream));
	lt_set_interrupt_check(check);
	/* If no thread can be started, the stream still finishes its work, but is never freed. */
	if (lt_error_status() == LT_ERR_INTERRUPTED)
		PyThread_start_new_thread(free_stream_on_thread, stream);
	lt_error_clear();
	if (PyErr_Occurred())
		defer_exception();
	PyErr_Restore(type, value, traceback);
}

/* This runs at exit, because sys.last_type is cleared before the last streams are freed. */
static PyObject *note_exit_by_ctrl_c(PyObject *module, PyObject *unused)
{
	was_ended_by_ctrl_c =
		PyErr_GivenExceptionMatches(PySys_GetObject("last_type"), PyExc_KeyboardInterrupt);
	return NONE;
}

PyMethodDef signal_functions[] = {
	{ "note_exit_by_ctrl_c", note_exit_by_ctrl_c, METH_NOARGS },
	{ NULL },
};
