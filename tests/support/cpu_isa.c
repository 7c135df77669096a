/* SPDX-License-Identifier: MIT */
/* Tells the test runner whether this processor runs the instruction set in $LT_CPU_ISA. */
#include <stdio.h>

#include <libtensor/tensor.h>

#define SKIP_STATUS 77

int main(void)
{
	if (lt_cpu_isa())
		return 0;
	puts(lt_error_message());
	return lt_error_status() == LT_ERR_UNAVAILABLE ? SKIP_STATUS : 1;
}
