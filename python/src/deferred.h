/* SPDX-License-Identifier: MIT */
/*
 * Giving borrowed memory back to its Python owner. A deleter may run on any thread, under one of
 * the library's locks, or after the interpreter has ended, so it must never wait for the GIL. It
 * only lists the debt as due, and a thread that has the GIL pays it.
 */
#ifndef LT_PYTHON_DEFERRED_H
#define LT_PYTHON_DEFERRED_H

#include "module.h"
#include "gil.h"

struct debt {
	struct debt *next;
	void (*pay)(struct debt *debt); /* runs with the GIL, and frees the debt */
};

/* A deleter, whose context is the debt. It needs no GIL. */
void debt_falls_due(void *context);

/* Keeps an exception that is set. */
void pay_debts(void);

#define WITHOUT_GIL_IF(condition, statement)                                      \
	do {                                                                      \
		PyThreadState *thread = (condition) ? PyEval_SaveThread() : NULL; \
                                                                                  \
		statement;                                                        \
		if (thread)                                                       \
			PyEval_RestoreThread(thread);                             \
	} while (0)
#define WITHOUT_GIL(statement) WITHOUT_GIL_IF(true, statement)

extern PyMethodDef debt_functions[];

#endif
