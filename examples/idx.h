/* SPDX-License-Identifier: MIT */
/* Reads labelled 28 x 28 images from the IDX files of Fashion-MNIST. */
#ifndef IDX_H
#define IDX_H

#include <libtensor/tensor.h>

#define SIDE 28
#define CLASSES 10

struct dataset {
	lt_tensor *images; /* u8 [count, SIDE, SIDE] */
	lt_tensor *labels; /* u8 [count] */
};

/*
 * `part` is "train" or "t10k", and the files may be gzipped. A bad file ends the program with a
 * message.
 */
struct dataset read_dataset(const char *folder, const char *part);

#endif
