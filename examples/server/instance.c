/* SPDX-License-Identifier: MIT */
/* Capturing a graph for each size class, and replaying them on batches of requests. */
#include "instance.h"

#include <err.h>
#include <string.h>
#include <sys/param.h>

#include "../common.h"

/* A batch of longer inputs has fewer rows, so that it takes no longer than a full one. */
#define FULL_BATCH_TOKENS 32

static const size_t class_tokens[MAX_LENGTH_CLASSES] = { 8,  16,  24,  32,  48,	 64,
							 96, 128, 192, 256, 384, MAX_TOKENS };

static bool takes_tokens(const struct model *model)
{
	return model->vocabulary;
}

size_t max_input_bytes(const struct model *model)
{
	return takes_tokens(model) ? MIN(model->max_tokens, MAX_TOKENS) * sizeof(int32_t) :
				     IMAGE_BYTES;
}

size_t output_bytes(const struct model *model)
{
	return model->outputs * sizeof(float);
}

bool is_input_size(const struct model *model, size_t bytes)
{
	if (!takes_tokens(model))
		return bytes == IMAGE_BYTES;
	return bytes && bytes % sizeof(int32_t) == 0 && bytes <= max_input_bytes(model);
}

static lt_dtype input_dtype(const struct model *model)
{
	return takes_tokens(model) ? LT_I32 : LT_U8;
}

static lt_shape input_shape(const struct model *model, int rows, size_t bytes)
{
	return takes_tokens(model) ? LT_SHAPE(rows, bytes / sizeof(int32_t)) :
				     LT_SHAPE(rows, IMAGE_SIDE, IMAGE_SIDE, 3);
}

/* Chooses the length classes, and returns the size of the largest batch in bytes. */
static size_t choose_classes(struct instance *instance, int max_rows)
{
	size_t longest = max_input_bytes(instance->model), largest = 0, bytes = 0;
	bool is_text = takes_tokens(instance->model);
	size_t room = max_rows * (is_text ? FULL_BATCH_TOKENS * sizeof(int32_t) : longest);

	for (int i = 0; bytes < longest; i++) {
		int rows = 1;

		bytes = is_text ? MIN(class_tokens[i] * sizeof(int32_t), longest) : longest;
		while (2 * rows <= max_rows && 2 * bytes * rows <= room)
			rows *= 2;
		instance->classes[i] = (struct length_class){ bytes, rows };
		if (rows * bytes > largest)
			largest = rows * bytes;
	}
	return largest;
}

static struct operands new_operands(const struct model *model, size_t input_bytes, int rows,
				    const lt_placement *place)
{
	lt_dtype dtype = input_dtype(model);

	return (struct operands){ lt_empty(LT_SHAPE(input_bytes / lt_dtype_size(dtype)), dtype,
					   place),
				  lt_empty(LT_SHAPE(rows), LT_I32, place),
				  lt_empty(LT_SHAPE(rows * model->outputs), LT_F32, place) };
}

static void release_operands(const struct operands *operands)
{
	lt_release(operands->inputs);
	lt_release(operands->lengths);
	lt_release(operands->outputs);
}

static lt_tensor *front_of(const lt_tensor *flat, lt_shape shape)
{
	return lt_view(lt_slice(flat, 0, 0, lt_shape_numel(shape), 1), shape);
}

static struct operands first_rows(const struct model *model, const struct operands *all, int rows,
				  size_t row_bytes)
{
	return (struct operands){ front_of(all->inputs, input_shape(model, rows, row_bytes)),
				  front_of(all->lengths, LT_SHAPE(rows)),
				  front_of(all->outputs, LT_SHAPE(rows, model->outputs)) };
}

static void capture(const struct instance *instance, int rows, size_t row_bytes)
{
	const struct model *model = instance->model;
	lt_scope scope = lt_scope_open();
	const struct operands *all =
		instance->on_gpu.inputs ? &instance->on_gpu : &instance->batches->on_host;
	struct operands like = first_rows(model, all, rows, row_bytes);
	lt_tensor *input, *lengths, *output;
	lt_graph *graph;

	lt_capture_begin();
	input = lt_capture_input_like(like.inputs);
	lengths = lt_capture_input_like(like.lengths);
	output = model->forward(model, input, takes_tokens(model) ? lengths : LT_NONE);
	graph = lt_capture_end(&output, 1);
	lt_graph_cache_put(instance->graphs, &like.inputs, 1, NULL, 0, graph, 0);
	lt_graph_free(graph);
	lt_scope_close(scope);
}

