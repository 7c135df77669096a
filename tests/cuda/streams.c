/* SPDX-License-Identifier: MIT */
/* The stand-in's streams and events. Nothing runs until something waits for it. */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "stand_in.h"

struct entry {
	STAILQ_ENTRY(entry) link;
	work *run;
	uint64_t arguments[];
};

struct CUstream_st {
	CUcontext context;
	STAILQ_HEAD(, entry) queue;
	uint64_t given, done;
	CUstream next;
};

struct CUevent_st {
	CUstream stream; /* NULL until it is recorded */
	uint64_t given;
};

static CUstream streams;

static CUresult run_until(CUstream stream, uint64_t count)
{
	while (stream->done < count) {
		struct entry *entry = STAILQ_FIRST(&stream->queue);

		if (!stream->context->failure)
			stream->context->failure = entry->run(entry->arguments);
		STAILQ_REMOVE_HEAD(&stream->queue, link);
		stream->done++;
		free(entry);
	}
	return stream->context->failure;
}

CUresult enqueue(CUstream stream, work *run, const void *arguments, size_t bytes)
{
	struct entry *entry;

	if (!stream)
		return CUDA_ERROR_INVALID_HANDLE;
	entry = malloc(sizeof(*entry) + bytes);
	if (!entry)
		return CUDA_ERROR_OUT_OF_MEMORY;
	entry->run = run;
	memcpy(entry->arguments, arguments, bytes);
	STAILQ_INSERT_TAIL(&stream->queue, entry, link);
	stream->given++;
	return 0;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
	ENTER();
	if (flags > CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	*stream = calloc(1, sizeof(**stream));
	if (!*stream)
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*stream)->context = context;
	STAILQ_INIT(&(*stream)->queue);
	(*stream)->next = streams;
	streams = *stream;
	return 0;
}

CUresult cuStreamQuery(CUstream stream)
{
	ENTER();
	return stream->done < stream->given ? CUDA_ERROR_NOT_READY : 0;
}

CUresult cuStreamSynchronize(CUstream stream)
{
	ENTER();
	return run_until(stream, stream->given);
}

CUresult cuCtxSynchronize(void)
{
	ENTER();
	for (CUstream stream = streams; stream; stream = stream->next)
		if (stream->context == context)
			run_until(stream, stream->given);
	return context->failure;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
	ENTER();
	*event = calloc(1, sizeof(**event));
	return *event ? 0 : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	ENTER();
	if (stream->context != context)
		return CUDA_ERROR_INVALID_HANDLE;
	*event = (struct CUevent_st){ stream, stream->given };
	return 0;
}

static CUresult wait_for(const void *arguments)
{
	const struct CUevent_st *event = arguments;

	return event->stream ? run_until(event->stream, event->given) : 0;
}

/* It waits for what the event holds now, not for what is recorded later. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
	ENTER();
	return event && !flags ? enqueue(stream, wait_for, event, sizeof(*event)) :
				 CUDA_ERROR_INVALID_VALUE;
}
