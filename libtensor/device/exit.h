/* SPDX-License-Identifier: MIT */
/* How a GPU back end and the streams cooperate while exit() shuts the GPUs' drivers down. */
#ifndef LT_DEVICE_EXIT_H
#define LT_DEVICE_EXIT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* What exit() knows about the thread of an asynchronous stream. */
struct exit_status {
	_Atomic uint64_t gpu_jobs; /* This grows for as long as the thread is making progress. */
	atomic_bool is_abandoned; /* exit() no longer waits for the thread, which may use no GPU. */
};

/* Only a stream's thread sets this to a status that exit() reads. */
extern _Thread_local struct exit_status *thread_exit_status;

/* Sets the function that waits for the streams at exit, and registers it. */
void exit_set_handler(void (*handler)(void));

/* Puts that function ahead of any exit handlers that a driver or a compiler has just registered. */
void exit_renew_handler(void);

#endif
