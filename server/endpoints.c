/* SPDX-License-Identifier: MIT */
/* The endpoints other than inference. */
#include "server.h"

static void reply(struct request *request, json_t *value)
{
	text_add_json(&request->answer.text, value);
}

static json_t *number_of(const struct version *version)
{
	return json_sprintf("%" PRId64, version->number);
}

static void server_live(struct request *request)
{
	reply(request, json_pack("{sb}", "live", true));
}

/* The protocol wants a status of 4xx, and not 503, from a server that is not ready. */
static void server_ready(struct request *request)
{
	const struct model *model;

	STAILQ_FOREACH(model, &server.models, link)
		if (!model->serving && !model->is_unloaded && model->failure.status)
			set_failure(&request->failure, BAD_REQUEST, "a model has failed to load");
	if (server.is_draining)
		set_failure(&request->failure, BAD_REQUEST, STOPPING);
	reply(request, json_pack("{sb}", "ready", true));
}

static void server_metadata(struct request *request)
{
	json_t *extensions = json_pack("[sssss]", "binary_tensor_data", "classification",
				       "model_configuration", "model_repository", "statistics");

	if (server.options.shared_memory_user)
		json_array_append_new(extensions, json_string("system_shared_memory"));
	reply(request, json_pack("{ss ss so}", "name", "tensor-server", "version", lt_version(),
				 "extensions", extensions));
}

static void metrics(struct request *request)
{
	request->content_type = "text/plain; version=0.0.4; charset=utf-8";
	write_metrics(&request->answer.text);
}

static void model_ready(struct request *request)
{
	if (find_version(request))
		reply(request, json_pack("{ss sb}", "name", request->route.name, "ready", true));
}

/* The protocol cannot say that a rank may vary, so one free axis stands for that. */
static json_t *describe_extents(const struct version *version, lt_shape shape, int first)
{
	json_t *extents = json_array();

	if (shape.ndim < 0)
		shape = version->signature.max_batch ? LT_SHAPE(-1, -1) : LT_SHAPE(-1);
	for (int i = first; i < shape.ndim; i++)
		json_array_append_new(extents, json_integer(shape.dims[i]));
	return extents;
}

static json_t *port_metadata(const struct version *version, const lt_model_port *port)
{
	return json_pack("{ss ss so}", "name", port->name, "datatype", datatype_of(port->dtype),
			 "shape", describe_extents(version, port->shape, 0));
}

static json_t *port_config(const struct version *version, const lt_model_port *port)
{
	json_t *config = json_pack(
		"{ss ss+ so}", "name", port->name, "data_type", "TYPE_", datatype_of(port->dtype),
		"dims", describe_extents(version, port->shape, !!version->signature.max_batch));

	if (port->has_default)
		json_object_set(config, "optional", json_true());
	return config;
}

static json_t *describe_ports(const struct version *version, const struct ports *ports,
			      json_t *(*describe_port)(const struct version *version,
						       const lt_model_port *port))
{
	json_t *list = json_array();

	for (size_t i = 0; i < ports->count; i++)
		json_array_append_new(list, describe_port(version, &ports->at[i]));
	return list;
}

static void model_metadata(struct request *request)
{
	const struct version *version = find_version(request);

	if (version)
		reply(request,
		      json_pack(
			      "{ss s[o] ss so so}", "name", version->name, "versions",
			      number_of(version), "platform", "onnx_onnxv1", "inputs",
			      describe_ports(version, &version->signature.inputs, port_metadata),
			      "outputs",
			      describe_ports(version, &version->signature.outputs, port_metadata)));
}

static void model_config(struct request *request)
{
	const struct version *version = find_version(request);

	if (version)
		reply(request,
		      json_pack("{ss ss ss sI so so so*}", "name", version->name, "platform",
				"onnx_onnxv1", "backend", "libtensor", "max_batch_size",
				(json_int_t)version->signature.max_batch, "input",
				describe_ports(version, &version->signature.inputs, port_config),
				"output",
				describe_ports(version, &version->signature.outputs, port_config),
				"dynamic_batching", version->merges ? json_object() : NULL));
}

