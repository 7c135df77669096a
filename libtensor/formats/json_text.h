/* SPDX-License-Identifier: MIT */
/* Parsing the JSON that describes a file's tensors, within the limits of safetensors.h. */
#ifndef LT_FORMATS_JSON_TEXT_H
#define LT_FORMATS_JSON_TEXT_H

#include <jansson.h>

/* Returns a new reference, or NULL with an error, which calls the text by `what`. */
json_t *parse_json_object(const char *op, const char *what, const char *text, size_t bytes);

#endif
