/* SPDX-License-Identifier: MIT */
/* The list of deferred releases. It uses no lock, so that a forked child cannot find one held. */
#include "deferred.h"

#include <sched.h>
#include <stdatomic.h>

static struct deferred_release *_Atomic deferred;
static atomic_bool is_run_scheduled, is_exiting;
static atomic_int scheduling_threads;

void run_deferred_releases(void)
{
	/* One release may lead to another, in a chain so long that recursion would overflow. */
	static _Thread_local bool is_running;
	PyObject *type, *value, *traceback;

	if (likely(!deferred) || is_running)
		return;
	is_running = true;
	PyErr_Fetch(&type, &value, &traceback);
	while (deferred) {
		for (struct deferred_release *release = atomic_exchange(&deferred, NULL), *next;
		     release; release = next) {
			next = release->next;
			release->run(release);
		}
	}
	PyErr_Restore(type, value, traceback);
	is_running = false;
}

static int run_scheduled(void *unused)
{
	is_run_scheduled = false;
	run_deferred_releases();
	return 0;
}

void defer_release(void *context)
{
	struct deferred_release *release = context, *next = deferred;

	do
		release->next = next;
	while (!atomic_compare_exchange_weak(&deferred, &next, release));

	/*
	 * Usually a Tensor is being freed, and its destructor runs the list next. In case not,
	 * the main thread is asked to run it.
	 */
	scheduling_threads++;
	if (!is_exiting && !atomic_exchange(&is_run_scheduled, true) &&
	    Py_AddPendingCall(run_scheduled, NULL))
		is_run_scheduled = false;
	scheduling_threads--;
}

/* This runs at exit, after which there may be no interpreter to take a pending call. */
static PyObject *stop_scheduling_releases(PyObject *module, PyObject *unused)
{
	is_exiting = true;
	while (scheduling_threads)
		sched_yield();
	return NONE;
}

/* This runs in a forked child, which has none of the parent's other threads. */
static PyObject *reset_release_scheduling(PyObject *module, PyObject *unused)
{
	scheduling_threads = 0;
	is_run_scheduled = false;
	return NONE;
}

PyMethodDef deferred_functions[] = {
	{ "stop_scheduling_releases", stop_scheduling_releases, METH_NOARGS },
	{ "reset_release_scheduling", reset_release_scheduling, METH_NOARGS },
	{ NULL },
};
