/* SPDX-License-Identifier: MIT */
/*
 * Each allocation of the CUDA back end may fail. It runs on the stand-in: `make test-gpu-faults`.
 */
#include <dlfcn.h>

#include "fault_sweep.h"
#include "system.h"

CHILD_TEST(each_allocation_for_a_gpu_may_fail)
{
	/*
	 * Short of memory, the loader would pass over the stand-in, and might find a real toolkit.
	 */
	assert_true(dlopen("libcuda.so.1", RTLD_LAZY) && dlopen("libnvrtc.so.13", RTLD_LAZY) &&
		    dlopen("libcublasLt.so.13", RTLD_LAZY));
	setenv("LT_NUM_THREADS", "1", 1);
	assert_made(lt_default_stream("cpu"));
	sweep(gpu_steps, true);
}
