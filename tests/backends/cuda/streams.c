/* SPDX-License-Identifier: MIT */
/* The stand-in's streams and events. Nothing runs until something waits for it. */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "stand_in.h"

struct entry {
	STAILQ_ENTRY(entry) link;
	work *run;
	size_t bytes;
	uint64_t arguments[];
};

STAILQ_HEAD(entries, entry);

struct CUgraph_st {
	struct entries entries;
	int references;
};

struct CUstream_st {
	CUcontext context;
	CUgraph capture; /* which takes its work instead, or NULL */
	struct entries queue;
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
	if (stream->capture)
		return stream->context->failure = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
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
	entry->bytes = bytes;
	STAILQ_INSERT_TAIL(stream->capture ? &stream->capture->entries : &stream->queue, entry,
			   link);
	stream->given += !stream->capture;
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
	stand_in.objects++;
	return 0;
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
	CUstream *link = &streams;

	ENTER();
	while (*link && *link != stream)
		link = &(*link)->next;
	if (!*link)
		return CUDA_ERROR_INVALID_HANDLE;
	run_until(stream, stream->given);
	*link = stream->next;
	free(stream);
	stand_in.objects--;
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
	stand_in.objects += !!*event;
	return *event ? 0 : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy_v2(CUevent event)
{
	ENTER();
	stand_in.objects--;
	free(event);
	return 0;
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

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
	ENTER();
	if (stream->capture || mode != CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_ERROR_INVALID_VALUE;
	stream->capture = calloc(1, sizeof(*stream->capture));
	if (!stream->capture)
		return CUDA_ERROR_OUT_OF_MEMORY;
	STAILQ_INIT(&stream->capture->entries);
	stream->capture->references = 1;
	return 0;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	ENTER();
	*graph = stream->capture;
	stream->capture = NULL;
	return *graph ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags)
{
	ENTER();
	graph->references++;
	*made = (CUgraphExec)graph;
	return 0;
}

CUresult cuGraphDestroy(CUgraph graph)
{
	ENTER();
	if (--graph->references)
		return 0;
	while (!STAILQ_EMPTY(&graph->entries)) {
		struct entry *entry = STAILQ_FIRST(&graph->entries);

		STAILQ_REMOVE_HEAD(&graph->entries, link);
		free(entry);
	}
	free(graph);
	return 0;
}

CUresult cuGraphExecDestroy(CUgraphExec graph)
{
	return cuGraphDestroy((CUgraph)graph);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
	const struct entry *entry;

	ENTER();
	STAILQ_FOREACH(entry, &((CUgraph)graph)->entries, link)
		if (enqueue(stream, entry->run, entry->arguments, entry->bytes))
			return CUDA_ERROR_OUT_OF_MEMORY;
	return 0;
}
