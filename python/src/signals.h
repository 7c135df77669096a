/* SPDX-License-Identifier: MIT */
/* Letting Python's signal handlers run while the library waits, so that Ctrl-C ends the wait. */
#ifndef LT_PYTHON_SIGNALS_H
#define LT_PYTHON_SIGNALS_H

#include "module.h"

int watch_signals(void);

/* For a destructor. It waits for the stream's work; after Ctrl-C, another thread does. */
void free_stream(lt_stream *stream);

/*
 * NumPy drops any exception from the buffer protocol, and calls __array__() instead. If that is the
 * fate of the handler's exception, which must be set, it is raised again there.
 */
void repeat_exception_if_dropped(void);

extern PyMethodDef signal_functions[];

#endif
