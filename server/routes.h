/* SPDX-License-Identifier: MIT */
/* The protocol's URLs. */
#ifndef SERVER_ROUTES_H
#define SERVER_ROUTES_H

#include <limits.h>

#include "base.h"

enum endpoint {
	INFER = 1,
	SERVER_LIVE,
	SERVER_READY,
	SERVER_METADATA,
	METRICS,
	MODEL_READY,
	MODEL_METADATA,
	MODEL_CONFIG,
	MODEL_STATISTICS,
	REPOSITORY_INDEX,
	MODEL_LOAD,
	MODEL_UNLOAD,
	REGION_STATUS,
	REGION_REGISTER,
	REGION_UNREGISTER,
	CUDA_STATUS,
	CUDA_UNREGISTER,
	ENDPOINT_COUNT
};

struct route {
	enum endpoint endpoint;
	const char *methods;	 /* those that the endpoint allows */
	char name[NAME_MAX + 1]; /* of a model or a region; "" if the URL has none */
	int64_t version;	 /* -1 if the URL has none */
};

/* `path` still has its escapes, so that an escaped slash is no separator. */
bool find_route(const char *method, const char *path, struct route *route, struct failure *failure);

/* A name is printable, and can only be that of an entry of one folder. */
bool is_valid_name(const char *name);

#endif
