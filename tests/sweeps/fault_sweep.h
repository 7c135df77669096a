/* SPDX-License-Identifier: MIT */
/*
 * A program is run in a new process with one allocation, or one system call, failing, for each in
 * turn. Every step must give its usual result or an error, and leave its file whole. Then the same
 * process must get all of it right, hold no more than usual, and have printed nothing.
 */
#ifndef LT_TESTS_FAULT_SWEEP_H
#define LT_TESTS_FAULT_SWEEP_H

#include "fault_steps.h"

/* Call this from a CHILD_TEST(). TEST_SHOW_OUTPUT=1 shows what the processes print. */
void sweep(const struct step *program, bool of_allocations);

#endif
