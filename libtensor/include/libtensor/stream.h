/* SPDX-License-Identifier: MIT */
/* Asynchronous streams, and learning that their work is done. */
#ifndef LIBTENSOR_STREAM_H
#define LIBTENSOR_STREAM_H

#include <libtensor/device.h>

LT_BEGIN_DECLS

/*
 * While an asynchronous stream is a thread's current stream, the ops that the thread calls on its
 * device only check their arguments and queue the work. Across streams, the library orders work by
 * the storage that it reads and writes; two tensors that were wrapped separately count as separate
 * memory. Reading a value waits until it is computed. An op holds its operands, so they may be
 * released at once.
 *
 * When a queued op fails, the failure is recorded on the tensors that it would have written, and
 * ops that depend on those tensors pass it on. Reading a failed tensor reports the first error. The
 * stream goes on with its other work. A failure belongs to the whole storage, and so to every view
 * of it.
 *
 * A negative time-out waits forever. A time-out that runs out gives LT_ERR_TIMEOUT.
 */
typedef struct lt_stream_options {
	size_t size;
	/*
	 * A caller waits when this many ops are queued. It is 256 by default, and at most 65,536.
	 */
	size_t capacity;
	const int *cores; /* the only processors that it uses; by default, those of its device */
	size_t core_count;
} lt_stream_options;

#define LT_STREAM(...) LT_OPTIONS(lt_stream_options, __VA_ARGS__)

/*
 * Makes an asynchronous stream, which has its own thread. Any number of threads may give it work.
 */
LT_API lt_stream *lt_stream_new(const char *device, const lt_stream_options *options);

/*
 * Finishes the stream's work, including what its callbacks add, and frees the stream. No other
 * thread may still be giving it ops. If it is the caller's current stream, its device's default
 * stream takes over. Its tensors and events stay valid. The call does nothing for NULL or a default
 * stream.
 */
LT_API void lt_stream_free(lt_stream *stream);

/*
 * Works like lt_stream_synchronize(), with a time-out. Both calls report the stream's first failure
 * since either of them last reported one.
 */
LT_API lt_status lt_stream_synchronize_for(lt_stream *stream, int timeout_ms);

/*
 * Returns a borrowed eventfd for epoll or io_uring, or -1 on failure. It is signalled when the
 * stream reaches an event and when it runs out of work. Read the eventfd, and then ask which work
 * is done.
 */
LT_API int lt_stream_completion_fd(lt_stream *stream);

/*
 * An event is a point in a stream's work. It is a plain value that needs no release. An event of
 * all zeros is already done.
 */
typedef struct lt_event {
	uint64_t opaque[2];
} lt_event;

/* An event is done when the work before it has ended. It does not say whether that work failed. */
LT_API lt_status lt_event_record(lt_stream *stream, lt_event *event);
LT_API bool lt_event_is_done(lt_event event);
LT_API lt_status lt_event_wait(lt_event event, int timeout_ms);

/*
 * Makes the stream's later work wait for the event. For a default stream, this call itself waits.
 */
LT_API lt_status lt_stream_wait_event(lt_stream *stream, lt_event event);

/*
 * While the calling thread waits for a stream or a GPU, it calls `check` about 20 times a second.
 * If `check` returns true, the call that waits fails with LT_ERR_INTERRUPTED, and the queued work
 * goes on. An interrupted lt_stream_free() records that error, and must be called again. A backward
 * pass and an optimizer's step are never interrupted half way. lt_set_interrupt_check() returns the
 * check that it replaces; NULL means no check.
 */
typedef bool lt_interrupt_check(void);
LT_API lt_interrupt_check *lt_set_interrupt_check(lt_interrupt_check *check);

/*
 * Returns whether an op on `x` could have to wait for an asynchronous stream, because such a stream
 * is the calling thread's current stream or has used the tensor's storage. A caller that holds a
 * lock, such as an interpreter's, can keep it during a small op if this is false for every operand.
 */
LT_API bool lt_involves_stream(const lt_tensor *x);

typedef enum lt_progress { LT_FAILED = -1, LT_READY = 0, LT_PENDING = 1 } lt_progress;

/* These poll, or wait for, all the work queued so far that writes the tensor's storage. */
LT_API lt_progress lt_progress_of(const lt_tensor *x);
LT_API lt_status lt_synchronize_for(const lt_tensor *x, int timeout_ms);

/*
 * Unless lt_on_complete() fails, it calls `callback` exactly once: at once if no work on `x` is
 * pending, or else on a stream's thread, which does nothing else meanwhile. In the callback it is
 * an error to wait for that stream's later work, and a wait for another stream that needs that work
 * never ends. The callback may write to `x`, and release it. `message` is "" on success, and is
 * valid during the callback.
 */
typedef void lt_callback(lt_status status, const char *message, void *context);
LT_API lt_status lt_on_complete(const lt_tensor *x, lt_callback *callback, void *context);

/*
 * Works like lt_on_complete(), after all the work that the stream has been given so far. The status
 * is LT_OK unless the device has failed.
 */
LT_API lt_status lt_stream_on_complete(lt_stream *stream, lt_callback *callback, void *context);

/*
 * Clears the storage's failure, as overwriting the whole storage also does. An op that is not run
 * writes nothing, so after a failed in-place update this gives back the old values. The call counts
 * as a write, and so waits for all the work that uses the storage.
 */
LT_API lt_status lt_clear_failure(lt_tensor *x);

LT_END_DECLS

#endif