void instance_open(struct instance *instance, const char *device, const char *model,
		   const char *weights, int max_rows)
{
	const lt_placement *on_device = LT_PLACE(.device = device);
	bool is_gpu = !strncmp(device, "cuda", strlen("cuda")) ||
		      !strncmp(device, "vulkan", strlen("vulkan"));
	size_t input_bytes;

	*instance = (struct instance){ device, lt_stream_new(device, NULL) };
	instance->model = model_load(model, weights, device, WEIGHTS_COPIED);
	input_bytes = choose_classes(instance, max_rows);
	if (is_gpu)
		instance->on_gpu = new_operands(instance->model, input_bytes, max_rows, on_device);
	for (struct batch *batch = instance->batches; batch < instance->batches + INSTANCE_BATCHES;
	     batch++) {
		TAILQ_INIT(&batch->requests);
		batch->on_host = new_operands(instance->model, input_bytes, max_rows,
					      is_gpu ? LT_PLACE(.pinned_for = device) : on_device);
		batch->input_data = lt_mutable_data(batch->on_host.inputs);
		batch->length_data = lt_mutable_data(batch->on_host.lengths);
		batch->output_data = lt_data(batch->on_host.outputs);
	}
	instance->graphs = lt_graph_cache_new(LT_GRAPH_CACHE(.max_entries = SIZE_MAX));
	for (int i = 0; i < MAX_LENGTH_CLASSES; i++)
		for (int rows = 1; rows <= instance->classes[i].max_rows; rows *= 2)
			capture(instance, rows, instance->classes[i].bytes);
}

void instance_close(struct instance *instance)
{
	lt_stream_free(instance->stream);
	lt_graph_cache_free(instance->graphs);
	for (int i = 0; i < INSTANCE_BATCHES; i++)
		release_operands(&instance->batches[i].on_host);
	release_operands(&instance->on_gpu);
	model_free(instance->model);
}

static const struct length_class *class_of(const struct instance *instance,
					   const struct request *request)
{
	const struct length_class *class = instance->classes;

	while (class->bytes < request->input_bytes)
		class ++;
	return class;
}

/*
 * Returns how many requests of the class to run, rounded down to a power of two. The rest wait for
 * the next batch, so no row is computed as padding.
 */
static int rows_waiting(const struct instance *instance, const struct requests *waiting,
			const struct length_class *class)
{
	const struct request *request = TAILQ_FIRST(waiting);
	int count = 0, rows = 1;

	for (; request && count < class->max_rows; request = TAILQ_NEXT(request, link))
		count += class_of(instance, request) == class;
	while (2 * rows <= count)
		rows *= 2;
	return rows;
}

/*
 * Copies a request's input into the batch. The ids are checked in the copy, which the client cannot
 * change. A bad id is replaced, because it would fail the whole batch.
 */
static void fill_row(const struct model *model, struct batch *batch, int row, size_t row_bytes,
		     struct request *request)
{
	void *copy = batch->input_data + row * row_bytes;
	int32_t *ids = copy, count = request->input_bytes / sizeof(*ids);

	memcpy(copy, request->input, request->input_bytes);
	request->status = STATUS_OK;
	if (!takes_tokens(model))
		return;
	memset(ids + count, 0, row_bytes - request->input_bytes);
	batch->length_data[row] = count;
	for (int i = 0; i < count; i++) {
		if (ids[i] >= 0 && ids[i] < model->vocabulary)
			continue;
		ids[i] = 0;
		request->status = STATUS_BAD_INPUT;
		request->reason = "a token id is outside the vocabulary";
	}
}

static void record_start(lt_status status, const char *message, void *context)
{
	((struct batch *)context)->start = seconds_on(CLOCK_MONOTONIC);
}

static void record_end(lt_status status, const char *message, void *context)
{
	struct batch *batch = context;

	batch->end = seconds_on(CLOCK_MONOTONIC);
	batch->failed = status;
	if (status)
		warnx("%s", message);
}

