// SPDX-License-Identifier: MIT
/* The command "bench-read": how fast a reader streams a file, a disk or an NVMe namespace. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tensorctl.h"

#define ROW_BYTES 4096
#define DEFAULT_BATCH_ROWS 1024
#define BUDGET_MS 10000
#define MiB (1 << 20)

/* Any file is read as raw rows. A last row that is not whole is left out. */
static lt_status add_source(lt_reader *reader, const char *path)
{
	struct stat facts;
	int64_t rows =
		!stat(path, &facts) && S_ISREG(facts.st_mode) ? facts.st_size / ROW_BYTES : 0;

	return lt_reader_add(
		reader, 0, path,
		LT_SOURCE(.dtype = LT_U8, .row_shape = LT_SHAPE(ROW_BYTES), .rows = rows));
}

static bool measure(lt_reader *reader, const lt_reader_info *info)
{
	double start = now_ms(), elapsed = 0;
	int64_t rows = 1, bytes = 0;

	while (rows && elapsed < BUDGET_MS) {
		lt_tensor *batch;

		rows = lt_reader_next(reader, &batch, 1);
		if (rows < 0)
			return complain_of_library();
		lt_release(batch);
		bytes += rows * ROW_BYTES;
		elapsed = now_ms() - start;
	}
	printf("method: %s, %s the page cache\n", info->method, info->direct ? "past" : "through");
	printf("ring: %.1f MiB, %s\n", (double)info->ring_bytes / MiB,
	       info->pinned ? "pinned" : "not pinned (raise the limit with `ulimit -l`)");
	printf("requests: %" PRId64 " KiB, up to %" PRId64 " in flight\n",
	       info->request_bytes >> 10, info->depth);
	printf("read: %.1f MiB in %.3f s, %.0f MB/s\n", (double)bytes / MiB, elapsed / 1e3,
	       (double)bytes / elapsed / 1e3);
	return true;
}

bool run_bench_read(const struct arguments *arguments)
{
	lt_reader *reader = lt_reader_new(
		arguments->batch ?: DEFAULT_BATCH_ROWS,
		LT_READER(.device = arguments->device, .shuffle = arguments->shuffle));
	lt_reader_info info = { sizeof(info) };
	bool done = add_source(reader, arguments->words[0]) || lt_reader_get_info(reader, &info) ?
			    complain_of_library() :
			    measure(reader, &info);

	lt_reader_free(reader);
	return done;
}
