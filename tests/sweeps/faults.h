/* SPDX-License-Identifier: MIT */
/* Making one heap allocation, or one system call, of this process fail. */
#ifndef LT_TESTS_FAULTS_H
#define LT_TESTS_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>

#define SYSTEM_CALLS 512

/* What a fault may strike, apart from the system call of some number. */
enum { ALLOCATION = SYSTEM_CALLS, FAULT_KINDS, EVERY_SYSTEM_CALL = FAULT_KINDS };

struct fault {
	int kind;
	long ordinal;	      /* among those of its kind, from 1; with 0 they are only counted */
	bool spares_stand_in; /* which is a test's, and does not check its allocations */

	atomic_long seen[FAULT_KINDS];
	atomic_bool has_struck;
};

/* Once in a process, and before the thread that is to suffer starts. */
void prepare_fault(struct fault *given);

/* For the calling thread and those that it starts. False if the kernel cannot do it. */
bool arm_fault(void);
void disarm_fault(void);

/* It grows with the heap that is in use. */
long heap_in_use(void);

#endif
