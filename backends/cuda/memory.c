/* SPDX-License-Identifier: MIT */
/*
 * A GPU's memory, and copies to and from it. A copy has finished with host memory when it returns.
 */
#include "core/error.h"
#include "cuda/context.h"
#include "memory/buffer.h"

#define STAGING_BYTES (64 * MiB)

/*
 * A download this long uses its own stream, so that other threads can keep using the compute
 * stream.
 */
#define LONG_COPY_BYTES MiB

lt_status cuda_allocate(const struct job *job, size_t bytes, uint64_t *address)
{
	CUdeviceptr made = 0;
	CUresult result = IN_CONTEXT(cuda_of(job->gpu), api.cuMemAlloc_v2(&made, bytes));

	*address = result ? 0 : made;
	return result == CUDA_ERROR_OUT_OF_MEMORY ? LT_OK :
						    cuda_check(job->op, job->gpu->device, result);
}

void cuda_free(struct gpu *gpu, uint64_t address)
{
	struct cuda *cuda = cuda_of(gpu);

	(void)IN_CONTEXT(cuda, api.cuStreamSynchronize(cuda->compute) ?: api.cuMemFree_v2(address));
}

static CUresult upload_now(struct cuda *cuda, CUdeviceptr to, const char *from, size_t bytes)
{
	return api.cuMemcpyHtoDAsync_v2(to, from, bytes, cuda->upload.stream) ?:
		       api.cuStreamSynchronize(cuda->upload.stream);
}

/*
 * The slow copy from the host to the staging buffer overlaps the queued work. Only the quick copy
 * within the GPU waits behind that work.
 */
static CUresult upload_through(struct cuda *cuda, const struct staging_buffer *staging,
			       CUdeviceptr to, const char *from, size_t bytes)
{
	return api.cuStreamWaitEvent(cuda->upload.stream, staging->emptied, 0)		    ?:
		       upload_now(cuda, staging->address, from, bytes)			    ?:
		       api.cuMemcpyDtoDAsync_v2(to, staging->address, bytes, cuda->compute) ?:
		       api.cuEventRecord(staging->emptied, cuda->compute);
}

static CUresult upload_in_context(struct cuda *cuda, CUdeviceptr to, const char *from, size_t bytes)
{
	CUresult result = api.cuStreamQuery(cuda->compute);

	if (result != CUDA_ERROR_NOT_READY)
		return result ?: upload_now(cuda, to, from, bytes);
	for (size_t done = 0; done < bytes; done += STAGING_BYTES) {
		struct staging_buffer *staging =
			&cuda->upload.staging_buffers[cuda->upload.next_buffer++ % STAGING_BUFFERS];

		if (!staging->address && api.cuMemAlloc_v2(&staging->address, STAGING_BYTES)) {
			staging->address = 0;
			return api.cuStreamSynchronize(cuda->compute) ?:
				       upload_now(cuda, to + done, from + done, bytes - done);
		}
		result = upload_through(cuda, staging, to + done, from + done,
					min64((int64_t)(bytes - done), STAGING_BYTES));
		if (result)
			break;
	}
	return result;
}

static lt_status upload(const char *op, const struct device *device, void *to, const void *from,
			size_t bytes)
{
	struct cuda *cuda = cuda_of(device->gpu);
	CUresult result;

	TRY(gpu_check_usable(op, device));
	pthread_mutex_lock(&cuda->upload.lock);
	result = IN_CONTEXT(cuda, upload_in_context(cuda, (uintptr_t)to, from, bytes));
	pthread_mutex_unlock(&cuda->upload.lock);
	return cuda_check(op, device, result);
}

static CUresult download_on(CUstream stream, void *to, const void *from, size_t bytes)
{
	return api.cuMemcpyDtoHAsync_v2(to, (uintptr_t)from, bytes, stream) ?:
		       api.cuStreamSynchronize(stream);
}

