/* SPDX-License-Identifier: MIT */
/* The network. The program's error handler exits, so no call here needs a check. */
#include "network.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>

static const struct {
	const char *name;
	lt_shape shape;
	int fan_in;
} layout[PARAMETERS] = {
	[CONV1_W] = { "conv1.weight", { 4, { 16, 1, 3, 3 } }, 9 },
	[CONV1_B] = { "conv1.bias", { 1, { 16 } }, 9 },
	[CONV2_W] = { "conv2.weight", { 4, { 32, 16, 3, 3 } }, 144 },
	[CONV2_B] = { "conv2.bias", { 1, { 32 } }, 144 },
	[FC1_W] = { "fc1.weight", { 2, { 128, 1568 } }, 1568 },
	[FC1_B] = { "fc1.bias", { 1, { 128 } }, 1568 },
	[FC2_W] = { "fc2.weight", { 2, { 10, 128 } }, 128 },
	[FC2_B] = { "fc2.bias", { 1, { 10 } }, 128 },
};

struct network network_new(lt_generator *random)
{
	struct network network;

	for (int i = 0; i < PARAMETERS; i++) {
		lt_tensor *values = lt_rand(random, layout[i].shape, LT_F32, NULL);

		lt_sub_(values, lt_float(0.5));
		lt_mul_(values, lt_float(2 / sqrt(layout[i].fan_in)));
		network.parameters[i] = values;
	}
	return network;
}

static lt_tensor *conv_block(const lt_tensor *x, const lt_tensor *weight, const lt_tensor *bias)
{
	x = lt_relu(lt_conv2d(x, weight, bias, LT_CONV(.padding = { 1, 1 })));
	return lt_max_pool2d(x, LT_MAX_POOL(.kernel = { 2, 2 }));
}

lt_tensor *network_forward(const struct network *network, const lt_tensor *images)
{
	lt_tensor *const *p = network->parameters;
	lt_scope scope = lt_scope_open();
	lt_tensor *x = lt_div(lt_unsqueeze(images, LT_AXES(1)), lt_float(255));

	x = conv_block(x, p[CONV1_W], p[CONV1_B]);
	x = conv_block(x, p[CONV2_W], p[CONV2_B]);
	x = lt_relu(lt_linear(lt_flatten(x, 1, -1), p[FC1_W], p[FC1_B]));
	return lt_scope_return(scope, lt_linear(x, p[FC2_W], p[FC2_B]));
}

lt_dict *network_weights(const struct network *network)
{
	lt_dict *weights = lt_dict_new();
	lt_scope scope = lt_scope_open();

	for (int i = 0; i < PARAMETERS; i++)
		lt_dict_set(weights, layout[i].name, lt_detach(network->parameters[i]));
	lt_scope_close(scope);
	return weights;
}

void network_set_weights(struct network *network, const lt_dict *weights, const char *origin)
{
	bool recording = lt_set_grad_enabled(false);

	for (int i = 0; i < PARAMETERS; i++) {
		const char *name = layout[i].name;

		if (!lt_dict_has(weights, name))
			errx(EXIT_FAILURE, "%s: holds no tensor named %s", origin, name);
		if (!lt_shape_equal(lt_shape_of(lt_dict_get(weights, name)), layout[i].shape))
			errx(EXIT_FAILURE, "%s: %s does not have this network's shape", origin,
			     name);
		lt_copy_(network->parameters[i], lt_dict_get(weights, name));
	}
	lt_set_grad_enabled(recording);
}

void network_load(struct network *network, const char *path)
{
	lt_dict *weights = lt_load_safetensors(path, NULL);

	network_set_weights(network, weights, path);
	lt_dict_free(weights);
}

void network_save(const struct network *network, const char *path)
{
	lt_dict *weights = network_weights(network);

	lt_save_safetensors(path, weights);
	lt_dict_free(weights);
}
