/* SPDX-License-Identifier: MIT */
/* Starting the library's own threads. */
#ifndef LT_CORE_THREAD_H
#define LT_CORE_THREAD_H

#include <pthread.h>
#include <signal.h>

/*
 * Like pthread_create(), but the new thread blocks all signals, which are for the program to
 * handle.
 */
static inline int thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
	sigset_t all_signals, caller_signals;
	int error;

	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &caller_signals);
	error = pthread_create(thread, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &caller_signals, NULL);
	return error;
}

#endif
