/* SPDX-License-Identifier: MIT */
/* The C interface to models. python/tests has the file format, and test_onnx.py the operators. */
#include <stdio.h>

#include "onnx_bytes.h"
#include "support.h"

static lt_model *load(struct message bytes, const lt_model_options *options)
{
	lt_model *model = lt_model_load_memory(bytes.data, bytes.size, options);

	assert_made(model);
	return model;
}

static size_t graph_count(const lt_model *model)
{
	lt_model_info info = { sizeof(info) };

	assert_ok(lt_model_get_info(model, &info));
	return info.graph_count;
}

static lt_tensor *layer_by_ops(const lt_tensor *x, const lt_tensor *added)
{
	return lt_relu(lt_add(lt_matmul(x, TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 2, 3, -4)), added));
}

TEST(ports_have_their_names_dtypes_and_symbolic_shapes)
{
	lt_model *model = load(layer_model(), NULL);
	const lt_model_port *port = lt_model_input(model, 1);

	assert_string_equal(port->name, "text");
	assert_int_equal(port->dtype, LT_F32);
	assert_true(port->shape.ndim == 2 && port->shape.dims[0] == -1 && port->shape.dims[1] == 2);
	assert_string_equal(port->dim_names[0], "rows");
	assert_string_equal(port->dim_names[1], "");
	assert_string_equal(lt_model_output(model, 0)->name, "y");
	assert_int_equal(lt_model_find_output(model, "text"), 1);
	assert_refused(lt_model_find_input(model, "y") + 1, LT_ERR_INDEX, "it has \"x\", \"text\"");
	lt_model_free(model);
}

TEST(a_run_keeps_the_files_dtypes_in_mixed_precision)
{
	lt_model *model = load(layer_model(), NULL);
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(1, 2), 1 + 0x1p-12, 0), *outputs[2];

	assert_ok(lt_set_autocast(LT_BF16));
	assert_ok(lt_model_run(model, (lt_tensor *[]){ x, x }, 2, outputs, 2));
	assert_int_equal(lt_autocast_dtype(), LT_BF16);
	assert_ok(lt_set_autocast(LT_NO_DTYPE));
	assert_same(outputs[0], layer_by_ops(x, x));
	lt_model_free(model);
}

TEST(each_shape_is_captured_once_and_the_cache_stays_bounded)
{
	lt_model *model = load(layer_model(), NULL);

	FOR_ROUNDS(round, 6) {
		lt_shape shape = LT_SHAPE(round % 3, 2);
		lt_tensor *inputs[] = { random_tensor(shape, LT_F32),
					random_tensor(shape, LT_F32) },
			  *outputs[2];

		assert_ok(lt_model_run(model, inputs, 2, outputs, 2));
		assert_close(outputs[0], layer_by_ops(inputs[0], inputs[1]), 1e-6, 1e-6);
		assert_same(outputs[1], inputs[1]);
		assert_false(lt_is_alias_of(outputs[1], inputs[1]));
	}
	assert_int_equal(graph_count(model), 3);
	FOR_ROUNDS(round, 40) {
		lt_tensor *x = lt_zeros(LT_SHAPE(round, 2), LT_F32, NULL), *outputs[2];

		assert_ok(lt_model_run(model, (lt_tensor *[]){ x, x }, 2, outputs, 2));
	}
	assert_int_equal(graph_count(model), 32);
	lt_model_free(model);
}

