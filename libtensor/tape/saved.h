/* SPDX-License-Identifier: MIT */
/* The values that a node keeps for its gradient rule. */
#ifndef LT_TAPE_SAVED_H
#define LT_TAPE_SAVED_H

#include "tape/node.h"

lt_status save_value(const char *op, struct saved *saved, const lt_tensor *x);
void free_value(struct saved *saved);

/* Fails if one of the node's saved values has been freed, or written since it was saved. */
lt_status check_saved(const struct node *node);

#endif
