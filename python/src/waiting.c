/* SPDX-License-Identifier: MIT */
/* The one question that the extension asks of the library's insides. */
#include "gil.h"

#include "core/tensor.h"
#include "device/backend.h"
#include "stream/notes.h"

atomic_bool has_streams;

bool meets_a_stream(const lt_tensor *x)
{
	const lt_stream *current = lt_current_stream();

	return (current && current->queue) || stream_notes(x->view->storage)->is_tracked;
}
