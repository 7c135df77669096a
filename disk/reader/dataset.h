/* SPDX-License-Identifier: MIT */
/* The data that a reader reads: columns, each made of shards. A shard is one source's rows. */
#ifndef LT_DISK_DATASET_H
#define LT_DISK_DATASET_H

#include <sys/stat.h>

#include "disk/engine/engine.h"

/* A data set may have far more files than a process may keep open. */
#define MAX_OPEN_SHARDS 64

struct shard {
	char *path;	   /* absolute, so that it can be opened again */
	int64_t first_row; /* within its column */
	int64_t rows;
	int64_t offset; /* of its first row in the file */
	bool big_endian, is_direct;
	struct stat facts; /* as they were when it was added; all zeros for an NVMe namespace */
	int handle;	   /* as a request has it, or -1 while the file is closed */
	int in_flight;
};

struct column {
	lt_dtype dtype;
	lt_shape shape; /* the first extent counts the rows of all the shards */
	int64_t row_bytes;
	struct shard **shards; /* none of them is empty */
	size_t shard_count, shard_room;
};

struct dataset {
	bool is_cached;
	int64_t timeout_ms;
	struct column *columns;
	size_t column_count;
	struct engine *nvme; /* NULL unless the sources are NVMe namespaces */
	struct shard *open_shards[MAX_OPEN_SHARDS];
	size_t next_to_close;
};

/* `index` is a column's, or the next new one's. After a failure the data set is as it was. */
lt_status dataset_add(const char *op, struct dataset *dataset, size_t index, const char *path,
		      const lt_source_options *options);
void dataset_free(struct dataset *dataset);

/*
 * Opens the shard's file if it is closed, and returns 0 or an errno value. EBUSY means that too
 * many files have reads in flight. It records no error, because the rows may never be asked for.
 */
int dataset_open_shard(struct dataset *dataset, struct shard *shard);

/* Returns 0 if the file is as it was when it was added, and otherwise a request's error. */
int shard_check_unchanged(const struct shard *shard);

struct shard *column_shard_at(const struct column *column, int64_t row);

/* Returns the most shards that any run of `rows` rows lies in. */
int64_t column_most_shards(const struct column *column, int64_t rows);

#endif
