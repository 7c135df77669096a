/* SPDX-License-Identifier: MIT */
/* Running a model: checking its inputs, and then replaying a graph or walking the nodes. */
#include <stdlib.h>

#include "onnx/model.h"
#include "onnx/walk.h"

/* A graph that would keep more than this of masks and tables for its one shape is not cached. */
#define MAX_BAKED_BYTES (8 << 20)

/* One call of lt_model_run() or lt_model_run_into(). */
struct request {
	lt_model *model;
	lt_tensor *const *inputs;
	size_t input_count;
	lt_tensor **results;	   /* where new outputs go, or NULL */
	lt_tensor *const *targets; /* the caller's outputs, or NULL */
	lt_tensor **arguments;	   /* the inputs that are given, on the model's device */
	size_t argument_count;
	uint8_t key[LT_MAX_GRAPH_TENSORS / 8]; /* a bit for each input that is given */
};

static lt_tensor *given_input(const struct request *request, size_t position)
{
	return position < request->input_count ? request->inputs[position] : LT_NONE;
}

static bool fits(lt_shape shape, lt_shape declared)
{
	for (int i = 0; i < declared.ndim && i < shape.ndim; i++)
		if (declared.dims[i] >= 0 && declared.dims[i] != shape.dims[i])
			return false;
	return declared.ndim < 0 || declared.ndim == shape.ndim;
}

static lt_status check_operand(const char *function, const char *role, const lt_model_port *port,
			       const lt_tensor *x)
{
	if (x == LT_NONE)
		return lt_error_set_in(LT_ERR_ARGUMENT, function, "`%ss` lacks \"%s\"", role,
				       port->name);
	if (lt_is_quantized(x))
		return lt_error_set_in(LT_ERR_DTYPE, function, "\"%s\" in `%ss` is quantized",
				       port->name, role);
	if (port->dtype && lt_dtype_of(x) != port->dtype)
		return lt_error_set_in(LT_ERR_DTYPE, function,
				       "\"%s\" in `%ss` is %s, and the model's is %s", port->name,
				       role, lt_dtype_name(lt_dtype_of(x)),
				       lt_dtype_name(port->dtype));
	return LT_OK;
}

static lt_status check_inputs(const char *function, const struct request *request)
{
	const lt_model *model = request->model;

	if (request->input_count > model->info.input_count)
		return lt_error_set_in(LT_ERR_ARGUMENT, function,
				       "`input_count` is %zu, and the model has %zu inputs",
				       request->input_count, model->info.input_count);
	if (request->input_count && is_missing(function, "inputs", request->inputs))
		return failed();
	for (size_t i = 0; i < model->info.input_count; i++) {
		const lt_model_port *port = &model->graph->input_ports[i];
		const lt_tensor *x = given_input(request, i);

		if (x == LT_NONE && port->has_default)
			continue;
		if (i >= request->input_count)
			return lt_error_set_in(LT_ERR_ARGUMENT, function,
					       "`input_count` is %zu, which leaves out \"%s\"",
					       request->input_count, port->name);
		if (!x && is_missing(function, "inputs", x))
			return failed();
		TRY(check_operand(function, "input", port, x));
		if (!fits(lt_shape_of(x), port->shape))
			return lt_error_set_in(LT_ERR_SHAPE, function,
					       "\"%s\" in `inputs` is %s, and the model's is %s",
					       port->name, describe(lt_shape_of(x)).text,
					       describe(port->shape).text);
	}
	return LT_OK;
}

static lt_status check_request(const char *function, const struct request *request,
			       const void *outputs, size_t output_count)
{
	const lt_model *model = request->model;

	if (is_missing(function, "model", model))
		return failed();
	if (output_count != model->info.output_count)
		return lt_error_set_in(LT_ERR_ARGUMENT, function,
				       "`output_count` is %zu, and the model has %zu outputs",
				       output_count, model->info.output_count);
	if (output_count && is_missing(function, "outputs", outputs))
		return failed();
	for (size_t i = 0; request->results && i < output_count; i++)
		request->results[i] = NULL;
	if (model->options.inspect_only)
		return lt_error_set_in(LT_ERR_STATE, function,
				       "`model` was loaded with `inspect_only`");
	TRY(check_inputs(function, request));
	for (size_t i = 0; request->targets && i < output_count; i++) {
		if (!request->targets[i] && is_missing(function, "outputs", NULL))
			return failed();
		TRY(check_operand(function, "output", &model->graph->output_ports[i],
				  request->targets[i]));
	}
	return LT_OK;
}

lt_status check_model_inputs(const char *function, lt_model *model, lt_tensor *const *inputs,
			     size_t input_count)
{
	struct request request = { model, inputs, input_count };

	if (is_missing(function, "model", model))
		return failed();
	return check_request(function, &request, &request, model->info.output_count);
}

static bool is_at_home(const lt_model *model, const lt_tensor *x)
{
	const char *device = lt_device_of(x);

	return model->is_on_cpu ? !strncmp(device, "cpu", 3) :
				  same_text(device, model->info.device);
}

