/* SPDX-License-Identifier: MIT */
/* Making one heap allocation, or one system call, of this process fail. */
#ifndef LT_TESTS_FAULTS_H
#define LT_TESTS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

#define SYSTEM_CALLS 512

/* A fault's kind is one of these, or the number of a system call. */
enum { ALLOCATION = SYSTEM_CALLS, FAULT_KINDS, EVERY_SYSTEM_CALL = FAULT_KINDS };

struct fault {
	int kind;
	/*
	 * This says which call of that kind fails, counting from 1. With 0, calls are only counted.
	 */
	long ordinal;
	/*
	 * The CUDA stand-in is test code that does not check its allocations, so it can be spared.
	 */
	bool spares_stand_in;

	atomic_long seen[FAULT_KINDS];
	atomic_bool has_struck;
};

/* Call this once in a process, before starting the thread that will meet the fault. */
void prepare_fault(struct fault *given);

/*
 * Arms the fault for the calling thread and those that it starts. Returns false if the kernel
 * cannot do that.
 */
bool arm_fault(void);
void disarm_fault(void);

/* Returns a number that grows with the heap in use: bytes under ASan, and otherwise blocks. */
long heap_in_use(void);

#endif
