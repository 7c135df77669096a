/* SPDX-License-Identifier: MIT */
/* Between disks and tensors, past the page cache: ranges of files, and batches of rows. */
#ifndef LIBTENSOR_DISK_H
#define LIBTENSOR_DISK_H

#include <libtensor/dict.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * Files are read and written through io_uring, with O_DIRECT. Where io_uring is not allowed, a few
 * threads make the calls, and where the file system lacks O_DIRECT, the page cache is used.
 */

/* Any number of threads may use a file at once. A forked child may only close it. */
typedef struct lt_file lt_file;

typedef struct lt_file_options {
	size_t size;
	bool writable; /* creates the file if it is missing, and never empties it */
	bool cached;   /* go through the page cache */
} lt_file_options;

#define LT_FILE(...) LT_OPTIONS(lt_file_options, __VA_ARGS__)

/* Opens a regular file or a block device. Ops that are queued keep it open after it is closed. */
LT_API lt_file *lt_file_open(const char *path, const lt_file_options *options);
LT_API void lt_file_close(lt_file *file);

/*
 * These are ops of the current stream. They move the row-major bytes of `x`, which may be on any
 * device, from or to any `offset`. They are ordered by their use of `x`, as any op is, and also by
 * their use of the file, as if that were one tensor. So once a queued write has failed, the later
 * ops on the file fail too. It is an error to read past the end; a write there extends the file.
 */
LT_API lt_status lt_file_read(lt_file *file, int64_t offset, lt_tensor *x);
LT_API lt_status lt_file_write(lt_file *file, int64_t offset, const lt_tensor *x);

/* Waits for the file's queued writes, reports a failure among them, and makes them durable. */
LT_API lt_status lt_file_sync(lt_file *file);

/*
 * A reader gives batches of rows from data of any size, in a fixed amount of memory. The data has
 * one or more columns, such as images and labels, with the same number of rows. Each column is made
 * of one or more sources, end to end. An epoch gives every row once, to one of the ranks.
 */
typedef struct lt_reader lt_reader;

typedef struct lt_reader_options {
	size_t size;
	const char *device; /* where the batches go; by default, the current device */
	/*
	 * Each epoch of a shuffled reader takes blocks of adjacent rows in a new order, and then
	 * mixes the rows within each window of blocks. By default a window is about 64 MiB, and has
	 * 256 blocks, so the order depends on the size of a row as well as on the seed.
	 */
	bool shuffle;
	uint64_t seed;
	int64_t block_rows, window_rows;
	/* Each of `ranks` processes gets its own rows, and all get the same number of batches. */
	int64_t rank, ranks;
	bool drop_last; /* give only full batches, and leave out the rows that remain */
	bool cached;	/* go through the page cache, which suits data that fits in it */
	/*
	 * The size of the ring: about 32 MiB by default, and at least four batches or two windows.
	 */
	int64_t ring_bytes;
	int64_t timeout_ms; /* after which an NVMe controller is reset; 30,000 by default */
} lt_reader_options;

#define LT_READER(...) LT_OPTIONS(lt_reader_options, __VA_ARGS__)

LT_API lt_reader *lt_reader_new(int64_t batch_size, const lt_reader_options *options);
LT_API void lt_reader_free(lt_reader *reader);

typedef struct lt_source_options {
	size_t size;
	const char *name; /* which tensor of a safetensors file, if it has several */
	/* With a dtype the file has no header, and holds little-endian rows of this shape. */
	lt_dtype dtype;
	lt_shape row_shape;
	int64_t offset; /* where the file or the raw rows begin, as on a disk that holds several */
	int64_t rows;	/* take only this many rows; by default, all */
} lt_source_options;

#define LT_SOURCE(...) LT_OPTIONS(lt_source_options, __VA_ARGS__)

/*
 * Appends the rows of an npy, safetensors or raw file to a column. Columns are numbered from 0, and
 * a column's sources must agree in dtype and in the shape of a row. Add all the sources before any
 * other use of the reader. It is an error if a file changes afterwards.
 *
 * `path` may be a block device, or an NVMe namespace whose controller is bound to the tensormem
 * module: "nvme:0000:00:06.0", or "nvme:0000:00:06.0/2" for another namespace than 1. A reader
 * takes either files or the namespaces of one controller. It drives the controller itself, without
 * system calls, and never writes to it.
 */
LT_API lt_status lt_reader_add(lt_reader *reader, size_t column, const char *path,
			       const lt_source_options *options);

/*
 * Stores the next batch in `batch`, a new tensor for each of the `count` columns, and returns its
 * number of rows. After an epoch's last batch it returns 0 once, and then goes on to the next
 * epoch. On failure it returns -1, and the next call tries the same batch again.
 *
 * A batch is yours to keep and to change. It lies in the ring's pinned memory, unless it has to be
 * gathered, or half of the ring is still held by earlier batches.
 */
LT_API int64_t lt_reader_next(lt_reader *reader, lt_tensor **batch, size_t count);

/* Makes `batch` of `epoch` the next one. Both count from 0. */
LT_API lt_status lt_reader_seek(lt_reader *reader, int64_t epoch, int64_t batch);

typedef struct lt_reader_info {
	size_t size;	       /* set by the caller, to sizeof(lt_reader_info) */
	int64_t rows;	       /* of all the ranks together */
	int64_t batches;       /* that each rank gets in an epoch */
	int64_t epoch, batch;  /* which come next */
	int64_t ring_bytes;    /* the memory that it reads into */
	int64_t request_bytes; /* the usual size of a read */
	int64_t depth;	       /* the most reads that are in flight */
	const char *method;    /* "io_uring", "threads" or "nvme" */
	bool direct;	       /* every source bypasses the page cache */
	bool pinned;	       /* false if the memlock limit is too low for the ring */
} lt_reader_info;

LT_API lt_status lt_reader_get_info(lt_reader *reader, lt_reader_info *info);

/*
 * These save and restore a reader's place, by the rules in state.h. The entries are the u64 "seed",
 * and the i64 "epoch" and "batch". The i64 "rows", "batch_size", "ranks", "drop_last", "block_rows"
 * and "window_rows" (0 unless shuffled) must fit the reader. All the ranks have the same state.
 */
LT_API lt_status lt_reader_get_state(lt_reader *reader, lt_dict *dict, const char *prefix);
LT_API lt_status lt_reader_set_state(lt_reader *reader, const lt_dict *dict, const char *prefix);

LT_END_DECLS

#endif
