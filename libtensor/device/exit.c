/* SPDX-License-Identifier: MIT */
/* Keeps our exit handlers ahead of those of the GPUs' drivers. */
#include "device/exit.h"

#include <stdlib.h>

/* glibc runs these functions when the thread ends, or calls exit(), before any exit handler. */
int __cxa_thread_atexit_impl(void (*function)(void *argument), void *argument, void *library);
extern void *__dso_handle;

_Thread_local struct exit_status *thread_exit_status;

static void (*_Atomic handlers[EXIT_HANDLERS])(void);

void exit_set_handler(enum exit_handler which, void (*handler)(void))
{
	handlers[which] = handler;
	exit_renew_handlers();
}

/* The newest entry runs first. If there is no memory to register one, an older entry still runs. */
void exit_renew_handlers(void)
{
	for (int which = EXIT_HANDLERS; which--;)
		if (handlers[which])
			atexit(handlers[which]);
}

static void renew_at_thread_end(void *unused)
{
	exit_renew_handlers();
}

/*
 * A GPU's compiler may register exit handlers at any time, so ours are renewed when the main thread
 * enters exit().
 */
__attribute__((constructor)) static void watch_main_thread(void)
{
	__cxa_thread_atexit_impl(renew_at_thread_end, NULL, (void *)&__dso_handle);
}
