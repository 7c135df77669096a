/* SPDX-License-Identifier: MIT */
/* Loading a model, and answering questions about it. */
#include "onnx/model.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "onnx/passes/passes.h"
#include "onnx/read/read.h"

#define MAX_STRUCT_BYTES 4096

/* A larger struct, from a later release's header, is accepted if its extra fields are 0. */
static lt_status copy_options(const char *function, const lt_model_options *given,
			      lt_model_options *options)
{
	if (!given)
		return LT_OK;
	if (is_missing(function, "options", given))
		return failed();
	if (!given->size || given->size > MAX_STRUCT_BYTES || given->size % sizeof(size_t))
		return lt_error_set_in(LT_ERR_ARGUMENT, function,
				       "`options->size` is %zu (set it to the struct's size)",
				       given->size);
	for (size_t i = sizeof(*options); i < given->size; i++)
		if (((const char *)given)[i])
			return lt_error_set_in(LT_ERR_UNAVAILABLE, function,
					       "`options` sets a field that libtensor %s lacks",
					       lt_version());
	memcpy(options, given, min64(given->size, sizeof(*options)));
	if (options->precision && options->precision != LT_BF16)
		return lt_error_set_in(LT_ERR_ARGUMENT, function,
				       "`precision` is %s, and can only be bf16 or left out",
				       lt_dtype_name(options->precision));
	return LT_OK;
}

static lt_model *model_new(const char *function, const lt_model_options *given)
{
	lt_model_options options = { 0 };
	lt_stream *stream;
	lt_model *model;

	if (copy_options(function, given, &options))
		return NULL;
	stream = lt_default_stream(options.device ?: lt_stream_device(lt_current_stream()));
	if (!stream) {
		explain_error("`device`");
		error_of(function);
		return NULL;
	}
	if (same_text(lt_stream_device(stream), "fake")) {
		lt_error_set_in(LT_ERR_DEVICE, function, "`device` is fake, which has no values");
		return NULL;
	}
	model = calloc(1, sizeof(*model));
	if (!model) {
		lt_error_set_in(LT_ERR_MEMORY, function, "out of memory");
		return NULL;
	}
	model->options = options;
	model->stream = stream;
	model->info.device = lt_stream_device(stream);
	model->is_on_cpu = !strncmp(model->info.device, "cpu", 3);
	return model;
}

static void destroy(lt_model *model)
{
	lt_graph_cache_free(model->cache);
	for (struct value *value = model->values; value; value = value->next) {
		lt_release(value->constant);
		lt_release(value->fallback);
	}
	for (size_t i = 0; i < model->generators.count; i++)
		lt_generator_free(list_at(&model->generators, i));
	arena_free(&model->arena);
	free(model);
}

static lt_status refuse_missing(const lt_model *model)
{
	char list[3500], *end = list;

	for (const char *next = model->info.missing; *next && end < list + sizeof(list) - 8;
	     next++) {
		if (*next == '\n')
			end = stpcpy(end, "; ");
		else
			*end++ = *next;
	}
	stpcpy(end, end < list + sizeof(list) - 8 ? "" : " ...");
	return fail(LT_ERR_UNAVAILABLE, "the model needs what this library lacks: %s", list);
}

static lt_status build(lt_model *model, struct source *source, char *const folders[2])
{
	TRY(read_model(model, source, folders));
	model->info.input_count = model->graph->inputs.count;
	model->info.output_count = model->graph->outputs.count;
	if (model->options.inspect_only)
		return LT_OK;
	if (*model->info.missing)
		return refuse_missing(model);
	TRY(run_passes(model));
	model->cache = lt_graph_cache_new(NULL);
	return model->cache ? LT_OK : failed();
}

/* The weights are read and folded on the host, at once, whatever the thread was doing. */
static lt_status load(lt_model *model, struct source *source, char *const folders[2])
{
	lt_stream *caller = lt_current_stream();
	const lt_dtype autocast = lt_autocast_dtype();
	bool was_paused;
	lt_status status;
	lt_scope scope;

	if (!caller || lt_use_stream(model->is_on_cpu ? model->stream : lt_default_stream("cpu")))
		return failed();
	was_paused = lt_set_capture_paused(true);
	scope = lt_scope_open();
	status = lt_set_autocast(LT_NO_DTYPE) ?: build(model, source, folders);
	(void)lt_set_autocast(autocast);
	lt_scope_close(scope);
	lt_set_capture_paused(was_paused);
	lt_use_stream(caller);
	return status;
}

