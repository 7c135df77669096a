/* SPDX-License-Identifier: MIT */
/* Keeps the streams' threads out of the GPUs' drivers while exit() takes those apart. */
#ifndef LT_STREAM_EXIT_H
#define LT_STREAM_EXIT_H

#include "device/backend.h"

#define MAX_GPUS 64 /* of each family */

/* Makes exit() wait for the streams from now on. The caller holds the lock for opening devices. */
void exit_watch_gpu(const struct device *device);

/* Puts that wait ahead of any exit handlers that a driver or a compiler has just registered. */
void exit_renew_handler(void);

/* Tells an exit that the calling thread, if it is a stream's, is still getting on with its work. */
void exit_note_progress(void);

/* Returns true on the thread of a stream that exit() no longer waits for. It may use no GPU. */
bool exit_has_passed_thread(void);

#endif