static lt_status replay(const struct instance *instance, const struct operands *operands)
{
	lt_tensor *inputs[] = { operands->inputs, operands->lengths };
	lt_graph *graph;
	lt_status status = lt_graph_cache_find(instance->graphs, inputs, 1, NULL, 0, &graph, NULL);

	if (!status)
		status = lt_graph_run_into(graph, inputs, 2, &operands->outputs, 1);
	lt_graph_free(graph);
	return status;
}

static lt_status run_model(const struct instance *instance, const struct batch *batch,
			   const struct length_class *class, int rows)
{
	struct operands host = first_rows(instance->model, &batch->on_host, rows, class->bytes),
			gpu;

	if (!instance->on_gpu.inputs)
		return replay(instance, &host);
	gpu = first_rows(instance->model, &instance->on_gpu, rows, class->bytes);
	if (lt_copy_(gpu.inputs, host.inputs) || lt_copy_(gpu.lengths, host.lengths) ||
	    replay(instance, &gpu))
		return lt_error_status();
	return lt_copy_(host.outputs, gpu.outputs);
}

static void submit(struct instance *instance, struct batch *batch, const struct length_class *class,
		   int rows)
{
	lt_scope scope = lt_scope_open();

	if (lt_use_stream(instance->stream) ||
	    lt_stream_on_complete(instance->stream, record_start, batch) ||
	    run_model(instance, batch, class, rows) ||
	    lt_stream_on_complete(instance->stream, record_end, batch) ||
	    lt_event_record(instance->stream, &batch->done)) {
		warnx("%s", lt_error_message());
		lt_stream_synchronize(instance->stream);
		batch->done = (lt_event){ 0 };
		batch->failed = true;
	}
	lt_scope_close(scope);
}

bool instance_start(struct instance *instance, struct requests *waiting)
{
	struct batch *batch = &instance->batches[instance->started % INSTANCE_BATCHES];
	struct request *request = TAILQ_FIRST(waiting), *next;
	uint64_t running = instance->started - instance->finished;
	const struct length_class *class;
	int rows;

	if (!request || running == INSTANCE_BATCHES)
		return false;
	class = class_of(instance, request);
	rows = rows_waiting(instance, waiting, class);
	/* While the stream is busy anyway, wait for the batch to fill. */
	if (running && rows < class->max_rows)
		return false;
	for (int row = 0; request && row < rows; request = next) {
		next = TAILQ_NEXT(request, link);
		if (class_of(instance, request) != class)
			continue;
		TAILQ_REMOVE(waiting, request, link);
		TAILQ_INSERT_TAIL(&batch->requests, request, link);
		fill_row(instance->model, batch, row++, class->bytes, request);
	}
	submit(instance, batch, class, rows);
	instance->started++;
	return true;
}

static void clear_failures(const struct operands *operands)
{
	lt_clear_failure(operands->inputs);
	lt_clear_failure(operands->lengths);
	lt_clear_failure(operands->outputs);
}

/*
 * Returns whether the batch succeeded. It clears a failure, such as a lack of memory, so that later
 * batches can use the same tensors.
 */
static bool succeeded(const struct instance *instance, const struct batch *batch)
{
	if (lt_progress_of(batch->on_host.outputs) != LT_FAILED)
		return !batch->failed;
	lt_synchronize(batch->on_host.outputs);
	warnx("%s", lt_error_message());
	clear_failures(&batch->on_host);
	if (instance->on_gpu.inputs)
		clear_failures(&instance->on_gpu);
	return false;
}

static void deliver_results(struct instance *instance, struct batch *batch)
{
	const float *row = batch->output_data;
	bool is_good = succeeded(instance, batch);
	struct request *request;

	TAILQ_FOREACH(request, &batch->requests, link)
	{
		if (!is_good) {
			request->status = STATUS_FAILED;
			request->reason = "the model could not be run: see the server's log";
		} else if (!request->status) {
			memcpy(request->output, row, output_bytes(instance->model));
			instance->requests++;
		}
		row += instance->model->outputs;
	}
	if (is_good)
		instance->model_seconds += batch->end - batch->start;
}

void instance_collect(struct instance *instance, struct requests *done)
{
	for (; instance->finished < instance->started; instance->finished++) {
		struct batch *batch = &instance->batches[instance->finished % INSTANCE_BATCHES];

		if (!lt_event_is_done(batch->done))
			return;
		deliver_results(instance, batch);
		TAILQ_CONCAT(done, &batch->requests, link);
	}
}
