/* SPDX-License-Identifier: MIT */
/* Running requests as one batch: gathering their inputs, and dealing out the outputs. */
#include "server.h"

#define MAX_VERDICTS 4096

struct batch {
	const struct lane *lane;
	const struct version *version;
	lt_model *model;
	json_t *verdicts;
	struct request **requests;
	size_t count;
	lt_tensor **inputs, **outputs;
};

static int64_t count_rows(const struct batch *batch)
{
	int64_t rows = 0;

	for (size_t i = 0; i < batch->count; i++)
		rows += batch->requests[i]->inference.rows;
	return rows;
}

static lt_shape with_rows(lt_shape shape, int64_t rows)
{
	shape.dims[0] = rows;
	return shape;
}

/* lt_model_check_batch() speaks for one set of shapes, so each new set is checked, once. */
static bool keeps_rows_apart(const struct batch *batch, int64_t rows)
{
	const struct inference *first = &batch->requests[0]->inference;
	struct text key = { 0 };
	json_t *verdict;

	text_printf(&key, "%" PRId64, rows);
	for (const struct input *x = first->inputs; x < first->inputs + first->input_count; x++)
		text_printf(&key, " %d%s", x->dtype, spell_shape(with_rows(x->shape, rows)).text);
	verdict = key.has_failed ? json_false() : json_object_get(batch->verdicts, key.data);
	if (!verdict) {
		lt_scope scope = lt_scope_open();
		lt_status status;

		for (size_t i = 0; i < first->input_count; i++) {
			const struct input *x = &first->inputs[i];

			batch->inputs[i] = x->dtype ? lt_empty(with_rows(x->shape, rows), x->dtype,
							       LT_PLACE(.device = "fake")) :
						      LT_NONE;
		}
		status = lt_model_check_batch(batch->model, batch->inputs, first->input_count);
		lt_scope_close(scope);
		if (status)
			log_line("%s: a batch of %" PRId64 " rows is not merged: %s",
				 batch->version->name, rows, lt_error_message());
		if (json_object_size(batch->verdicts) == MAX_VERDICTS)
			json_object_clear(batch->verdicts);
		verdict = json_boolean(!status);
		json_object_set(batch->verdicts, key.data, verdict);
	}
	text_free(&key);
	return json_is_true(verdict);
}

/* The check compares a batch with single rows, so a request of several rows must pass it too. */
static bool can_merge(const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		int64_t rows = batch->requests[i]->inference.rows;

		if (rows > 1 && !keeps_rows_apart(batch, rows))
			return false;
	}
	return keeps_rows_apart(batch, count_rows(batch));
}

static bool gather(const struct batch *batch, size_t position, struct failure *failure)
{
	const struct input *x = &batch->requests[0]->inference.inputs[position];
	lt_tensor **tensor = &batch->inputs[position];
	char *next;

	*tensor = LT_NONE;
	if (!x->dtype)
		return true;
	if (batch->count == 1 && x->data && x->bytes &&
	    (uintptr_t)x->data % lt_dtype_size(x->dtype) == 0) {
		*tensor = lt_wrap((void *)x->data, x->bytes, x->shape, x->dtype,
				  LT_WRAP(.read_only = true));
		return *tensor || library_failed(failure);
	}
	*tensor = lt_empty(batch->count > 1 ? with_rows(x->shape, count_rows(batch)) : x->shape,
			   x->dtype, LT_PLACE(.device = batch->lane->host));
	if (*tensor && !x->bytes)
		return true;
	next = lt_mutable_data(*tensor);
	if (!next)
		return library_failed(failure);
	for (size_t i = 0; i < batch->count; i++, next += x->bytes) {
		x = &batch->requests[i]->inference.inputs[position];
		if (x->data)
			memcpy(next, x->data, x->bytes);
		else if (!window_read(&x->window, next, failure))
			return false;
	}
	return true;
}

static bool compute(const struct batch *batch, struct failure *failure)
{
	const struct signature *signature = &batch->version->signature;
	const struct lane *lane = batch->lane;
	bool is_done = !lt_model_run(batch->model, batch->inputs, signature->inputs.count,
				     batch->outputs, signature->outputs.count);

	for (lt_tensor **y = batch->outputs;
	     is_done && y < batch->outputs + signature->outputs.count; y++) {
		if (!same_text(lane->host, lane->device))
			*y = lt_to_device(*y, lane->host);
		is_done = !lt_synchronize(*y);
	}
	if (!is_done)
		(void)library_failed(failure);
	/* The stream must be done with the requests' memory, and must not keep a failure. */
	if (lt_stream_synchronize(lane->stream) && is_done)
		return library_failed(failure);
	return is_done;
}

static void deal(const struct batch *batch, struct inference *inference, int64_t first_row)
{
	for (struct output *y = inference->outputs;
	     y < inference->outputs + inference->output_count; y++) {
		y->tensor = lt_retain(batch->outputs[y->position]);
		y->shape = lt_shape_of(y->tensor);
		y->bytes = lt_nbytes(y->tensor);
		y->data = y->bytes ? lt_data(y->tensor) : "";
		if (batch->count > 1) {
			size_t row_bytes = y->bytes / y->shape.dims[0];

			y->data += first_row * row_bytes;
			y->bytes = inference->rows * row_bytes;
			y->shape.dims[0] = inference->rows;
		}
	}
}

static bool run_together(const struct batch *batch, struct failure *failure)
{
	lt_scope scope = lt_scope_open();
	int64_t start = now(), gathered, computed, row = 0;
	bool is_done = true;

	for (size_t i = 0; is_done && i < batch->version->signature.inputs.count; i++)
		is_done = gather(batch, i, failure);
	gathered = now();
	is_done = is_done && compute(batch, failure);
	computed = now();
	for (size_t i = 0; i < batch->count; i++) {
		struct request *request = batch->requests[i];

		request->has_run = true;
		request->phases[READING_INPUTS] = gathered - start;
		request->phases[COMPUTING] = computed - gathered;
		if (is_done)
			deal(batch, &request->inference, row);
		row += request->inference.rows;
	}
	if (is_done)
		batch->requests[0]->batch_rows =
			batch->version->signature.max_batch ? MAX(row, 1) : 1;
	lt_scope_close(scope);
	return is_done;
}

/* A batch that fails is halved until the requests at fault are alone. */
static void run_or_split(struct batch batch)
{
	struct batch rest = batch;
	struct failure ignored;

	if (batch.count == 1) {
		run_together(&batch, &batch.requests[0]->failure);
		return;
	}
	if (can_merge(&batch) && run_together(&batch, &ignored))
		return;
	batch.count /= 2;
	rest.requests += batch.count;
	rest.count -= batch.count;
	run_or_split(batch);
	run_or_split(rest);
}

void run_batch(const struct lane *lane, struct requests *list)
{
	const struct version *version = TAILQ_FIRST(list)->version;
	const struct copy *copy = &version->copies[lane - server.lanes];
	struct request *requests[MAX_BATCH], *request;
	struct batch batch = { lane,	      version,
			       copy->model,   copy->verdicts,
			       requests,      0,
			       copy->tensors, copy->tensors + version->signature.inputs.count };

	TAILQ_FOREACH(request, list, link)
		requests[batch.count++] = request;
	lt_use_stream(lane->stream);
	if (batch.count)
		run_or_split(batch);
	lt_use_device("cpu");
}
