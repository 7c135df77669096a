// SPDX-License-Identifier: MIT
/* Loading a model with its inputs, and the commands "inspect" and "run". */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tensorctl.h"

bool complain_of_library(void)
{
	return complain("%s", lt_last_error()->text);
}

static void print_port(const lt_model_port *port)
{
	printf("  %s: %s", port->name, port->dtype ? lt_dtype_name(port->dtype) : "?");
	fputs(port->shape.ndim < 0 ? " of any shape" : " [", stdout);
	for (int i = 0; i < port->shape.ndim; i++) {
		fputs(i ? ", " : "", stdout);
		if (port->shape.dims[i] < 0)
			fputs(*port->dim_names[i] ? port->dim_names[i] : "?", stdout);
		else
			printf("%" PRId64, port->shape.dims[i]);
	}
	printf("%s%s\n", port->shape.ndim < 0 ? "" : "]",
	       port->has_default ? ", with a default" : "");
}

bool run_inspect(const struct arguments *arguments)
{
	lt_model *model =
		lt_model_load(arguments->words[0], LT_MODEL(.inspect_only = true, .device = "cpu"));
	lt_model_info info = { sizeof(info) };
	bool can_run;

	if (lt_model_get_info(model, &info))
		return complain_of_library();
	printf("producer: %s\nopset: %" PRId64 "\nnodes: %zu\nweights: %zu, of %.1f MiB\ninputs:\n",
	       info.producer, info.opset, info.node_count, info.weight_count,
	       (double)info.weight_bytes / (1 << 20));
	for (size_t i = 0; i < info.input_count; i++)
		print_port(lt_model_input(model, i));
	puts("outputs:");
	for (size_t i = 0; i < info.output_count; i++)
		print_port(lt_model_output(model, i));
	can_run = !*info.missing;
	puts(can_run ? "missing: nothing" : "missing:");
	for (const char *line = info.missing; *line; line += *line == '\n') {
		printf("  %.*s\n", (int)strcspn(line, "\n"), line);
		line += strcspn(line, "\n");
	}
	lt_model_free(model);
	return can_run;
}

/* Reads extents such as "1x128". */
static bool parse_shape(const char *text, lt_shape *shape)
{
	char *end;

	*shape = LT_SHAPE_0D;
	do {
		if (shape->ndim == LT_MAX_RANK || *text < '0' || *text > '9')
			return false;
		shape->dims[shape->ndim++] = strtoll(text, &end, 10);
		text = end + 1;
	} while (*end == 'x');
	return !*end;
}

/* A name may hold "=" itself, so the word is cut at its last one. */
static bool read_input(struct job *job, const char *word)
{
	const char *source = strrchr(word, '=');
	int64_t position;
	lt_shape shape;

	if (!source)
		return complain("'%s' is not NAME=FILE.npy or NAME=SHAPE", word);
	position =
		lt_model_find_input(job->model, format_text("%.*s", (int)(source - word), word).s);
	if (position < 0)
		return complain_of_library();
	job->files[position] = parse_shape(source + 1, &shape) ? NULL : source + 1;
	if (!job->files[position])
		job->inputs[position] =
			lt_ones(shape, lt_model_input(job->model, position)->dtype ?: LT_F32, NULL);
	return job->inputs[position] || complain_of_library();
}

/* A safetensors file may call its only tensor anything. Of several, the input's name chooses. */
static lt_tensor *load_file(const char *path, const char *name)
{
	const char *suffix = strrchr(path, '.');
	lt_tensor *x;
	lt_dict *dict;

	if (!suffix || !equal(suffix, ".safetensors"))
		return lt_load_npy(path, NULL);
	dict = lt_load_safetensors(path, NULL);
	if (!dict)
		return NULL;
	x = lt_detach(lt_dict_get(dict, lt_dict_count(dict) == 1 ? lt_dict_name(dict, 0) : name));
	lt_dict_free(dict);
	return x;
}

