/* SPDX-License-Identifier: MIT */
/* Asynchronous streams, and learning that their work is done. */
#ifndef LIBTENSOR_STREAM_H
#define LIBTENSOR_STREAM_H

#include <libtensor/device.h>

LT_BEGIN_DECLS

/*
 * While such a stream is a thread's current one, the ops that the thread calls on its device only
 * check their arguments and queue the work. Across streams, the library orders work by the storage
 * that it reads and writes; two tensors that were wrapped separately count as separate memory.
 * Reading a value waits for it. An op holds its operands, so they may be released at once.
 *
 * A queued op that fails marks what it would have written, as does all that depends on it. Reading
 * a marked tensor reports the first error. The stream goes on with the rest. A mark is on the whole
 * storage, and so on every view of it.
 *
 * In a time-out, a negative number never ends. One that runs out is LT_ERR_TIMEOUT.
 */
typedef struct lt_stream_options {
	size_t size;
	size_t capacity;  /* queued ops, beyond which a caller waits: 256, and at most 65,536 */
	const int *cores; /* the only processors that it uses; by default, those of its device */
	size_t core_count;
} lt_stream_options;

#define LT_STREAM(...) LT_OPTIONS(lt_stream_options, __VA_ARGS__)

/* Each has a thread of its own. Any number of threads may give it work. */
LT_API lt_stream *lt_stream_new(const char *device, const lt_stream_options *options);

/*
 * Finishes its work first, and what its callbacks add; no other thread may still be giving it ops.
 * If it is the caller's current stream, its device's default takes over. Its tensors and events
 * stay good. It does nothing for NULL or a default stream.
 */
LT_API void lt_stream_free(lt_stream *stream);

/* lt_stream_synchronize() and this report the stream's first failure since they last did. */
LT_API lt_status lt_stream_synchronize_for(lt_stream *stream, int timeout_ms);

/*
 * An eventfd for epoll or io_uring; borrowed, and -1 on failure. It is signalled when the stream
 * reaches an event and when it runs out of work: read it, then ask what is done.
 */
LT_API int lt_stream_completion_fd(lt_stream *stream);

/* A point in a stream's work. It is a plain value that needs no release; all zeros is done. */
typedef struct lt_event {
	uint64_t opaque[2];
} lt_event;

/* An event is done when the work before it has ended, well or not: it tells of no failure. */
LT_API lt_status lt_event_record(lt_stream *stream, lt_event *event);
LT_API bool lt_event_is_done(lt_event event);
LT_API lt_status lt_event_wait(lt_event event, int timeout_ms);

/* The stream's later work waits for the event. For a default stream, so does this call. */
LT_API lt_status lt_stream_wait_event(lt_stream *stream, lt_event event);

/*
 * While the calling thread waits for a stream or a GPU, it calls `check` about 20 times a second.
 * If that returns true, the call that waits fails with LT_ERR_INTERRUPTED, and the queued work goes
 * on. An interrupted lt_stream_free() records that error, and must be called again. A backward
 * pass and an optimizer's step are never interrupted half way. It returns the check that it
 * replaces; NULL is none.
 */
typedef bool lt_interrupt_check(void);
LT_API lt_interrupt_check *lt_set_interrupt_check(lt_interrupt_check *check);

/*
 * Returns whether an op on `x` could have to wait for an asynchronous stream: the calling thread's
 * current stream is one, or one has used the tensor's storage. A caller that holds a lock, such as
 * an interpreter's, can keep it during a small op if this is false for every operand.
 */
LT_API bool lt_involves_stream(const lt_tensor *x);

typedef enum lt_progress { LT_FAILED = -1, LT_READY = 0, LT_PENDING = 1 } lt_progress;

/* These are about all the work queued so far that writes the tensor's storage. */
LT_API lt_progress lt_progress_of(const lt_tensor *x);
LT_API lt_status lt_synchronize_for(const lt_tensor *x, int timeout_ms);

/*
 * Unless this fails, `callback` is called exactly once: at once if nothing is pending, or else on a
 * stream's thread, which waits for it. There, to wait for that stream's later work is an error, and
 * to wait for another stream that needs that work never ends. It may write to `x`, and release it.
 * `message` is "" on success, and lasts for the call.
 */
typedef void lt_callback(lt_status status, const char *message, void *context);
LT_API lt_status lt_on_complete(const lt_tensor *x, lt_callback *callback, void *context);

/* The same, with LT_OK unless the device has failed, after all the stream's work so far. */
LT_API lt_status lt_stream_on_complete(lt_stream *stream, lt_callback *callback, void *context);

/*
 * Removes the mark, as overwriting the whole storage also does. An op that is not run writes
 * nothing, so this gives back the values from before a failed update in place. It counts as a
 * write, and so waits for all the work that uses the storage.
 */
LT_API lt_status lt_clear_failure(lt_tensor *x);

LT_END_DECLS

#endif
