/* SPDX-License-Identifier: MIT */
/*
 * A small convolutional network for 28 x 28 images. Its weights have PyTorch's names and layouts.
 */
#ifndef NETWORK_H
#define NETWORK_H

#include <libtensor/tensor.h>

enum { CONV1_W, CONV1_B, CONV2_W, CONV2_B, FC1_W, FC1_B, FC2_W, FC2_B, PARAMETERS };

struct network {
	lt_tensor *parameters[PARAMETERS];
};

struct network network_new(lt_generator *random);

/* Takes u8 images [count, 28, 28], and returns logits [count, 10]. */
lt_tensor *network_forward(const struct network *network, const lt_tensor *images);

/*
 * network_weights() returns a new dict of views of the parameters. network_set_weights() copies
 * from a dict, which its errors call `origin`.
 */
lt_dict *network_weights(const struct network *network);
void network_set_weights(struct network *network, const lt_dict *weights, const char *origin);

void network_load(struct network *network, const char *path);
void network_save(const struct network *network, const char *path);

#endif
