/* SPDX-License-Identifier: MIT */
/* This file replaces the others in a build that lacks libnvme's headers. No engine can exist. */
#include "disk/nvme/nvme.h"

static lt_status refuse(void)
{
	return lt_error_set(LT_ERR_UNAVAILABLE,
			    "this build has no NVMe driver (install libnvme-dev, and build again)");
}

int nvme_open_namespace(struct engine **engine, const char *name, int64_t timeout_ms,
			int64_t *bytes)
{
	refuse();
	return -1;
}

lt_status nvme_perform_whole(struct engine *engine, struct request *request)
{
	return refuse();
}
