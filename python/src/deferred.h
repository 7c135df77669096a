/* SPDX-License-Identifier: MIT */
/*
 * Giving borrowed memory back to its Python owner. The library may call a deleter on any thread,
 * under one of its locks, or after the interpreter has ended, so a deleter must never wait for the
 * GIL. Ours only adds the release to a list, and a thread that has the GIL runs it later.
 */
#ifndef LT_PYTHON_DEFERRED_H
#define LT_PYTHON_DEFERRED_H

#include "module.h"

/* It is the first member of the struct that describes the borrowed memory. */
struct deferred_release {
	struct deferred_release *next;
	/* This is called with the GIL. It gives the memory back, and frees `release`. */
	void (*run)(struct deferred_release *release);
};

/* A deleter for the library, whose context is a struct deferred_release. It needs no GIL. */
void defer_release(void *context);

/* Runs every release on the list. An exception that is set stays set. */
void run_deferred_releases(void);

extern PyMethodDef deferred_functions[];

#endif
