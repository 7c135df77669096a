/* SPDX-License-Identifier: MIT */
/* Functions that run when their thread exits. */
#include "core/thread_exit.h"

#include <pthread.h>

static pthread_key_t hooks_key;
static bool have_key;

static void run_hooks(void *first)
{
	for (struct exit_hook *hook = first, *next; hook; hook = next) {
		void (*run)(void) = hook->run;

		next = hook->next;
		hook->run = NULL;
		run();
	}
}

static void make_key(void)
{
	have_key = !pthread_key_create(&hooks_key, run_hooks);
}

bool arm_exit_hook(struct exit_hook *hook, void (*run)(void))
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_key);
	if (!have_key)
		return false;
	hook->next = pthread_getspecific(hooks_key);
	if (pthread_setspecific(hooks_key, hook))
		return false;
	hook->run = run;
	return true;
}
