/* SPDX-License-Identifier: MIT */
/* A model's configuration, in Triton's forms. Only `max_batch_size` is read. */
#ifndef SERVER_CONFIG_H
#define SERVER_CONFIG_H

#include "base.h"

/* These leave `max_batch` as it is if the configuration does not give it. */
bool read_config_text(const char *text, int64_t *max_batch, struct failure *failure);

/* Reads the JSON body of a request to load a model. */
bool read_load_request(const struct text *json, int64_t *max_batch, struct failure *failure);

#endif
