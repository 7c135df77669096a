/* SPDX-License-Identifier: MIT */
/* Tensors in files. */
#ifndef LIBTENSOR_IO_H
#define LIBTENSOR_IO_H

#include <libtensor/device.h>
#include <libtensor/dict.h>

LT_BEGIN_DECLS

/*
 * Reads the file straight into tensors that own their bytes. A tensor of a dtype that the library
 * lacks, such as F8_E4M3, keeps its name in the dict: to get or save that entry is an error.
 */
LT_API lt_dict *lt_load_safetensors(const char *path, const lt_placement *place);

/* All or nothing: whatever happens, `path` holds either its old contents or the whole new file. */
LT_API lt_status lt_save_safetensors(const char *path, const lt_dict *dict);

/*
 * NumPy's format, versions 1 to 3, with the same promises. A file in Fortran order gives a
 * column-major tensor. A file is saved row-major; NumPy has no bf16, so that is an error.
 */
LT_API lt_tensor *lt_load_npy(const char *path, const lt_placement *place);
LT_API lt_status lt_save_npy(const char *path, const lt_tensor *x);

/*
 * The loaders for data larger than memory. On the device cpu, each aligned little-endian tensor
 * lies in the file's own pages, which are read when they are used; a write to it stays private. The
 * file may be replaced or deleted meanwhile. To rewrite it in place changes the tensors, or raises
 * SIGBUS.
 */
LT_API lt_dict *lt_mmap_safetensors(const char *path, const lt_placement *place);
LT_API lt_tensor *lt_mmap_npy(const char *path, const lt_placement *place);

LT_END_DECLS

#endif
