/* SPDX-License-Identifier: MIT */
/* What a thread may not do while it captures a graph. */
#include "stream/recorder.h"

#include "core/error.h"
#include "stream/notes.h"

_Thread_local struct recorder *thread_recorder;

lt_status check_outside_capture(const char *op, const struct storage *storage)
{
	if (thread_recorder)
		return fail(LT_ERR_STATE, op,
			    "values cannot be read or waited for in a capture, where nothing runs");
	if (storage && stream_notes(storage)->is_captured)
		return fail(LT_ERR_STATE, op,
			    "the tensor was made in a capture, and has no values (make it one of "
			    "the graph's outputs)");
	return LT_OK;
}