static void model_statistics(struct request *request)
{
	const struct version *only = *request->route.name ? find_version(request) : NULL;
	json_t *list = json_array();
	const struct model *model;

	STAILQ_FOREACH(model, &server.models, link)
		if (model->serving && (!only || model->serving == only))
			json_array_append_new(list, describe_statistics(model->serving));
	reply(request, json_pack("{so}", "model_stats", list));
}

static json_t *index_entry(const struct model *model)
{
	return json_pack("{ss so* ss ss}", "name", model->name, "version",
			 model->serving ? number_of(model->serving) : NULL, "state",
			 model->serving ? "READY" : "UNAVAILABLE", "reason",
			 model->is_unloaded && !model->failure.status ? "unloaded" :
									model->failure.message);
}

static void repository_index(struct request *request)
{
	json_t *body = parse_outline(&request->body.json, &request->failure), *list = json_array();
	bool wants_all = !json_is_true(json_object_get(body, "ready"));
	json_t *names = wants_all ? repository_list() : NULL;
	const struct model *model;

	STAILQ_FOREACH(model, &server.models, link)
		if (wants_all || model->serving)
			json_array_append_new(list, index_entry(model));
	for (size_t i = 0; i < json_array_size(names); i++)
		if (!find_model(json_string_value(json_array_get(names, i))))
			json_array_append_new(
				list, json_pack("{sO ss ss}", "name", json_array_get(names, i),
						"state", "UNAVAILABLE", "reason", "not loaded"));
	reply(request, list);
	json_decref(names);
	json_decref(body);
}

static bool allows_control(struct request *request)
{
	if (server.is_draining)
		return refuse(&request->failure, UNAVAILABLE, STOPPING);
	return server.options.allows_control ||
	       refuse(&request->failure, FORBIDDEN,
		      "loading and unloading are off (see --allow-model-control)");
}

static void unload(struct request *request)
{
	struct model *model = find_model(request->route.name);

	if (!allows_control(request) || (!model && !find_version(request)))
		return;
	log_line("%s: it is unloaded", request->route.name);
	model_unload(model);
}

static void region_status(struct request *request)
{
	json_t *list = regions_describe(request->route.name);

	if (*request->route.name && !json_array_size(list))
		set_failure(&request->failure, NOT_FOUND, "no region \"%s\" is registered",
			    request->route.name);
	reply(request, list);
}

static void register_region(struct request *request)
{
	json_t *body = NULL;

	if (server.options.shared_memory_user)
		body = parse_outline(&request->body.json, &request->failure);
	else
		set_failure(&request->failure, FORBIDDEN,
			    "shared memory is off (see --shared-memory)");
	if (body)
		region_register(request->route.name, body, server.region_owner, &request->failure);
	json_decref(body);
}

static void unregister_region(struct request *request)
{
	regions_unregister(request->route.name);
}

static void cuda_status(struct request *request)
{
	reply(request, json_array());
}

void handle_request(struct request *request)
{
	/* An endpoint that is not listed has nothing to do at once. */
	static request_step *const handlers[ENDPOINT_COUNT] = {
		[SERVER_LIVE] = server_live,
		[SERVER_READY] = server_ready,
		[SERVER_METADATA] = server_metadata,
		[METRICS] = metrics,
		[MODEL_READY] = model_ready,
		[MODEL_METADATA] = model_metadata,
		[MODEL_CONFIG] = model_config,
		[MODEL_STATISTICS] = model_statistics,
		[REPOSITORY_INDEX] = repository_index,
		[MODEL_UNLOAD] = unload,
		[REGION_STATUS] = region_status,
		[REGION_REGISTER] = register_region,
		[REGION_UNREGISTER] = unregister_region,
		[CUDA_STATUS] = cuda_status,
	};
	enum endpoint endpoint = request->route.endpoint;

	if (endpoint == INFER) {
		handle_inference(request);
	} else if (endpoint == MODEL_LOAD && allows_control(request)) {
		repository_load(request);
	} else {
		if (handlers[endpoint])
			handlers[endpoint](request);
		request_finish(request);
	}
}
