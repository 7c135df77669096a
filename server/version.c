/* SPDX-License-Identifier: MIT */
/* Loading one version of a model on every lane, warming it, and learning whether it can merge. */
#include "server.h"

static bool copy_ports(struct ports *ports, const lt_model *model, size_t count,
		       const lt_model_port *(*port_at)(const lt_model *model, size_t position),
		       struct failure *failure)
{
	ports->at = calloc(count + 1, sizeof(*ports->at));
	if (!ports->at)
		return out_of_memory(failure);
	for (; ports->count < count; ports->count++) {
		ports->at[ports->count] = *port_at(model, ports->count);
		if (!is_printable(ports->at[ports->count].name))
			return invalid(failure, "the name \"%s\" is not printable UTF-8",
				       ports->at[ports->count].name);
	}
	return true;
}

static bool load_copies(struct version *version, const char *path, struct failure *failure)
{
	lt_dtype precision = server.options.precision ? LT_BF16 : LT_NO_DTYPE;
	lt_model_info info = { sizeof(info) };

	for (size_t i = 0; i < server.lane_count; i++) {
		struct copy *copy = &version->copies[i];

		copy->model = lt_model_load(
			path, LT_MODEL(.device = server.lanes[i].device, .precision = precision));
		if (!copy->model || lt_model_get_info(copy->model, &info))
			return invalid(failure, "%s", lt_error_message());
		if (!i && (!copy_ports(&version->signature.inputs, copy->model, info.input_count,
				       lt_model_input, failure) ||
			   !copy_ports(&version->signature.outputs, copy->model, info.output_count,
				       lt_model_output, failure)))
			return false;
		copy->tensors = calloc(info.input_count + info.output_count + 1, sizeof(void *));
		copy->verdicts = json_object();
		if (!copy->tensors || !copy->verdicts)
			return out_of_memory(failure);
		if (info.input_count != version->signature.inputs.count ||
		    info.output_count != version->signature.outputs.count)
			return invalid(failure, "\"%s\" changed while it was loaded", path);
	}
	return true;
}

static const lt_model_port *find_fixed_port(const struct ports *ports)
{
	for (const lt_model_port *port = ports->at; port < ports->at + ports->count; port++)
		if (!port->has_default &&
		    (!port->shape.ndim || (port->shape.ndim > 0 && port->shape.dims[0] >= 0)))
			return port;
	return NULL;
}

static bool allow_batches(struct version *version, int64_t max_batch, struct failure *failure)
{
	struct signature *signature = &version->signature;
	const lt_model_port *fixed =
		find_fixed_port(&signature->inputs) ?: find_fixed_port(&signature->outputs);

	if (max_batch && fixed)
		log_line("%s: requests are not merged: \"%s\" is %s, with no free first axis",
			 version->name, fixed->name, spell_shape(fixed->shape).text);
	signature->max_batch = fixed ? 0 : max_batch;
	version->merges = signature->max_batch > 1;
	version->statistics.batches = calloc(signature->max_batch + 2, sizeof(struct durations));
	return version->statistics.batches || out_of_memory(failure);
}

/* Makes inputs of ones, in which a free first axis has `rows` and any other free axis `extent`. */
static void make_inputs(const struct ports *ports, int64_t rows, int64_t extent, const char *device,
			lt_tensor **tensors)
{
	for (size_t i = 0; i < ports->count; i++) {
		lt_shape shape =
			ports->at[i].shape.ndim < 0 ? LT_SHAPE(-1, -1) : ports->at[i].shape;

		for (int axis = 0; axis < shape.ndim; axis++)
			if (shape.dims[axis] < 0)
				shape.dims[axis] = axis ? extent : rows;
		tensors[i] = ports->at[i].has_default ? LT_NONE :
							lt_ones(shape, ports->at[i].dtype ?: LT_F32,
								LT_PLACE(.device = device));
	}
}

static lt_status run_once(const struct version *version, size_t lane, int64_t extent)
{
	const struct signature *signature = &version->signature;
	const struct copy *copy = &version->copies[lane];
	lt_tensor **outputs = copy->tensors + signature->inputs.count;
	lt_scope scope = lt_scope_open();
	lt_status status;

	make_inputs(&signature->inputs, 1, extent, server.lanes[lane].host, copy->tensors);
	status = lt_model_run(copy->model, copy->tensors, signature->inputs.count, outputs,
			      signature->outputs.count);
	for (size_t i = 0; !status && i < signature->outputs.count; i++)
		status = lt_synchronize(outputs[i]);
	lt_scope_close(scope);
	return status;
}

static void check_merging(struct version *version, int64_t extent)
{
	const struct ports *inputs = &version->signature.inputs;
	const struct copy *copy = version->copies;
	lt_scope scope = lt_scope_open();

	make_inputs(inputs, 2, extent, "fake", copy->tensors);
	if (lt_model_check_batch(copy->model, copy->tensors, inputs->count) == LT_ERR_UNAVAILABLE) {
		log_line("%s: requests are not merged: %s", version->name, lt_last_error()->text);
		version->merges = false;
	}
	lt_scope_close(scope);
}

static bool has_known_shapes(const struct ports *ports)
{
	for (const lt_model_port *port = ports->at; port < ports->at + ports->count; port++) {
		if (!port->dtype || port->shape.ndim < 0 || port->dtype < LT_F16)
			return false;
		for (int axis = 1; axis < port->shape.ndim; axis++)
			if (port->shape.dims[axis] < 0)
				return false;
	}
	return true;
}

/*
 * The inputs are made up, so a failure is held against the model only if they cannot be its cause.
 * Each batch of a new shape is checked again before it is merged.
 */
static bool warm(struct version *version, struct failure *failure)
{
	static const int64_t extents[] = { 16, 64, 1 };
	lt_status status = LT_ERR_STATE;
	int64_t extent = 0;

	for (size_t i = 0; status && i < ARRAY_SIZE(extents); i++) {
		extent = extents[i];
		status = run_once(version, 0, extent);
	}
	for (size_t lane = 1; !status && lane < server.lane_count; lane++)
		status = run_once(version, lane, extent);
	if (status == LT_ERR_MEMORY || status == LT_ERR_DEVICE ||
	    (status && status != LT_ERR_INDEX && has_known_shapes(&version->signature.inputs)))
		return invalid(failure, "its first run failed: %s", lt_error_message());
	if (status)
		log_line("%s: it is not warm, since inputs of ones do not suit it: %s",
			 version->name, lt_error_message());
	if (version->merges)
		check_merging(version, extent);
	return true;
}

struct version *version_load(const char *name, int64_t number, const char *path, int64_t max_batch,
			     struct failure *failure)
{
	struct version *version = calloc(1, sizeof(*version));
	int64_t start = now();

	if (!version) {
		(void)out_of_memory(failure);
		return NULL;
	}
	memcpy(version->name, name, strlen(name) + 1);
	version->number = number;
	version->references = 1;
	if (!load_copies(version, path, failure) || !allow_batches(version, max_batch, failure) ||
	    !warm(version, failure)) {
		version_release(version);
		return NULL;
	}
	version->load_time = now() - start;
	return version;
}

void version_release(struct version *version)
{
	if (!version || --version->references)
		return;
	for (size_t i = 0; i < server.lane_count; i++) {
		lt_model_free(version->copies[i].model);
		json_decref(version->copies[i].verdicts);
		free(version->copies[i].tensors);
		lt_memory_trim(server.lanes[i].device);
	}
	free(version->signature.inputs.at);
	free(version->signature.outputs.at);
	free(version->statistics.batches);
	free(version);
}
