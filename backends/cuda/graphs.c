/* SPDX-License-Identifier: MIT */
/* Recording sequences as CUDA graphs, which are captured on a stream that nothing else uses. */
#include "core/error.h"
#include "cuda/context.h"

static CUresult instantiate(CUgraph graph, lt_status status, void **recording)
{
	CUgraphExec made = NULL;
	CUresult result = status ? 0 : api.cuGraphInstantiateWithFlags(&made, graph, 0);

	api.cuGraphDestroy(graph);
	*recording = result ? NULL : made;
	return result;
}

/* The capture mode is relaxed because a command may have to allocate, or to load a kernel. */
lt_status cuda_record(const struct job *job, lt_status (*issue)(void *context), void *context,
		      void **recording)
{
	struct cuda *cuda = cuda_of(job->gpu);
	CUgraph graph = NULL;
	lt_status status;
	CUresult result;

	TRY(cuda_check(job->op, job->gpu->device,
		       IN_CONTEXT(cuda, api.cuStreamBeginCapture_v2(
						cuda->capture, CU_STREAM_CAPTURE_MODE_RELAXED))));
	status = issue(context);
	result = IN_CONTEXT(cuda, api.cuStreamEndCapture(cuda->capture, &graph) ?:
					  instantiate(graph, status, recording));
	return status ?: cuda_check(job->op, job->gpu->device, result);
}

lt_status cuda_play(const struct job *job, void *recording)
{
	struct cuda *cuda = cuda_of(job->gpu);

	return cuda_check(job->op, job->gpu->device,
			  IN_CONTEXT(cuda, api.cuGraphLaunch(recording, cuda->compute)));
}

/* No wait is needed, because the driver lets a running launch of the graph finish. */
void cuda_forget(struct gpu *gpu, void *recording)
{
	(void)IN_CONTEXT(cuda_of(gpu), api.cuGraphExecDestroy(recording));
}
