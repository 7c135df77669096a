/* SPDX-License-Identifier: MIT */
/* The list of debts that are due. It takes no lock, so a fork finds none held. */
#include "deferred.h"

#include <sched.h>
#include <stdatomic.h>

static struct debt *_Atomic due;
static atomic_bool is_reminder_pending, is_exiting;
static atomic_int reminding_threads;

void pay_debts(void)
{
	static _Thread_local bool is_paying; /* one payment may free a chain of any length */
	PyObject *type, *value, *traceback;

	if (likely(!due) || is_paying)
		return;
	is_paying = true;
	PyErr_Fetch(&type, &value, &traceback);
	while (due) {
		for (struct debt *debt = atomic_exchange(&due, NULL), *next; debt; debt = next) {
			next = debt->next;
			debt->pay(debt);
		}
	}
	PyErr_Restore(type, value, traceback);
	is_paying = false;
}

static int remind(void *unused)
{
	is_reminder_pending = false;
	pay_debts();
	return 0;
}

void debt_falls_due(void *context)
{
	struct debt *debt = context, *next = due;

	do
		debt->next = next;
	while (!atomic_compare_exchange_weak(&due, &next, debt));

	/* Usually a tensor is being freed, and pays next. If not, the main thread will. */
	reminding_threads++;
	if (!is_exiting && !atomic_exchange(&is_reminder_pending, true) &&
	    Py_AddPendingCall(remind, NULL))
		is_reminder_pending = false;
	reminding_threads--;
}

/* For atexit: from then on, there may be no interpreter to remind. */
static PyObject *stop_reminders(PyObject *module, PyObject *unused)
{
	is_exiting = true;
	while (reminding_threads)
		sched_yield();
	return NONE;
}

/* For a forked child, which has none of the other threads. */
static PyObject *forget_reminders(PyObject *module, PyObject *unused)
{
	reminding_threads = 0;
	is_reminder_pending = false;
	return NONE;
}

PyMethodDef debt_functions[] = {
	{ "stop_reminders", stop_reminders, METH_NOARGS },
	{ "forget_reminders", forget_reminders, METH_NOARGS },
	{ NULL },
};
