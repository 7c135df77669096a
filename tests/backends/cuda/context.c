/* SPDX-License-Identifier: MIT */
/* The stand-in's GPUs and their contexts. */
#include <pthread.h>
#include <stdio.h>

#include "stand_in.h"

#define DEEPEST 8

struct stand_in stand_in = { .capability = 80 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[GPUS] = { { 0 }, { 1 } };
static bool is_initialized;
static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;

CUcontext enter(void)
{
	pthread_mutex_lock(&lock);
	return depth ? stack[depth - 1] : NULL;
}

void leave(CUcontext *unused)
{
	pthread_mutex_unlock(&lock);
}

CUresult cuInit(unsigned flags)
{
	is_initialized |= !flags;
	return flags ? CUDA_ERROR_INVALID_VALUE : 0;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = 13000;
	return 0;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	*text = error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access" : NULL;
	return *text ? 0 : CUDA_ERROR_INVALID_VALUE;
}

static CUresult check_device(CUdevice device)
{
	if (!is_initialized)
		return CUDA_ERROR_NOT_INITIALIZED;
	return device < 0 || device >= GPUS ? CUDA_ERROR_INVALID_DEVICE : 0;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = GPUS;
	return check_device(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	snprintf(name, size, "stand-in");
	return check_device(device);
}

CUresult cuDeviceGetPCIBusId(char *address, int size, CUdevice device)
{
	snprintf(address, size, "FFFF:FF:%02X.0", device);
	return check_device(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
		*value = 3;
	else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
		*value = stand_in.capability / 10;
	else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
		*value = stand_in.capability % 10;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return check_device(device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
	*bytes = GPU_BYTES;
	return check_device(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	if (check_device(device))
		return check_device(device);
	*context = &contexts[device];
	enter();
	stand_in.objects++;
	leave(NULL);
	return 0;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
	enter();
	stand_in.objects--;
	leave(NULL);
	return check_device(device);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
	if (!context || depth == DEEPEST)
		return CUDA_ERROR_INVALID_CONTEXT;
	stack[depth++] = context;
	return 0;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	*context = stack[--depth];
	return 0;
}
