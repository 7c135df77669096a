/* SPDX-License-Identifier: MIT */
/* sentence-transformers/all-MiniLM-L6-v2: a BERT encoder, mean pooling and normalization. */
#include <err.h>
#include <stdlib.h>

#include "../common.h"
#include "loader.h"

#define LAYERS 6
#define HEADS 12
#define NORM_EPSILON 1e-12
#define WORDS "embeddings.word_embeddings.weight"

struct affine {
	lt_tensor *weight, *bias;
};

struct layer {
	struct affine query, key, value, attention_output, attention_norm, intermediate, output,
		output_norm;
};

struct minilm {
	struct model model;
	lt_tensor *words, *positions;
	lt_tensor *indices; /* 0, 1, 2 and so on */
	struct affine embedding_norm;
	struct layer layers[LAYERS];
};

static lt_tensor *dense(const lt_tensor *x, struct affine with)
{
	return lt_linear(x, with.weight, with.bias);
}

static lt_tensor *normalize(const lt_tensor *x, struct affine with)
{
	return lt_layer_norm(x, lt_shape_of(with.weight), with.weight, with.bias, NORM_EPSILON);
}

static lt_tensor *project(const lt_tensor *x, struct affine with)
{
	lt_shape by_head = LT_SHAPE(lt_dim(x, 0), lt_dim(x, 1), HEADS, -1);

	return lt_transpose(lt_view(dense(x, with), by_head), 1, 2);
}

static lt_tensor *attend(const lt_tensor *x, const struct layer *layer, const lt_tensor *mask)
{
	lt_tensor *heads =
		lt_scaled_dot_product_attention(project(x, layer->query), project(x, layer->key),
						project(x, layer->value), mask, NULL);

	return lt_flatten(lt_transpose(heads, 1, 2), 2, 3);
}

static lt_tensor *encode(const lt_tensor *x, const struct layer *layer, const lt_tensor *mask)
{
	lt_tensor *update = dense(attend(x, layer, mask), layer->attention_output);

	x = normalize(lt_add(x, update), layer->attention_norm);
	update = dense(lt_gelu(dense(x, layer->intermediate)), layer->output);
	return normalize(lt_add(x, update), layer->output_norm);
}

/* The sum points the same way as the mean, so it need not be divided by the length. */
static lt_tensor *pool(const lt_tensor *x, const lt_tensor *is_token)
{
	lt_tensor *sum = lt_sum(lt_where(lt_unsqueeze(is_token, LT_AXES(2)), x, lt_float(0)),
				LT_AXES(1), false);
	lt_tensor *norm = lt_sqrt(lt_sum(lt_square(sum), LT_AXES(1), true));

	return lt_div(sum, lt_maximum(norm, lt_float(NORM_EPSILON)));
}

static lt_tensor *forward(const struct model *model, const lt_tensor *ids, const lt_tensor *lengths)
{
	const struct minilm *net = (const struct minilm *)model;
	int64_t tokens = lt_dim(ids, 1);
	lt_tensor *is_token =
		lt_lt(lt_slice(net->indices, 0, 0, tokens, 1), lt_unsqueeze(lengths, LT_AXES(1)));
	lt_tensor *x = lt_add(lt_embedding(ids, net->words, NULL),
			      lt_slice(net->positions, 0, 0, tokens, 1));

	x = normalize(x, net->embedding_norm);
	for (int i = 0; i < LAYERS; i++)
		x = encode(x, &net->layers[i], lt_unsqueeze(is_token, LT_AXES(1, 2)));
	return pool(x, is_token);
}

static struct affine load_affine(struct loader *loader, const char *prefix, const char *name,
				 lt_shape shape)
{
	lt_tensor *weight = read_weight(loader, NAMED("%s.%s.weight", prefix, name), shape);
	lt_tensor *bias =
		read_weight(loader, NAMED("%s.%s.bias", prefix, name), LT_SHAPE(lt_dim(weight, 0)));

	return (struct affine){ keep_weight(loader, weight), keep_weight(loader, bias) };
}

static void load_layer(struct loader *loader, const char *prefix, int64_t width,
		       struct layer *layer)
{
	lt_shape square = LT_SHAPE(width, width);

	layer->query = load_affine(loader, prefix, "attention.self.query", square);
	layer->key = load_affine(loader, prefix, "attention.self.key", square);
	layer->value = load_affine(loader, prefix, "attention.self.value", square);
	layer->attention_output = load_affine(loader, prefix, "attention.output.dense", square);
	layer->attention_norm =
		load_affine(loader, prefix, "attention.output.LayerNorm", LT_SHAPE(width));
	layer->intermediate =
		load_affine(loader, prefix, "intermediate.dense", LT_SHAPE(-1, width));
	layer->output = load_affine(loader, prefix, "output.dense",
				    LT_SHAPE(width, lt_dim(layer->intermediate.weight, 0)));
	layer->output_norm = load_affine(loader, prefix, "output.LayerNorm", LT_SHAPE(width));
}

struct model *load_minilm(struct loader *loader)
{
	struct minilm *net = allocate(1, sizeof(*net));
	lt_tensor *words = read_weight(loader, WORDS, LT_SHAPE(-1, -1)), *positions, *types;
	int64_t width = lt_dim(words, 1);

	if (width % HEADS)
		errx(EXIT_FAILURE,
		     "%s: the rows of tensor \"" WORDS "\" do not split into %d heads",
		     loader->path, HEADS);
	positions =
		read_weight(loader, "embeddings.position_embeddings.weight", LT_SHAPE(-1, width));
	types = read_weight(loader, "embeddings.token_type_embeddings.weight", LT_SHAPE(-1, width));
	net->model = (struct model){ .vocabulary = lt_dim(words, 0),
				     .max_tokens = lt_dim(positions, 0),
				     .outputs = width,
				     .forward = forward };
	net->words = keep_weight(loader, words);
	/* Every token of a single sentence has type 0. */
	net->positions = keep_weight(loader, lt_add(positions, lt_select(types, 0, 0)));
	net->indices = keep_weight(loader, lt_arange(lt_int(0), lt_int(net->model.max_tokens),
						     lt_int(1), LT_F32, LT_PLACE(.device = "cpu")));
	net->embedding_norm = load_affine(loader, "embeddings", "LayerNorm", LT_SHAPE(width));
	for (int i = 0; i < LAYERS; i++)
		load_layer(loader, NAMED("encoder.layer.%d", i), width, &net->layers[i]);
	skip_weight(loader, "embeddings.position_ids");
	skip_weight(loader, "pooler.dense.weight");
	skip_weight(loader, "pooler.dense.bias");
	return &net->model;
}