static lt_status download(const char *op, const struct device *device, void *to, const void *from,
			  size_t bytes)
{
	struct cuda *cuda = cuda_of(device->gpu);
	CUresult result;

	TRY(gpu_check_usable(op, device));
	if (bytes < LONG_COPY_BYTES)
		return cuda_check(op, device,
				  IN_CONTEXT(cuda, download_on(cuda->compute, to, from, bytes)));
	pthread_mutex_lock(&cuda->download.lock);
	result = IN_CONTEXT(
		cuda,
		api.cuEventRecord(cuda->download.computed, cuda->compute)			 ?:
			api.cuStreamWaitEvent(cuda->download.stream, cuda->download.computed, 0) ?:
			download_on(cuda->download.stream, to, from, bytes));
	pthread_mutex_unlock(&cuda->download.lock);
	return cuda_check(op, device, result);
}

static lt_status synchronize(const char *op, const struct device *device)
{
	struct cuda *cuda = cuda_of(device->gpu);

	TRY(gpu_check_usable(op, device));
	return cuda_check(op, device, IN_CONTEXT(cuda, api.cuStreamSynchronize(cuda->compute)));
}

static bool try_synchronize(const struct device *device, enum sync_scope scope)
{
	struct cuda *cuda = cuda_of(device->gpu);
	CUresult result;
	struct job job;

	if (gpu_is_off_limits())
		return true;
	if (scope == OUR_WORK)
		return !IN_CONTEXT(cuda, api.cuStreamSynchronize(cuda->compute));
	/*
	 * CUDA forbids synchronizing a context during a capture. Holding the GPU's lock keeps our
	 * own captures from running.
	 */
	if (job_start(&job, device, "release"))
		return false;
	result = IN_CONTEXT(cuda, api.cuCtxSynchronize());
	job_end(&job, LT_OK);
	return !result;
}

static bool is_idle(const struct device *device)
{
	struct cuda *cuda = cuda_of(device->gpu);

	return gpu_is_off_limits() ||
	       IN_CONTEXT(cuda, api.cuStreamQuery(cuda->compute)) != CUDA_ERROR_NOT_READY;
}

static bool is_on(const struct device *device, CUdeviceptr address)
{
	unsigned type = 0;
	int ordinal = -1;

	return !IN_CONTEXT(
		       cuda_of(device->gpu),
		       api.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) ?:
			       api.cuPointerGetAttribute(
				       &ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)) &&
	       type == CU_MEMORYTYPE_DEVICE && ordinal == device->number;
}

/* Only the ends are checked, since one range may be made of several mappings. */
bool cuda_holds(const struct device *device, uint64_t address, size_t bytes)
{
	return is_on(device, address) && is_on(device, address + bytes - 1);
}

static void unregister(void *data, void *cuda)
{
	if (!gpu_is_inherited())
		(void)IN_CONTEXT((struct cuda *)cuda, api.cuMemHostUnregister(data));
}

/*
 * Registering is tried only once. The outcome holds for every GPU, and for the buffer's whole life.
 */
static CUresult register_once(struct cuda *cuda, lt_buffer *buffer)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct registration *registration = &buffer->registration;
	unsigned flags = CU_MEMHOSTREGISTER_PORTABLE |
			 (buffer->read_only ? CU_MEMHOSTREGISTER_READ_ONLY : 0);

	pthread_mutex_lock(&lock);
	if (!registration->owner) {
		registration->owner = cuda;
		registration->error = IN_CONTEXT(
			cuda,
			api.cuMemHostRegister_v2(lt_buffer_data(buffer),
						 max64((int64_t)lt_buffer_size(buffer), 1), flags));
		registration->end = registration->error ? NULL : unregister;
	}
	pthread_mutex_unlock(&lock);
	return registration->error;
}

static bool try_to_pin(const struct device *device, lt_buffer *buffer)
{
	return !gpu_is_off_limits() && !register_once(cuda_of(device->gpu), buffer);
}

static lt_status pin(const char *op, const struct device *device, lt_buffer *buffer)
{
	TRY(gpu_check_usable(op, device));
	return cuda_check(op, device, register_once(cuda_of(device->gpu), buffer));
}

static void *stream_handle(const struct device *device)
{
	return cuda_of(device->gpu)->compute;
}

const struct device_memory cuda_memory = {
	.allocate = gpu_allocate,
	.free = gpu_free,
	.manage_cache = gpu_manage_cache,
	.upload = upload,
	.download = download,
	.synchronize = synchronize,
	.try_synchronize = try_synchronize,
	.is_idle = is_idle,
	.check_range = gpu_check_range,
	.pin = pin,
	.try_to_pin = try_to_pin,
	.stream_handle = stream_handle,
};
