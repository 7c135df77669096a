/* SPDX-License-Identifier: MIT */
#include "onnx/passes/passes.h"

#include <sys/random.h>

#include "onnx/operators/call.h"
#include "onnx/passes/rewrite.h"
#include "onnx/walk.h"

static bool can_fold(const struct node *node)
{
	for (size_t i = 0; i < node->input_count; i++)
		if (node->inputs[i] &&
		    (!constant_of(node, i) || lt_is_packed(constant_of(node, i))))
			return false;
	return node->op->function && !(node->op->traits & (IS_RANDOM | NEEDS_PREPARING));
}

/*
 * Folds the nodes of any operator but `spared`. A branch may never be taken, so only those of its
 * nodes that cannot fail are folded.
 */
static lt_status fold_constants(lt_model *model, const char *spared)
{
	for (size_t i = 0; i < model->graphs.count; i++) {
		const struct graph *graph = list_at(&model->graphs, i);

		for (size_t j = 0; j < graph->nodes.count; j++) {
			struct node *node = list_at(&graph->nodes, j);

			if (!can_fold(node) || same_text(node->op->name, spared) ||
			    (i && !same_text(node->op->name, "Constant") &&
			     !same_text(node->op->name, "Identity")))
				continue;
			TRY(fold_node(node));
			remove_node(node);
		}
	}
	prune_nodes(model);
	return LT_OK;
}

/*
 * The allocator caches the memory of each weight that is replaced. A later packed weight reuses it
 * only if the sizes agree, so without a limit the cache could grow to a second copy of the model.
 */
static lt_status limit_cache(void)
{
	enum { MAX_CACHED_BYTES = 16 << 20 };
	const char *device = lt_stream_device(lt_current_stream());
	lt_memory_stats stats = { sizeof(stats) };

	TRY(lt_memory_get_stats(device, &stats));
	return stats.cached_bytes > MAX_CACHED_BYTES ? lt_memory_trim(device) : LT_OK;
}

static lt_status rewrite_graph(lt_model *model, const struct rewrite *rewrite,
			       const struct graph *graph, bool *has_matched)
{
	lt_status status = LT_OK;

	for (size_t i = 0; !status && i < graph->nodes.count; i++) {
		struct match match;
		lt_scope scope;

		if (!match_pattern(rewrite->pattern, list_at(&graph->nodes, i), &match))
			continue;
		*has_matched = true;
		scope = lt_scope_open();
		status = rewrite->apply(model, rewrite, &match);
		lt_scope_close(scope);
		status = status ?: limit_cache();
	}
	return status;
}

static lt_status rewrite_patterns(lt_model *model, const struct rewrite *rewrites)
{
	for (const struct rewrite *rewrite = rewrites; rewrite->pattern; rewrite++) {
		bool has_matched = false;

		for (size_t i = 0; i < model->graphs.count; i++)
			TRY(rewrite_graph(model, rewrite, list_at(&model->graphs, i),
					  &has_matched));
		if (has_matched)
			prune_nodes(model);
	}
	return LT_OK;
}

static lt_status make_generator(lt_model *model, struct node *node)
{
	const struct attribute *given = find_attribute(node, "seed");
	uint64_t seed;

	if (given)
		memcpy(&seed, given->type == INTEGER ? (const void *)given->integers : given->reals,
		       sizeof(seed));
	else if (getrandom(&seed, sizeof(seed), 0) < 0)
		return fail(LT_ERR_SYSTEM, "getrandom: %m");
	node->generator = lt_generator_new(seed);
	if (node->generator && !list_push(&model->arena, &model->generators, node->generator))
		return LT_OK;
	lt_generator_free(node->generator);
	return failed();
}

static lt_status prepare_node(lt_model *model, struct node *node)
{
	lt_scope scope = lt_scope_open();
	lt_status status = node->op->prepare ? node->op->prepare(model, node) : LT_OK;

	lt_scope_close(scope);
	if (!status && node->op->prepare)
		status = limit_cache();
	if (!status && node->op->traits & IS_RANDOM)
		status = make_generator(model, node);
	return status ? explain_error("the %s node \"%s\"", node->op->name, node->name) : LT_OK;
}

/* Small constants stay on the host, where the arithmetic on shapes is done. */
static lt_status place(const lt_model *model, lt_tensor **constant)
{
	if (!*constant)
		return LT_OK;
	if (!model->is_on_cpu &&
	    (lt_numel(*constant) > SMALL_VALUE || lt_is_quantized(*constant))) {
		lt_tensor *moved = lt_keep(lt_to_device(*constant, model->info.device));

		if (!moved)
			return failed();
		lt_release(*constant);
		*constant = moved;
	}
	return lt_freeze(*constant);
}

lt_status run_passes(lt_model *model)
{
	count_uses(model);
	prune_nodes(model);
	TRY(rewrite_patterns(model, early_rewrites));
	TRY(fold_constants(model, "DequantizeLinear"));
	TRY(rewrite_patterns(model, qdq_rewrites));
	TRY(fold_constants(model, ""));
	TRY(rewrite_patterns(model, fusing_rewrites));
	for (size_t i = 0; i < model->graphs.count; i++) {
		const struct graph *graph = list_at(&model->graphs, i);

		for (size_t j = 0; j < graph->nodes.count; j++)
			TRY(prepare_node(model, list_at(&graph->nodes, j)));
	}
	TRY(rewrite_patterns(model, late_rewrites));
	for (struct value *value = model->values; value; value = value->next) {
		TRY(place(model, &value->constant));
		TRY(place(model, &value->fallback));
	}
	find_last_users(model);
	/* The weights that were replaced have sizes that no run is likely to ask for. */
	return lt_memory_trim(lt_stream_device(lt_current_stream()));
}
