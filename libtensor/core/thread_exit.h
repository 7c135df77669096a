/* SPDX-License-Identifier: MIT */
/* Functions that run when their thread exits. */
#ifndef LT_CORE_THREAD_EXIT_H
#define LT_CORE_THREAD_EXIT_H

#include <stdbool.h>

/* A hook must be a thread-local variable. */
struct exit_hook {
	void (*run)(void); /* This is NULL unless the hook is armed. */
	struct exit_hook *next;
};

/*
 * Has `run` called when this thread exits. Returns false if the process is out of thread-specific
 * keys or memory. A running hook may arm itself or another.
 */
bool arm_exit_hook(struct exit_hook *hook, void (*run)(void));

#endif