TEST(a_run_writes_into_tensors_of_any_layout_and_names_one_that_does_not_fit)
{
	lt_model *model = load(layer_model(), NULL);
	lt_tensor *x = random_tensor(LT_SHAPE(3, 2), LT_F32), *inputs[] = { x, x };

	FOR_ROUNDS(round, 3) {
		lt_tensor *y = lt_zeros(LT_SHAPE(3, 2), LT_F32, round == 2 ? ON_HOST : NULL);
		lt_tensor *outputs[] = { round == 1 ? random_layout(y) : y,
					 lt_empty_like(x, LT_F32, NULL) };

		assert_ok(lt_model_run_into(model, inputs, 2, outputs, 2));
		assert_close(outputs[0], layer_by_ops(x, x), 1e-6, 1e-6);
		outputs[1] = lt_zeros(LT_SHAPE(6, 2), LT_F32, NULL);
		assert_fails(lt_model_run_into(model, inputs, 2, outputs, 2), LT_ERR_SHAPE,
			     "\"text\" in `outputs` is f32 [6, 2], and the result is f32 [3, 2]");
	}
	lt_model_free(model);
}

TEST(a_shape_that_depends_on_values_is_found_afresh_at_each_run)
{
	lt_model *model = load(filter_model(), NULL);
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2, 2), 1, 0, 0, 4), *y;

	assert_ok(lt_model_run(model, &x, 1, &y, 1));
	assert_values(y, 2, 8);
	x = TENSOR(LT_F32, LT_SHAPE(2, 2), 0, 3, 5, 7);
	assert_ok(lt_model_run(model, &x, 1, &y, 1));
	assert_values(y, 6, 10, 14);
	assert_int_equal(graph_count(model), 0);

	assert_ok(lt_capture_begin());
	x = lt_capture_input_like(x);
	assert_fails(lt_model_run(model, &x, 1, &y, 1), LT_ERR_STATE, "during a capture");
	assert_null(y);
	lt_capture_cancel();
	lt_model_free(model);
}

TEST(a_model_can_be_part_of_the_callers_graph_and_be_freed_before_it)
{
	lt_model *model = load(layer_model(), NULL);
	lt_tensor *x = random_tensor(LT_SHAPE(3, 2), LT_F32), *input, *outputs[2];
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	input = lt_capture_input_like(x);
	lt_set_capture_paused(true);
	assert_ok(lt_model_run(model, (lt_tensor *[]){ x, x }, 2, outputs, 2));
	assert_close(outputs[0], layer_by_ops(x, x), 1e-6, 1e-6);
	lt_set_capture_paused(false);
	assert_ok(lt_model_run(model, (lt_tensor *[]){ lt_neg(input), input }, 2, outputs, 2));
	graph = lt_capture_end(outputs, 1);
	lt_model_free(model);
	assert_ok(lt_graph_run(graph, &x, 1, outputs, 1));
	assert_close(outputs[0], layer_by_ops(lt_neg(x), x), 1e-6, 1e-6);
	lt_graph_free(graph);
}

TEST(a_run_is_an_op_of_the_current_stream)
{
	lt_model *model = load(layer_model(), NULL);
	lt_stream *stream = lt_stream_new(tested_device(), NULL);
	lt_tensor *x = random_tensor(LT_SHAPE(3, 2), LT_F32), *outputs[2];

	assert_ok(lt_use_stream(stream));
	for (int round = 0; round < 2; round++) {
		assert_ok(lt_model_run(model, (lt_tensor *[]){ lt_neg(x), x }, 2, outputs, 2));
		assert_ptr_equal(lt_current_stream(), stream);
		assert_ptr_equal(lt_stream_of(outputs[0]), stream);
	}
	lt_model_free(model);
	assert_close(outputs[0], layer_by_ops(lt_neg(x), x), 1e-6, 1e-6);
	lt_stream_free(stream);
}

static void *run_many_shapes(void *model)
{
	bool is_right = true;

	FOR_ROUNDS(round, 12) {
		lt_tensor *x = lt_full(lt_int(round), LT_SHAPE(1 + round % 4, 2), LT_F32, ON_HOST),
			  *outputs[2];
		float y = 0;

		is_right &= !lt_model_run(model, (lt_tensor *[]){ x, x }, 2, outputs, 2) &&
			    !lt_get_element(outputs[0], LT_SHAPE(-1, 0), LT_F32, &y) &&
			    y == (float)round * 5;
	}
	return is_right ? NULL : model;
}

