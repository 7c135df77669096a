/* SPDX-License-Identifier: MIT */
/*
 * Callbacks. A stream's thread never takes the GIL: it only lists a notice, which bears the number
 * that _callbacks.py gave it, for a Python thread to collect.
 */
#include "arguments.h"
#include "deferred.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

struct notice {
	struct notice *next;
	int64_t ticket;
	lt_status status;
	char message[512];
};

static struct notice *_Atomic arrived; /* newest first */
static struct notice *collected;       /* oldest first */
static sem_t unread;

static void arrive(lt_status status, const char *message, void *context)
{
	struct notice *notice = context, *next = arrived;

	notice->status = status;
	snprintf(notice->message, sizeof(notice->message), "%s", message);
	do
		notice->next = next;
	while (!atomic_compare_exchange_weak(&arrived, &next, notice));
	sem_post(&unread);
}

/* (a Tensor or a stream, ticket) */
static PyObject *ask_for_notice(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	bool of_tensor = count && is_tensor(objects[0]);
	struct argument given[2];
	struct notice *notice;
	lt_status status;

	if (read_arguments("on_complete", of_tensor ? "Tl" : "Ql", objects, count, given))
		return NULL;
	drop_arguments(given, count); /* these hold nothing */
	notice = malloc(sizeof(*notice));
	if (!notice)
		return PyErr_NoMemory();
	notice->ticket = given[1].integer;
	WITHOUT_GIL(status = of_tensor ? lt_on_complete(given[0].tensor, arrive, notice) :
					 lt_stream_on_complete(given[0].handle, arrive, notice));
	if (!status)
		return NONE;
	free(notice);
	return raise_error();
}

static void collect(void)
{
	for (struct notice *notice = atomic_exchange(&arrived, NULL), *next; notice;
	     notice = next) {
		next = notice->next;
		notice->next = collected;
		collected = notice;
	}
}

/* Waits for the next (ticket, exception or None); gives None if it is only woken. */
static PyObject *next_notice(PyObject *module, PyObject *unused)
{
	struct notice *notice;
	PyObject *pair;

	WITHOUT_GIL(while (sem_wait(&unread)));
	if (!collected)
		collect();
	notice = collected;
	if (!notice)
		return NONE;
	collected = notice->next;
	pair = Py_BuildValue("LN", (long long)notice->ticket,
			     notice->status ? new_exception(notice->status, notice->message) :
					      NONE);
	free(notice);
	return pair;
}

static PyObject *wake_collector(PyObject *module, PyObject *unused)
{
	sem_post(&unread);
	return NONE;
}

/* Before the first notice, and in a forked child, to which the parent's are nothing. */
static PyObject *reset_notices(PyObject *module, PyObject *unused)
{
	arrived = collected = NULL;
	sem_init(&unread, 0, 0);
	return NONE;
}

PyMethodDef notice_functions[] = {
	{ "ask_for_notice", AS_METHOD(ask_for_notice), METH_FASTCALL },
	{ "next_notice", next_notice, METH_NOARGS },
	{ "wake_collector", wake_collector, METH_NOARGS },
	{ "reset_notices", reset_notices, METH_NOARGS },
	{ NULL },
};
