// SPDX-License-Identifier: MIT
/* Allocates a buffer for each NODE and BYTES in its arguments, and waits until its input ends. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include <tensormem.h>

int main(int argc, char **argv)
{
	int control = open("/dev/tensormem", O_RDWR);

	for (int i = 1; i + 1 < argc; i += 2) {
		struct tensormem_allocate request = {
			.size = sizeof(request),
			.node = atoi(argv[i]),
			.length = atoll(argv[i + 1]),
		};

		if (ioctl(control, TENSORMEM_ALLOCATE, &request) < 0)
			err(1, "allocate");
	}
	puts("ready");
	fflush(stdout);
	return getchar() != EOF;
}
