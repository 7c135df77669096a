/* SPDX-License-Identifier: MIT */
/* Letting Python's signal handlers run while the library waits, so that Ctrl-C ends the wait. */
#ifndef LT_PYTHON_SIGNALS_H
#define LT_PYTHON_SIGNALS_H

#include "module.h"

int watch_signals(void);

/* Frees a stream from a destructor, once its work is done. After Ctrl-C another thread does so. */
void free_stream(lt_stream *stream);

/*
 * NumPy drops any exception from the buffer protocol, and calls __array__() instead. Call this with
 * a signal handler's exception set: if NumPy drops it, it is raised again inside __array__().
 */
void repeat_exception_if_dropped(void);

extern PyMethodDef signal_functions[];

#endif
