/* SPDX-License-Identifier: MIT */
/* timm/resnet18.a1_in1k, with each batch norm folded into the convolution before it. */
#include "../common.h"
#include "loader.h"

#define BLOCKS 8 /* two to a stage */
#define NORM_EPSILON 1e-5

struct convolution {
	lt_tensor *filters; /* [out, height, width, in]: the channels are last, as in the images */
	lt_tensor *bias;
	int64_t stride;
};

struct block {
	struct convolution first, second;
	struct convolution shortcut; /* only where the block halves the image */
};

struct resnet {
	struct model model;
	lt_tensor *mean, *deviation;
	struct convolution stem;
	struct block blocks[BLOCKS];
	lt_tensor *class_weight, *class_bias;
};

static lt_tensor *channels_first(const lt_tensor *x)
{
	return lt_permute(x, LT_AXES(0, 3, 1, 2));
}

static lt_tensor *convolve(const lt_tensor *x, struct convolution with)
{
	int64_t padding = lt_dim(with.filters, 1) / 2;

	return lt_conv2d(
		x, channels_first(with.filters), with.bias,
		LT_CONV(.stride = { with.stride, with.stride }, .padding = { padding, padding }));
}

static lt_tensor *run_block(const lt_tensor *x, const struct block *block)
{
	lt_tensor *update = convolve(lt_relu(convolve(x, block->first)), block->second);

	return lt_relu(lt_add(update, block->shortcut.filters ? convolve(x, block->shortcut) : x));
}

static lt_tensor *forward(const struct model *model, const lt_tensor *pixels,
			  const lt_tensor *lengths)
{
	const struct resnet *net = (const struct resnet *)model;
	lt_tensor *x = channels_first(lt_div(lt_sub(pixels, net->mean), net->deviation));

	x = lt_max_pool2d(lt_relu(convolve(x, net->stem)),
			  LT_MAX_POOL(.kernel = { 3, 3 }, .stride = { 2, 2 }, .padding = { 1, 1 }));
	for (int i = 0; i < BLOCKS; i++)
		x = run_block(x, &net->blocks[i]);
	return lt_linear(lt_mean(x, LT_AXES(2, 3), false), net->class_weight, net->class_bias);
}

static struct convolution load_convolution(struct loader *loader, const char *name,
					   const char *norm, lt_shape shape, int64_t stride)
{
	lt_tensor *weight = read_weight(loader, NAMED("%s.weight", name), shape);
	lt_shape channels = LT_SHAPE(lt_dim(weight, 0));
	lt_tensor *gain = read_weight(loader, NAMED("%s.weight", norm), channels);
	lt_tensor *bias = read_weight(loader, NAMED("%s.bias", norm), channels);
	lt_tensor *mean = read_weight(loader, NAMED("%s.running_mean", norm), channels);
	lt_tensor *variance = read_weight(loader, NAMED("%s.running_var", norm), channels);
	lt_tensor *scale = lt_div(gain, lt_sqrt(lt_add(variance, lt_float(NORM_EPSILON))));

	skip_weight(loader, NAMED("%s.num_batches_tracked", norm));
	weight = lt_mul(weight, lt_unsqueeze(scale, LT_AXES(1, 2, 3)));
	return (struct convolution){ keep_weight(loader, lt_permute(weight, LT_AXES(0, 2, 3, 1))),
				     keep_weight(loader, lt_sub(bias, lt_mul(mean, scale))),
				     stride };
}

/* A stride of 2 also doubles the channels. */
static void load_block(struct loader *loader, const char *prefix, int64_t in, int64_t stride,
		       struct block *block)
{
	int64_t out = in * stride;

	block->first = load_convolution(loader, NAMED("%s.conv1", prefix), NAMED("%s.bn1", prefix),
					LT_SHAPE(out, in, 3, 3), stride);
	block->second = load_convolution(loader, NAMED("%s.conv2", prefix), NAMED("%s.bn2", prefix),
					 LT_SHAPE(out, out, 3, 3), 1);
	if (stride > 1)
		block->shortcut = load_convolution(loader, NAMED("%s.downsample.0", prefix),
						   NAMED("%s.downsample.1", prefix),
						   LT_SHAPE(out, in, 1, 1), stride);
}

/* Keeps a constant for each colour, scaled from a fraction of full brightness to u8 pixels. */
static lt_tensor *keep_colours(struct loader *loader, const double fractions[3])
{
	lt_tensor *x = lt_from_data(fractions, LT_SHAPE(3), LT_F64, LT_PLACE(.device = "cpu"));

	return keep_weight(loader, lt_mul(x, lt_float(UINT8_MAX)));
}

struct model *load_resnet18(struct loader *loader)
{
	struct resnet *net = allocate(1, sizeof(*net));
	int64_t channels, classes;

	/* These are ImageNet's statistics, as the model's config.json gives them. */
	net->mean = keep_colours(loader, (const double[]){ 0.485, 0.456, 0.406 });
	net->deviation = keep_colours(loader, (const double[]){ 0.229, 0.224, 0.225 });
	net->stem = load_convolution(loader, "conv1", "bn1", LT_SHAPE(-1, 3, 7, 7), 2);
	channels = lt_numel(net->stem.bias);
	for (int i = 0; i < BLOCKS; i++) {
		int64_t stride = i && i % 2 == 0 ? 2 : 1;

		load_block(loader, NAMED("layer%d.%d", i / 2 + 1, i % 2), channels, stride,
			   &net->blocks[i]);
		channels *= stride;
	}
	net->class_weight =
		keep_weight(loader, read_weight(loader, "fc.weight", LT_SHAPE(-1, channels)));
	classes = lt_dim(net->class_weight, 0);
	net->class_bias = keep_weight(loader, read_weight(loader, "fc.bias", LT_SHAPE(classes)));
	net->model = (struct model){ .outputs = classes, .forward = forward };
	return &net->model;
}
