/* SPDX-License-Identifier: MIT */
/* The CUDA back end: opening a GPU, and launching kernels on it. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/error.h"
#include "cuda/context.h"
#include "gpu/kernel.h"

static const char *text_of(CUresult result)
{
	const char *text = NULL;

	return api.cuGetErrorString(result, &text) || !text ? "an unknown error" : text;
}

lt_status cuda_check(const char *op, const struct device *device, CUresult result)
{
	if (likely(!result))
		return LT_OK;
	return fail(result == CUDA_ERROR_OUT_OF_MEMORY ? LT_ERR_MEMORY : LT_ERR_DEVICE, op,
		    "%s failed: %s (CUDA error %d)", device->name, text_of(result), result);
}

/* A module stays loaded until the process ends. */
static lt_status load(const struct job *job, const struct binary *binary, void **function)
{
	CUfunction found = NULL;
	CUmodule module;

	TRY(cuda_check(job->op, job->gpu->device,
		       IN_CONTEXT(cuda_of(job->gpu),
				  api.cuModuleLoadData(&module, binary->data) ?:
					  api.cuModuleGetFunction(&found, module, "run"))));
	*function = found;
	return LT_OK;
}

static lt_status launch(const struct job *job, void *function, uint32_t blocks,
			const int64_t *words, int word_count)
{
	struct cuda *cuda = cuda_of(job->gpu);
	size_t bytes = word_count * sizeof(*words);
	void *extra[] = { (void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, (void *)words,
			  (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &bytes, NULL };

	return cuda_check(
		job->op, job->gpu->device,
		IN_CONTEXT(cuda, api.cuLaunchKernel(function, blocks, 1, 1, THREADS, 1, 1, 0,
						    launch_stream(cuda), NULL, extra)));
}

static const struct gpu_driver driver = {
	.dialect = cuda_dialect_template,
	.double_suffix = "",
	.compile = cuda_compile,
	.load = load,
	.launch = launch,
	.allocate = cuda_allocate,
	.free = cuda_free,
	.holds = cuda_holds,
	.record = cuda_record,
	.play = cuda_play,
	.forget = cuda_forget,
	.matmul = cuda_matmul,
};

static lt_status find_gpu(const struct device *device, CUdevice *found)
{
	CUresult result;
	int count = 0;

	TRY(gpu_check_usable("open", device));
	TRY(api_load(device->name, LIBRARY_DRIVER));
	result = api.cuInit(0) ?: api.cuDeviceGetCount(&count);
	if (result)
		return fail(LT_ERR_UNAVAILABLE, NULL,
			    "%s: CUDA failed to start: %s (CUDA error %d)", device->name,
			    text_of(result), result);
	if (device->number >= count)
		return fail(LT_ERR_UNAVAILABLE, NULL,
			    "%s does not exist: CUDA sees %d GPU(s), numbered from 0", device->name,
			    count);
	return cuda_check("open", device, api.cuDeviceGet(found, device->number));
}

static CUresult describe(struct device *device, struct cuda *cuda, CUdevice handle)
{
	char name[64] = "", address[32] = "";
	int major = 0, minor = 0;
	CUresult result =
		api.cuDeviceGetName(name, sizeof(name), handle)			  ?:
			api.cuDeviceGetPCIBusId(address, sizeof(address), handle) ?:
			api.cuDeviceTotalMem_v2(&cuda->gpu.memory_bytes, handle)  ?:
			api.cuDeviceGetAttribute(&cuda->gpu.processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle) ?:
			api.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle) ?:
			api.cuDeviceGetAttribute(
				&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);

	for (char *digit = address; *digit; digit++)
		*digit = (char)tolower(*digit);
	device->node = topology_node_near(address);
	cuda->capability = 10 * major + minor;
	snprintf(cuda->architecture, sizeof(cuda->architecture), "-arch=sm_%d%d", major, minor);
	snprintf(device->description, sizeof(device->description), "%s, sm_%d%d, %s", name, major,
		 minor, bytes_text(cuda->gpu.memory_bytes).text);
	return result;
}

/*
 * The stream does not wait for CUDA's default stream, which other code in the process may keep
 * busy.
 */
static CUresult make_stream(CUstream *stream)
{
	CUstream made;
	CUresult result = api.cuStreamCreate(&made, CU_STREAM_NON_BLOCKING);

	*stream = result ? NULL : made;
	return result;
}

static CUresult make_event(CUevent *event)
{
	CUevent made;
	CUresult result = api.cuEventCreate(&made, CU_EVENT_DISABLE_TIMING);

	*event = result ? NULL : made;
	return result;
}

static CUresult make_bad_index_flag(struct gpu *gpu)
{
	CUdeviceptr address = 0;
	void *bad_index_flag;
	CUresult result = api.cuMemHostAlloc(&bad_index_flag, sizeof(*gpu->bad_index_flag),
					     CU_MEMHOSTALLOC_DEVICEMAP);

	if (result)
		return result;
	gpu->bad_index_flag = bad_index_flag;
	result = api.cuMemHostGetDevicePointer_v2(&address, bad_index_flag, 0);
	gpu->bad_index_flag_address = address;
	return result;
}

/*
 * Makes the streams, the events and the bad-index flag. On failure it destroys those that it made.
 */
static CUresult make_queues(struct cuda *cuda)
{
	CUstream *streams[] = { &cuda->compute, &cuda->capture, &cuda->upload.stream,
				&cuda->download.stream };
	CUevent *events[1 + STAGING_BUFFERS] = { &cuda->download.computed };
	CUresult result = make_bad_index_flag(&cuda->gpu);

	for (int i = 0; i < STAGING_BUFFERS; i++)
		events[1 + i] = &cuda->upload.staging_buffers[i].emptied;
	for (size_t i = 0; !result && i < ARRAY_SIZE(streams); i++)
		result = make_stream(streams[i]);
	for (size_t i = 0; !result && i < ARRAY_SIZE(events); i++)
		result = make_event(events[i]);
	if (!result)
		return result;

	for (size_t i = 0; i < ARRAY_SIZE(events) && *events[i]; i++)
		api.cuEventDestroy_v2(*events[i]);
	for (size_t i = 0; i < ARRAY_SIZE(streams) && *streams[i]; i++)
		api.cuStreamDestroy_v2(*streams[i]);
	if (cuda->gpu.bad_index_flag)
		api.cuMemFreeHost((void *)cuda->gpu.bad_index_flag);
	return result;
}

static CUresult take_context(struct cuda *cuda, CUdevice handle)
{
	CUresult result = api.cuDevicePrimaryCtxRetain(&cuda->context, handle);

	if (result)
		return result;
	result = IN_CONTEXT(cuda, make_queues(cuda));
	if (result)
		api.cuDevicePrimaryCtxRelease_v2(handle);
	return result;
}

static lt_status cuda_open(struct device *device)
{
	struct cuda *cuda;
	CUdevice handle = 0;

	TRY(topology_load());
	TRY(find_gpu(device, &handle));
	cuda = calloc(1, sizeof(*cuda));
	if (!cuda)
		return fail(LT_ERR_MEMORY, NULL, "%s: out of memory", device->name);
	if (cuda_check("open", device, describe(device, cuda, handle)) ||
	    cuda_describe_compiler(device->name, cuda) ||
	    cuda_check("open", device, take_context(cuda, handle))) {
		free(cuda);
		return failed();
	}
	pthread_mutex_init(&cuda->upload.lock, NULL);
	pthread_mutex_init(&cuda->download.lock, NULL);
	cuda->gpu.device = device;
	cuda->gpu.driver = &driver;
	gpu_set_up(&cuda->gpu);
	device->gpu = &cuda->gpu;
	return LT_OK;
}

const struct backend cuda_backend = {
	.open = cuda_open,
	.supports = gpu_supports,
	.run = { [0 ... COMMAND_KINDS - 1] = gpu_run },
	.memory = &cuda_memory,
	.sequencer = &gpu_sequencer,
};
