/* SPDX-License-Identifier: MIT */
/* Calls on /dev/tensormem. Each call opens it, so the module may be reloaded between calls. */
#include "memory/control.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/error.h"

#define CONTROL_NODE "/dev/tensormem"

bool module_is_loaded(void)
{
	return !access("/sys/class/misc/tensormem", F_OK);
}

int control_call(unsigned long request, void *arguments)
{
	int control = open(CONTROL_NODE, O_RDWR | O_CLOEXEC), result;

	/*
	 * A device node can outlast its driver. That becomes ENOENT, because ENODEV means something
	 * else when an ioctl gives it.
	 */
	if (control < 0)
		return errno == ENODEV || errno == ENXIO ? -ENOENT : -errno;
	result = ioctl(control, request, arguments);
	if (result < 0)
		result = -errno;
	close(control);
	return result;
}

bool control_is_unavailable(int error)
{
	return error == ENOENT || error == EACCES || error == EPERM || error == EMFILE ||
	       error == ENFILE;
}

lt_status control_fail(const char *op, const char *what, int error)
{
	const char *reason;

	if (error == EMFILE)
		return fail(LT_ERR_LIMIT, op,
			    "%s needs a descriptor, and the process has none to spare (raise the "
			    "limit with `ulimit -n`)",
			    what);
	if (error == EACCES || error == EPERM)
		reason = "and there is no permission to open " CONTROL_NODE " (" JOIN_THE_GROUP ")";
	else if (error != ENOENT)
		return fail_errno(error, op, CONTROL_NODE);
	else if (module_is_loaded())
		reason = "and " CONTROL_NODE " is missing here (" PASS_THE_NODE ")";
	else
		reason = "which is not loaded (" LOAD_THE_MODULE ")";
	return fail(LT_ERR_UNAVAILABLE, op, "%s needs the tensormem module, %s", what, reason);
}
