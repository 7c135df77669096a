/* SPDX-License-Identifier: MIT */
/* The parts of a model's configuration, in Triton's forms, that say what is served. */
#ifndef SERVER_CONFIG_H
#define SERVER_CONFIG_H

#include <limits.h>

#include "base.h"

struct config {
	bool is_given;		 /* false if there is none, and the rest are the defaults */
	int64_t max_batch;	 /* -1 for the server's --batch */
	int64_t version;	 /* the highest of a `specific` policy, or -1 for the newest */
	char file[NAME_MAX + 1]; /* in the folder of each version */
};

#define DEFAULT_CONFIG ((struct config){ false, -1, -1, "model.onnx" })

/* These leave whatever the configuration does not give as it is. The first reads a config.pbtxt. */
bool read_config_text(const struct text *text, struct config *config, struct failure *failure);

/* Reads the JSON body of a request to load a model. */
bool read_load_request(const struct text *json, struct config *config, struct failure *failure);

#endif
