/* SPDX-License-Identifier: MIT */
#include "routes.h"

#define GET "GET, HEAD"
#define POST "POST"

/* "*" stands for a name, and "#" for an optional "/versions/N". */
static const struct {
	const char *pattern, *methods;
	enum endpoint endpoint;
} routes[] = {
	{ "/v2/models/*#/infer", POST, INFER },
	{ "/v2/health/live", GET, SERVER_LIVE },
	{ "/v2/health/ready", GET, SERVER_READY },
	{ "/v2", GET, SERVER_METADATA },
	{ "/metrics", GET, METRICS },
	{ "/v2/models/stats", GET, MODEL_STATISTICS },
	{ "/v2/models/*#/stats", GET, MODEL_STATISTICS },
	{ "/v2/models/*#/ready", GET, MODEL_READY },
	{ "/v2/models/*#/config", GET, MODEL_CONFIG },
	{ "/v2/models/*#", GET, MODEL_METADATA },
	{ "/v2/repository/index", POST, REPOSITORY_INDEX },
	{ "/v2/repository/models/*/load", POST, MODEL_LOAD },
	{ "/v2/repository/models/*/unload", POST, MODEL_UNLOAD },
	{ "/v2/systemsharedmemory/status", GET, REGION_STATUS },
	{ "/v2/systemsharedmemory/region/*/status", GET, REGION_STATUS },
	{ "/v2/systemsharedmemory/region/*/register", POST, REGION_REGISTER },
	{ "/v2/systemsharedmemory/unregister", POST, REGION_UNREGISTER },
	{ "/v2/systemsharedmemory/region/*/unregister", POST, REGION_UNREGISTER },
	/* CUDA's regions cannot be registered, but clients list and clear them as they start. */
	{ "/v2/cudasharedmemory/status", GET, CUDA_STATUS },
	{ "/v2/cudasharedmemory/unregister", POST, CUDA_UNREGISTER },
};

bool is_valid_name(const char *name)
{
	return *name && *name != '.' && strlen(name) <= NAME_MAX && !strchr(name, '/') &&
	       is_printable(name);
}

/* Moves `path` past one segment. A segment that is too long, or has a null, becomes "". */
static void take_segment(const char **path, char segment[NAME_MAX + 1])
{
	size_t length = strcspn(*path, "/");
	char escaped[3 * NAME_MAX + 1];

	*segment = 0;
	if (length < sizeof(escaped)) {
		size_t unescaped;

		*(char *)mempcpy(escaped, *path, length) = 0;
		unescaped = MHD_http_unescape(escaped);
		if (unescaped <= NAME_MAX && unescaped == strlen(escaped))
			memcpy(segment, escaped, unescaped + 1);
	}
	*path += length;
}

static bool matches(const char *pattern, const char *path, struct route *route)
{
	static const char versions[] = "/versions/";
	char number[NAME_MAX + 1];

	*route->name = 0;
	route->version = -1;
	for (; *pattern; pattern++) {
		if (*pattern == '*') {
			take_segment(&path, route->name);
		} else if (*pattern != '#') {
			if (*path++ != *pattern)
				return false;
		} else if (!strncmp(path, versions, strlen(versions))) {
			path += strlen(versions);
			take_segment(&path, number);
			if (!read_count(number, &route->version))
				return false;
		}
	}
	return !*path || same_text(path, "/");
}

bool find_route(const char *method, const char *path, struct route *route, struct failure *failure)
{
	const char *methods = same_text(method, "GET") || same_text(method, "HEAD") ? GET : method;

	for (size_t i = 0; i < ARRAY_SIZE(routes); i++) {
		if (!matches(routes[i].pattern, path, route))
			continue;
		route->endpoint = routes[i].endpoint;
		route->methods = routes[i].methods;
		if (!same_text(methods, route->methods))
			return refuse(failure, WRONG_METHOD, "this URL takes %s", route->methods);
		if (strchr(routes[i].pattern, '*') && !is_valid_name(route->name))
			return invalid(failure,
				       "a name is 1 to 255 bytes of printable UTF-8, with no "
				       "slash and no dot at its start");
		return true;
	}
	return refuse(failure, NOT_FOUND, "the server has no such URL");
}