TEST(threads_share_a_model)
{
	lt_model *model = load(layer_model(), NULL);

	run_on_threads(4, run_many_shapes, model);
	lt_model_free(model);
}

static void note_node(const char *type, const char *name, lt_tensor *const *outputs, size_t count,
		      void *notes)
{
	sprintf(strchr(notes, 0), "%s=%s:%d ", name, type, (int)lt_numel(outputs[count - 1]));
}

TEST(an_observer_sees_each_node_and_changes_no_bit)
{
	char notes[200] = "";
	lt_model *observed = load(layer_model(), LT_MODEL(.observer = note_node, .context = notes));
	lt_model *model = load(layer_model(), NULL);
	lt_tensor *x = random_tensor(LT_SHAPE(3, 2), LT_F32), *seen[2], *outputs[2];

	assert_ok(lt_model_run(observed, (lt_tensor *[]){ x, x }, 2, seen, 2));
	assert_ok(lt_model_run(model, (lt_tensor *[]){ x, x }, 2, outputs, 2));
	assert_string_equal(notes,
			    "product=MatMul:6 sum=Add:6 shape=Shape:2 same=Reshape:6 y=Relu:6 ");
	assert_same(seen[0], outputs[0]);
	lt_model_free(observed);
	lt_model_free(model);
}

TEST(a_model_that_cannot_run_can_be_inspected)
{
	struct message graph = { 0 }, bytes;
	lt_model_info info = { sizeof(info) };
	lt_tensor *x = lt_zeros(LT_SHAPE(2, 2), LT_F32, NULL), *y;
	lt_model *model;

	put_weight(&graph, "w", (float[]){ 1, 2, 3, 4 });
	put_node(&graph, "a", "Fold", "x w");
	put_node(&graph, "y", "Spindle", "a");
	put_port(&graph, AS_INPUT, "x");
	put_port(&graph, AS_OUTPUT, "y");
	bytes = model_of(&graph);
	assert_refused(lt_model_load_memory(bytes.data, bytes.size, NULL), LT_ERR_UNAVAILABLE,
		       "lacks: the operator Fold; the operator Spindle");
	model = load(bytes, LT_MODEL(.inspect_only = true));
	assert_ok(lt_model_get_info(model, &info));
	assert_string_equal(info.missing, "the operator Fold\nthe operator Spindle");
	assert_true(info.node_count == 2 && info.weight_count == 1 && info.weight_bytes == 16 &&
		    info.opset == 13);
	assert_fails(lt_model_run(model, &x, 1, &y, 1), LT_ERR_STATE, "inspect_only");
	lt_model_free(model);
}

TEST(a_model_that_is_cut_off_anywhere_is_refused)
{
	struct message bytes = layer_model();

	for (size_t size = 1; size < bytes.size; size++)
		assert_refused(lt_model_load_memory(bytes.data, size, NULL), LT_ERR_FORMAT,
			       "cut off");
}

TEST(ops_run_at_once_while_a_capture_is_paused)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2), *input, *table, *y;
	lt_graph *graph;

	assert_false(lt_set_capture_paused(true) || lt_set_capture_paused(false));
	assert_ok(lt_capture_begin());
	input = lt_capture_input_like(x);
	assert_false(lt_set_capture_paused(true));
	table = lt_square(x);
	assert_values(table, 1, 4);
	assert_refused(lt_neg(input), LT_ERR_STATE, "made in a capture");
	assert_fails(lt_capture_begin(), LT_ERR_STATE, "already");
	assert_true(lt_set_capture_paused(false));
	y = lt_add(input, table);
	lt_set_capture_paused(true);
	graph = lt_capture_end(&y, 1);
	assert_ok(lt_graph_run(graph, &x, 1, &y, 1));
	assert_values(y, 2, 6);
	lt_graph_free(graph);
}
