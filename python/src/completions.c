/* SPDX-License-Identifier: MIT */
/*
 * Completion callbacks. A stream's thread never takes the GIL. It only adds a completion to a list,
 * with the id that _callbacks.py gave the callback, and a Python thread then calls the callback.
 */
#include "arguments.h"
#include "gil.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

struct completion {
	struct completion *next;
	int64_t callback_id;
	lt_status status;
	char message[512];
};

static struct completion *_Atomic arrived; /* newest first */
static struct completion *collected;	   /* oldest first */
static sem_t unread;

static void arrive(lt_status status, const char *message, void *context)
{
	struct completion *completion = context, *next = arrived;

	completion->status = status;
	snprintf(completion->message, sizeof(completion->message), "%s", message);
	do
		completion->next = next;
	while (!atomic_compare_exchange_weak(&arrived, &next, completion));
	sem_post(&unread);
}

/* Takes a Tensor or a stream, and the id of the callback that is due when its work ends. */
static PyObject *request_completion(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	bool of_tensor = count && is_tensor(objects[0]);
	struct argument given[2];
	struct completion *completion;
	lt_status status;

	if (read_arguments("on_complete", of_tensor ? "Tl" : "Ql", objects, count, given))
		return NULL;
	drop_arguments(given, count); /* these arguments own no references */
	completion = malloc(sizeof(*completion));
	if (!completion)
		return PyErr_NoMemory();
	completion->callback_id = given[1].integer;
	WITHOUT_GIL(status = of_tensor ?
				     lt_on_complete(given[0].tensor, arrive, completion) :
				     lt_stream_on_complete(given[0].handle, arrive, completion));
	if (!status)
		return NONE;
	free(completion);
	return raise_error();
}

static void collect(void)
{
	for (struct completion *completion = atomic_exchange(&arrived, NULL), *next; completion;
	     completion = next) {
		next = completion->next;
		completion->next = collected;
		collected = completion;
	}
}

/* Waits, and returns (callback id, exception or None). It returns None if it was only woken. */
static PyObject *next_completion(PyObject *module, PyObject *unused)
{
	struct completion *completion;
	PyObject *pair;

	WITHOUT_GIL(while (sem_wait(&unread)));
	if (!collected)
		collect();
	completion = collected;
	if (!completion)
		return NONE;
	collected = completion->next;
	pair = Py_BuildValue(
		"LN", (long long)completion->callback_id,
		completion->status ? new_exception(completion->status, completion->message) : NONE);
	free(completion);
	return pair;
}

static PyObject *wake_dispatcher(PyObject *module, PyObject *unused)
{
	sem_post(&unread);
	return NONE;
}

/* This runs at the start, and in a forked child, which must not call the parent's callbacks. */
static PyObject *reset_completions(PyObject *module, PyObject *unused)
{
	arrived = collected = NULL;
	sem_init(&unread, 0, 0);
	return NONE;
}

PyMethodDef completion_functions[] = {
	{ "request_completion", AS_METHOD(request_completion), METH_FASTCALL },
	{ "next_completion", next_completion, METH_NOARGS },
	{ "wake_dispatcher", wake_dispatcher, METH_NOARGS },
	{ "reset_completions", reset_completions, METH_NOARGS },
	{ NULL },
};