static bool load_files(struct job *job)
{
	for (size_t i = 0; i < job->info.input_count; i++) {
		if (job->files[i])
			job->inputs[i] =
				load_file(job->files[i], lt_model_input(job->model, i)->name);
		if (!job->inputs[i])
			return complain_of_library();
	}
	return true;
}

static bool load_model(struct job *job, const struct arguments *arguments,
		       lt_model_observer *observer, void *context)
{
	*job = (struct job){ .info.size = sizeof(job->info), .scope = lt_scope_open() };
	if (arguments->device && lt_use_device(arguments->device))
		return complain_of_library();
	job->model = lt_model_load(arguments->words[0],
				   LT_MODEL(.precision = arguments->bf16 ? LT_BF16 : LT_NO_DTYPE,
					    .observer = observer, .context = context));
	if (lt_model_get_info(job->model, &job->info))
		return complain_of_library();
	job->inputs = calloc(job->info.input_count + job->info.output_count + 1, sizeof(void *));
	job->files = calloc(job->info.input_count + 1, sizeof(char *));
	if (!job->inputs || !job->files)
		return complain("out of memory");
	job->outputs = job->inputs + job->info.input_count;
	for (size_t i = 0; i < job->info.input_count; i++)
		job->inputs[i] = LT_NONE;
	for (int i = 1; i < arguments->word_count; i++)
		if (!read_input(job, arguments->words[i]))
			return false;
	return true;
}

bool start_job(struct job *job, const struct arguments *arguments, lt_model_observer *observer,
	       void *context)
{
	return load_model(job, arguments, observer, context) && load_files(job);
}

bool run_job(struct job *job)
{
	if (lt_model_run(job->model, job->inputs, job->info.input_count, job->outputs,
			 job->info.output_count) ||
	    lt_stream_synchronize(lt_current_stream()))
		return complain_of_library();
	return true;
}

void end_job(struct job *job)
{
	lt_scope_close(job->scope);
	lt_model_free(job->model);
	free(job->inputs);
	free(job->files);
}

static bool save_outputs(const struct job *job, const char *path)
{
	lt_dict *dict = lt_dict_new();
	bool is_saved;

	for (size_t i = 0; i < job->info.output_count; i++) {
		if (lt_dict_set(dict, lt_model_output(job->model, i)->name, job->outputs[i])) {
			lt_dict_free(dict);
			return complain_of_library();
		}
	}
	is_saved = !lt_save_safetensors(path, dict) || complain_of_library();
	lt_dict_free(dict);
	return is_saved;
}

static bool run_whole(struct job *job, const char *output)
{
	char text[200];

	if (!load_files(job) || !run_job(job))
		return false;
	for (size_t i = 0; i < job->info.output_count; i++)
		printf("%s: %s\n", lt_model_output(job->model, i)->name,
		       lt_to_string(job->outputs[i], text, sizeof(text)));
	return !output || save_outputs(job, output);
}

static bool is_same_file(const char *first, const char *second)
{
	struct stat a, b;

	return !stat(first, &a) && !stat(second, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static bool spares(const char *output, const char *source)
{
	if (output && source &&
	    (is_same_file(output, source) ||
	     is_same_file(format_text(PARTIAL_PATH, output).s, source)))
		return complain("--output would overwrite %s, which the run reads", source);
	return true;
}

static bool spares_sources(const struct job *job, const struct arguments *arguments)
{
	for (size_t i = 0; i < job->info.input_count; i++)
		if (!spares(arguments->output, job->files[i]))
			return false;
	return spares(arguments->output, arguments->words[0]);
}

bool run_model(const struct arguments *arguments)
{
	struct job job;
	enum outcome outcome =
		load_model(&job, arguments, NULL, NULL) && spares_sources(&job, arguments) ?
			run_in_batches(&job, arguments) :
			RUN_FAILED;
	bool done = outcome == RUN_WHOLE ? run_whole(&job, arguments->output) : outcome == RUN_DONE;

	end_job(&job);
	return done;
}
