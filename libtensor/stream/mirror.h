/* SPDX-License-Identifier: MIT */
/*
 * A mirror is the host's copy of a storage that only a GPU can reach. Once lt_mutable_data() has
 * lent the mirror, the program may write to it at any time. From then on it is uploaded before
 * every use of the storage, and downloaded after every write.
 */
#ifndef LT_STREAM_MIRROR_H
#define LT_STREAM_MIRROR_H

#include <libtensor/error.h>

#include "core/storage.h"

bool mirror_is_current(struct storage *storage);

/*
 * Brings the copy up to date and returns it, or NULL on failure. With `lends`, the caller may write
 * to it.
 */
char *mirror_read(const char *op, struct storage *storage, bool lends);

bool mirror_is_lent(struct storage *storage);

/*
 * These keep a lent mirror in step. Call the first before every use of the storage, and the second
 * after every write.
 */
lt_status mirror_before_use(const char *op, struct storage *storage);
lt_status mirror_after_write(const char *op, struct storage *storage);

void mirror_free(struct storage *storage);

#endif
