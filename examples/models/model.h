/* SPDX-License-Identifier: MIT */
/* Published models, read from their safetensors files and run on any device. */
#ifndef EXAMPLES_MODEL_H
#define EXAMPLES_MODEL_H

#include <libtensor/tensor.h>

#define MODEL_NAMES "minilm or resnet18"
#define IMAGE_SIDE 224
#define IMAGE_BYTES ((size_t)IMAGE_SIDE * IMAGE_SIDE * 3)

struct model {
	const char *name;
	int64_t vocabulary, max_tokens; /* both 0 if it takes images */
	int64_t outputs;

	/*
	 * This takes i32 token ids [batch, tokens] and their i32 lengths [batch], or u8 RGB pixels
	 * [batch, IMAGE_SIDE, IMAGE_SIDE, 3] and LT_NONE. It returns f32 [batch, outputs]. It can
	 * be captured, and leaves its temporaries in the caller's scope.
	 */
	lt_tensor *(*forward)(const struct model *model, const lt_tensor *input,
			      const lt_tensor *lengths);
	lt_dict *tensors; /* holds all that forward() uses */
};

enum weights {
	WEIGHTS_COPIED, /* copied and frozen: runs are faster, and the file may change */
	WEIGHTS_MAPPED, /* mapped where possible: the first run starts sooner */
};

/* If the file is not that model's, this says which tensor is wrong and ends the program. */
struct model *model_load(const char *name, const char *path, const char *device,
			 enum weights weights);
void model_free(struct model *model);

#endif
