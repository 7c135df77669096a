/* SPDX-License-Identifier: MIT */
/* Tensors in files. */
#ifndef LIBTENSOR_IO_H
#define LIBTENSOR_IO_H

#include <libtensor/device.h>
#include <libtensor/dict.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 * Reads the file straight into tensors that own their bytes. Floats of 8 bits become bf16, which
 * holds them exactly. A tensor of another dtype that the library lacks, such as C64, keeps its name
 * in the dict, but it is an error to get or save that entry.
 */
LT_API lt_dict *lt_load_safetensors(const char *path, const lt_placement *place);

/* The save is atomic: whatever happens, `path` holds its old contents or the whole new file. */
LT_API lt_status lt_save_safetensors(const char *path, const lt_dict *dict);

/*
 * These read and write NumPy's format, versions 1 to 3. As with safetensors, the tensor owns its
 * bytes and the save is atomic. A file in Fortran order gives a column-major tensor, but a file is
 * always saved row-major. Saving bf16 is an error, because NumPy lacks it.
 */
LT_API lt_tensor *lt_load_npy(const char *path, const lt_placement *place);
LT_API lt_status lt_save_npy(const char *path, const lt_tensor *x);

/*
 * These load data that may be larger than memory. On the device cpu, each aligned little-endian
 * tensor lies in the file's own pages, which are read when they are used. A write to such a tensor
 * does not reach the file. The file may be replaced or deleted meanwhile, but rewriting it in place
 * changes the tensors, or raises SIGBUS.
 */
LT_API lt_dict *lt_mmap_safetensors(const char *path, const lt_placement *place);
LT_API lt_tensor *lt_mmap_npy(const char *path, const lt_placement *place);

typedef struct lt_load_options {
	size_t size;
	/* If this is given, only these tensors are read, and each must be there. */
	const char *const *names;
	size_t name_count;
	bool mmap; /* as lt_mmap_safetensors(); npz is read all the same */
} lt_load_options;

#define LT_LOAD(...) LT_OPTIONS(lt_load_options, __VA_ARGS__)

/*
 * Works like lt_load_safetensors() for any file of named tensors: safetensors, npz, or the index of
 * sharded safetensors, whose name ends in ".json". For a folder it takes the one such index there,
 * or else the one safetensors file. On the device "fake" it reads only the names and the shapes.
 */
LT_API lt_dict *lt_load_dict(const char *path, const lt_placement *place,
			     const lt_load_options *options);

/* Writes NumPy's archive of npy files, atomically. It has no place for metadata. */
LT_API lt_status lt_save_npz(const char *path, const lt_dict *dict, bool compressed);

/*
 * Fills tensors[i] with the bytes at offsets[i] of an open file, on all the threads. It is for
 * formats that the program parses itself. The tensors are contiguous, are on the CPU, and do not
 * overlap. The file's position stays as it is. After a failure some tensors may have been written.
 */
LT_API lt_status lt_read_into(int fd, lt_tensor *const *tensors, const int64_t *offsets,
			      size_t count);

/* Where a tensor's elements lie in a file, and how they are stored. */
typedef struct lt_stored_tensor {
	size_t size; /* set by the caller, to sizeof(lt_stored_tensor) */
	lt_dtype dtype;
	lt_shape shape;
	int64_t offset;	    /* of the first element */
	int64_t file_bytes; /* the size of the whole file, according to its header */
	bool big_endian;
	bool column_major;
} lt_stored_tensor;

/* Reads exactly `bytes` bytes, or fails with `return lt_error_set(...)`. */
typedef lt_status lt_read_function(void *data, size_t bytes, int64_t offset, void *context);

/*
 * Finds a tensor in an npy or safetensors file, for a program that reads the elements itself. The
 * file lies at the start of the `bytes` that `read` can reach, and only its header is read. `name`
 * chooses among the tensors of safetensors, and may be NULL if there is only one. npy ignores it.
 */
LT_API lt_status lt_locate_tensor(lt_read_function *read, void *context, int64_t bytes,
				  const char *name, lt_stored_tensor *stored);

LT_END_DECLS

#endif
