/* SPDX-License-Identifier: MIT */
/* Keeps the streams' exit handler ahead of those of the GPUs' drivers. */
#include "device/exit.h"

#include <stdlib.h>

/* glibc runs these functions when the thread ends, or calls exit(), before any exit handler. */
int __cxa_thread_atexit_impl(void (*function)(void *argument), void *argument, void *library);
extern void *__dso_handle;

_Thread_local struct exit_status *thread_exit_status;

static void (*_Atomic exit_handler)(void);

void exit_set_handler(void (*handler)(void))
{
	exit_handler = handler;
	exit_renew_handler();
}

/* The newest handler runs first. If there is no memory to register it, an older entry still runs.
 */
void exit_renew_handler(void)
{
	if (exit_handler)
		atexit(exit_handler);
}

static void renew_at_thread_end(void *unused)
{
	exit_renew_handler();
}

/*
 * A GPU's compiler may register exit handlers at any time, so ours is renewed when the main thread
 * enters exit().
 */
__attribute__((constructor)) static void watch_main_thread(void)
{
	__cxa_thread_atexit_impl(renew_at_thread_end, NULL, (void *)&__dso_handle);
}
