/* SPDX-License-Identifier: MIT */
/* Work that a thread leaves for its own end. */
#ifndef LT_CORE_THREAD_EXIT_H
#define LT_CORE_THREAD_EXIT_H

#include <stdbool.h>

/* Lives in thread-local storage. */
struct exit_hook {
	void (*run)(void); /* NULL unless it is armed */
	struct exit_hook *next;
};

/* False if the process has no thread-specific key to spare. A hook may arm itself or another. */
bool arm_exit_hook(struct exit_hook *hook, void (*run)(void));

#endif
