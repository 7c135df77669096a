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

/* Our exit handlers, in the order in which they run. Each may run many times. */
enum exit_handler { EXIT_FINISH_STREAMS, EXIT_QUIESCE_VULKAN, EXIT_HANDLERS };

void exit_set_handler(enum exit_handler which, void (*handler)(void));

/* Puts our handlers ahead of any that a driver or a compiler has just registered. */
void exit_renew_handlers(void);

#endif
