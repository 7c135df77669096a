/* SPDX-License-Identifier: MIT */
/* Tensors in files. */
#ifndef LIBTENSOR_IO_H
#define LIBTENSOR_IO_H

#include <libtensor/device.h>
#include <libtensor/dict.h>

LT_BEGIN_DECLS

/*
 * On the cpu device the tensors are mapped from the file wherever they are aligned, and a write to
 * one stays private. The file may be replaced or deleted meanwhile, but not rewritten in place.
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

LT_END_DECLS

#endif
