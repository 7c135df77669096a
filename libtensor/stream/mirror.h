/* SPDX-License-Identifier: MIT */
/*
 * The host's copy of a storage that only a GPU can reach. Once it is lent for writing, the caller
 * may write at any time and unseen, so from then on it is kept in step with every use.
 */
#ifndef LT_STREAM_MIRROR_H
#define LT_STREAM_MIRROR_H

#include <libtensor/error.h>

#include "core/storage.h"

bool mirror_is_current(struct storage *storage);

/* The copy, brought up to date; or NULL. */
char *mirror_read(const char *op, struct storage *storage, bool lends);

bool mirror_is_lent(struct storage *storage);

/* Every use of the storage comes after the first of these, and every write before the second. */
lt_status mirror_before_use(const char *op, struct storage *storage);
lt_status mirror_after_write(const char *op, struct storage *storage);

void mirror_free(struct storage *storage);

#endif