static lt_status gather_arguments(struct request *request)
{
	for (size_t i = 0; i < request->input_count; i++) {
		const lt_tensor *x = request->inputs[i];

		if (x == LT_NONE)
			continue;
		/* A 0-d input may be a weak scalar, which this turns into a tensor. */
		request->arguments[request->argument_count] =
			is_at_home(request->model, x) && lt_ndim(x) ?
				lt_retain(x) :
				lt_keep(lt_to_device(x, request->model->info.device));
		if (!request->arguments[request->argument_count++])
			return failed();
		if (i < LT_MAX_GRAPH_TENSORS)
			request->key[i / 8] |= 1 << i % 8;
	}
	return LT_OK;
}

static lt_status check_target(const struct request *request, size_t position,
			      const lt_tensor *result)
{
	const lt_tensor *target = request->targets[position];

	if (lt_dtype_of(target) != lt_dtype_of(result) ||
	    !lt_shape_equal(lt_shape_of(target), lt_shape_of(result)))
		return fail(LT_ERR_SHAPE, "\"%s\" in `outputs` is %s %s, and the result is %s %s",
			    request->model->graph->output_ports[position].name,
			    lt_dtype_name(lt_dtype_of(target)), describe(lt_shape_of(target)).text,
			    lt_dtype_name(lt_dtype_of(result)), describe(lt_shape_of(result)).text);
	return LT_OK;
}

/* Hands the caller copies of the results. */
static lt_status copy_results(const struct request *request, lt_tensor *const *results)
{
	size_t count = request->model->info.output_count;

	for (size_t i = 0; request->targets && i < count; i++)
		TRY(check_target(request, i, results[i]));
	for (size_t i = 0; i < count; i++) {
		if (request->targets)
			TRY(lt_copy_(request->targets[i], results[i]));
		if (request->results && !(request->results[i] = lt_clone(results[i])))
			return failed();
	}
	return LT_OK;
}

static lt_status replay(const struct request *request, lt_graph *graph, size_t argument_count)
{
	const struct list *outputs = &request->model->graph->outputs;
	size_t count = outputs->count;
	lt_tensor *results[LT_MAX_GRAPH_TENSORS];
	bool is_direct = true;
	lt_status status;
	lt_scope scope;

	if (!request->targets)
		return lt_graph_run(graph, request->arguments, argument_count, request->results,
				    count);
	for (size_t i = 0; i < count; i++) {
		is_direct &= lt_is_contiguous(request->targets[i]) &&
			     is_at_home(request->model, request->targets[i]);
		/* An output that the file lists twice may be given one target. */
		for (size_t j = 0; j < i; j++)
			is_direct &= list_at(outputs, i) != list_at(outputs, j);
	}
	if (is_direct) {
		status = lt_graph_run_into(graph, request->arguments, argument_count,
					   request->targets, count);
		/* The copying way below finds which output has the wrong shape, and names it. */
		if (status != LT_ERR_SHAPE)
			return status;
	}
	scope = lt_scope_open();
	status = lt_graph_run(graph, request->arguments, argument_count, results, count);
	status = status ?: copy_results(request, results);
	lt_scope_close(scope);
	return status;
}

static lt_status bind_inputs(struct run *run, const struct request *request)
{
	const struct list *inputs = &run->model->graph->inputs;

	if (run->is_replayable) {
		TRY(lt_capture_begin());
		run->is_capturing = true;
		run->arguments = request->arguments;
		run->argument_count = request->argument_count;
	}
	for (size_t i = 0, given = 0; i < inputs->count; i++) {
		const struct value *input = list_at(inputs, i);
		struct slot slot = { input->fallback, IS_KNOWN };

		if (given_input(request, i) != LT_NONE)
			slot = (struct slot){ request->arguments[given++],
					      run->mode == RUN_IN_CAPTURE ? IS_PENDING : IS_REAL };
		if (slot.state == IS_REAL && run->is_replayable)
			slot = (struct slot){ lt_capture_input_like(slot.tensor), IS_PENDING };
		if (!slot.tensor)
			return failed();
		assign(run, input, slot);
	}
	return LT_OK;
}

/* Gives each result a reference that no scope owns. */
static lt_status collect_results(const struct run *run, lt_tensor **results)
{
	const lt_model *model = run->model;
	lt_scope scope = lt_scope_open();
	lt_status status = LT_OK;

	for (size_t i = 0; !status && i < model->info.output_count; i++) {
		const lt_model_port *port = &model->graph->output_ports[i];

		results[i] = lt_retain(on_device(run, list_at(&model->graph->outputs, i)));
		if (!results[i])
			status = failed();
		else if (port->dtype && lt_dtype_of(results[i]) != port->dtype)
			status = fail(LT_ERR_DTYPE, "the output \"%s\" is %s, and the file says %s",
				      port->name, lt_dtype_name(lt_dtype_of(results[i])),
				      lt_dtype_name(port->dtype));
	}
	lt_scope_close(scope);
	return status;
}