static lt_status load_file(lt_model *model, const char *path)
{
	char copy[PATH_MAX], folder[PATH_MAX], target[PATH_MAX];
	struct source source;
	lt_status status;

	TRY(source_open(&source, path));
	snprintf(copy, sizeof(copy), "%s", path);
	if (realpath(dirname(copy), folder) && realpath(path, target))
		status = load(model, &source, (char *[]){ folder, dirname(target) });
	else
		status = fail(LT_ERR_SYSTEM, "%m");
	source_close(&source);
	return status;
}

lt_model *lt_model_load(const char *path, const lt_model_options *options)
{
	const char *function = "model_load";
	lt_model *model = is_missing(function, "path", path) ? NULL : model_new(function, options);

	if (!model || !load_file(model, path))
		return model;
	explain_error("\"%s\"", path);
	error_of(function);
	destroy(model);
	return NULL;
}

static lt_status load_memory(lt_model *model, struct source *source)
{
	char folder[PATH_MAX];

	if (source->bytes > INT32_MAX)
		return fail(LT_ERR_LIMIT, "`bytes` is %zu, past ONNX's limit of 2^31 - 1",
			    source->bytes);
	if (model->options.folder && !realpath(model->options.folder, folder))
		return fail(LT_ERR_SYSTEM, "`folder` \"%s\": %m", model->options.folder);
	if (load(model, source, (char *[]){ model->options.folder ? folder : NULL, NULL }))
		return explain_error("the %zu `bytes` of `data`", source->bytes);
	return LT_OK;
}

lt_model *lt_model_load_memory(const void *data, size_t bytes, const lt_model_options *options)
{
	const char *function = "model_load_memory";
	lt_model *model = is_missing(function, "data", data) ? NULL : model_new(function, options);

	if (!model || !load_memory(model, &(struct source){ data, bytes }))
		return model;
	error_of(function);
	destroy(model);
	return NULL;
}

void lt_model_free(lt_model *model)
{
	if (model && model != (lt_model *)LT_NONE)
		destroy(model);
}

static const lt_model_port *port_at(const char *function, const lt_model *model, bool is_output,
				    size_t position)
{
	size_t count;

	if (is_missing(function, "model", model))
		return NULL;
	count = is_output ? model->info.output_count : model->info.input_count;
	if (position < count)
		return &(is_output ? model->graph->output_ports :
				     model->graph->input_ports)[position];
	lt_error_set_in(LT_ERR_INDEX, function, "`position` is %zu, and the model has %zu",
			position, count);
	return NULL;
}

const lt_model_port *lt_model_input(const lt_model *model, size_t position)
{
	return port_at("model_input", model, false, position);
}

const lt_model_port *lt_model_output(const lt_model *model, size_t position)
{
	return port_at("model_output", model, true, position);
}

static int64_t find_port(const char *function, const lt_model *model, bool is_output,
			 const char *name)
{
	const lt_model_port *ports;
	size_t count, length = 0;
	char names[1024] = "";

	if (is_missing(function, "model", model) || is_missing(function, "name", name))
		return -1;
	ports = is_output ? model->graph->output_ports : model->graph->input_ports;
	count = is_output ? model->info.output_count : model->info.input_count;
	for (size_t i = 0; i < count; i++)
		if (same_text(ports[i].name, name))
			return (int64_t)i;
	for (size_t i = 0; i < count && length < sizeof(names); i++)
		length += snprintf(names + length, sizeof(names) - length, "%s\"%s\"",
				   i ? ", " : "", ports[i].name);
	lt_error_set_in(LT_ERR_INDEX, function, "the model has no %s \"%s\" (it has %s)",
			is_output ? "output" : "input", name, count ? names : "none");
	return -1;
}

int64_t lt_model_find_input(const lt_model *model, const char *name)
{
	return find_port("model_find_input", model, false, name);
}

int64_t lt_model_find_output(const lt_model *model, const char *name)
{
	return find_port("model_find_output", model, true, name);
}

lt_status lt_model_get_info(const lt_model *model, lt_model_info *info)
{
	const char *function = "model_get_info";
	lt_graph_cache_info cache = { sizeof(cache) };
	lt_model_info known;

	if (is_missing(function, "model", model) || is_missing(function, "info", info))
		return failed();
	if (info->size <= sizeof(size_t) || info->size > MAX_STRUCT_BYTES)
		return lt_error_set_in(LT_ERR_ARGUMENT, function,
				       "`info->size` is %zu (set it to the struct's size)",
				       info->size);
	if (model->cache)
		TRY(lt_graph_cache_get_info(model->cache, &cache));
	known = model->info;
	known.size = min64(info->size, sizeof(known));
	known.graph_count = cache.entries;
	memcpy(info, &known, known.size);
	return LT_OK;
}