static lt_status finish(struct run *run, const struct request *request, lt_tensor **results)
{
	lt_model *model = run->model;
	size_t count = model->info.output_count;
	lt_status status = LT_OK;
	lt_graph *graph;

	if (run->is_capturing && run->argument_count + count > LT_MAX_GRAPH_TENSORS)
		TRY(settle(run));
	TRY(collect_results(run, results));
	lt_use_stream(run->caller);
	if (!run->is_capturing)
		return copy_results(request, results);
	run->is_capturing = false;
	graph = lt_capture_end(results, count);
	if (!graph)
		return failed();
	for (size_t i = 0; i < count; i++) {
		const struct value *output = list_at(&model->graph->outputs, i);

		if (output->producer && slot_of(run, output).state == IS_KNOWN)
			run->baked_bytes += lt_nbytes(results[i]);
	}
	if (run->is_replayable && run->baked_bytes <= MAX_BAKED_BYTES)
		status = lt_graph_cache_put(model->cache, request->arguments,
					    request->argument_count, request->key,
					    sizeof(request->key), graph, 0);
	status = status ?: replay(request, graph, run->argument_count);
	lt_graph_free(graph);
	return status;
}

static lt_status walk_model(const struct request *request, enum run_mode mode, bool may_replay)
{
	lt_model *model = request->model;
	struct run run = { model,
			   mode,
			   calloc(model->value_count + 1, sizeof(struct slot)),
			   lt_current_stream(),
			   lt_default_stream("cpu"),
			   .is_replayable = may_replay };
	lt_tensor **results = calloc(model->info.output_count + 1, sizeof(void *));
	lt_status status = run.caller && run.host ? LT_OK : failed();

	if (!status && (!run.slots || !results))
		status = fail(LT_ERR_MEMORY, "out of memory");
	if (!status && (bind_inputs(&run, request) || walk_graph(&run, model->graph) ||
			finish(&run, request, results)))
		status = failed();
	if (run.is_capturing)
		lt_capture_cancel();
	if (run.caller)
		lt_use_stream(run.caller);
	for (size_t i = 0; run.slots && i < model->value_count; i++)
		lt_release(run.slots[i].tensor);
	for (size_t i = 0; results && i < model->info.output_count; i++)
		lt_release(results[i]);
	free(results);
	free(run.slots);
	return status;
}

static lt_status answer(struct request *request)
{
	lt_model *model = request->model;
	bool is_paused = lt_set_capture_paused(true);
	lt_graph *graph = NULL;
	lt_status status;

	lt_set_capture_paused(is_paused);
	TRY(gather_arguments(request));
	if (lt_is_capturing())
		return walk_model(request, RUN_IN_CAPTURE, false);
	/* A thread has one capture at a time, even if that is paused. */
	if (model->options.observer || is_paused)
		return walk_model(request, RUN_EAGERLY, false);
	if (request->input_count > LT_MAX_GRAPH_TENSORS / 2)
		return walk_model(request, RUN_LAZILY, false);
	TRY(lt_graph_cache_find(model->cache, request->arguments, request->argument_count,
				request->key, sizeof(request->key), &graph, NULL));
	if (!graph)
		return walk_model(request, RUN_LAZILY, true);
	status = replay(request, graph, request->argument_count);
	lt_graph_free(graph);
	return status;
}

static lt_status serve(const char *function, struct request request, size_t output_count)
{
	lt_tensor *room[LT_MAX_GRAPH_TENSORS];
	const lt_dtype autocast = lt_autocast_dtype();
	bool was_recording;
	lt_status status;

	TRY(check_request(function, &request, request.targets ?: request.results, output_count));
	request.arguments = request.input_count > ARRAY_SIZE(room) ?
				    calloc(request.input_count, sizeof(void *)) :
				    room;
	if (!request.arguments)
		return lt_error_set_in(LT_ERR_MEMORY, function, "out of memory");
	was_recording = lt_set_grad_enabled(false);
	/* A model has the dtypes of its file, and its graphs serve every thread. */
	status = lt_set_autocast(LT_NO_DTYPE) ?: answer(&request);
	(void)lt_set_autocast(autocast);
	lt_set_grad_enabled(was_recording);
	for (size_t i = 0; i < request.argument_count; i++)
		lt_release(request.arguments[i]);
	if (request.arguments != room)
		free(request.arguments);
	for (size_t i = 0; status && request.results && i < output_count; i++) {
		lt_release(request.results[i]);
		request.results[i] = NULL;
	}
	return status ? error_of(function) : LT_OK;
}

lt_status lt_model_run(lt_model *model, lt_tensor *const *inputs, size_t input_count,
		       lt_tensor **outputs, size_t output_count)
{
	return serve("model_run",
		     (struct request){ model, inputs, input_count, .results = outputs },
		     output_count);
}

lt_status lt_model_run_into(lt_model *model, lt_tensor *const *inputs, size_t input_count,
			    lt_tensor *const *outputs, size_t output_count)
{
	return serve("model_run_into",
		     (struct request){ model, inputs, input_count, .targets = outputs },
		     output_count);
}
