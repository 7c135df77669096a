// SPDX-License-Identifier: MIT
/* tensorctl's command line. */
#include <err.h>
#include <errno.h>
#include <regex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorctl.h"

enum key {
	KEY_JSON = 'j',
	KEY_FORCE = 'f',
	KEY_DEVICE = 'd',
	KEY_OUTPUT = 'o',
	KEY_BATCH = 'b',
	KEY_ALLOW_UNISOLATED = 256,
	KEY_GROUP,
	KEY_BF16,
	KEY_SHUFFLE,
};

enum operands { NOTHING, ADDRESS, PATH, MODEL, MODEL_AND_INPUTS };

static const struct command {
	const char *name;
	bool (*run)(const struct arguments *arguments);
	enum operands operands;
	int keys[5];
} commands[] = {
	{ "info", run_info, NOTHING, { KEY_JSON } },
	{ "buffers", run_buffers, NOTHING, { KEY_JSON } },
	{ "bind", run_bind, ADDRESS, { KEY_ALLOW_UNISOLATED, KEY_GROUP } },
	{ "unbind", run_unbind, ADDRESS, { KEY_FORCE, KEY_GROUP } },
	{ "inspect", run_inspect, MODEL },
	{ "run",
	  run_model,
	  MODEL_AND_INPUTS,
	  { KEY_DEVICE, KEY_BF16, KEY_OUTPUT, KEY_BATCH, KEY_FORCE } },
	{ "bench", run_bench, MODEL_AND_INPUTS, { KEY_DEVICE, KEY_BF16 } },
	{ "bench-read", run_bench_read, PATH, { KEY_DEVICE, KEY_BATCH, KEY_SHUFFLE } },
};

static const struct argp_option options[] = {
	{ "group", KEY_GROUP, NULL, 0, "bind, unbind: with the rest of its IOMMU group" },
	{ "json", KEY_JSON, NULL, 0, "info, buffers: print JSON" },
	{ "allow-unisolated", KEY_ALLOW_UNISOLATED, NULL, 0,
	  "bind: even a device that no IOMMU would isolate" },
	{ "force", KEY_FORCE, NULL, 0,
	  "unbind: even from a process that has the device open; run: replace another job's "
	  "output" },
	{ "device", KEY_DEVICE, "NAME", 0, "run, bench, bench-read: such as cpu:1 or cuda" },
	{ "bf16", KEY_BF16, NULL, 0, "run, bench: round the weights of matrix products to bf16" },
	{ "output", KEY_OUTPUT, "FILE", 0, "run: save the outputs as safetensors" },
	{ "batch", KEY_BATCH, "ROWS", 0, "run, bench-read: take this many rows at a time" },
	{ "shuffle", KEY_SHUFFLE, NULL, 0, "bench-read: in a shuffled order" },
	{ 0 },
};

static const char usage[] =
	"info\nbuffers\nbind ADDRESS\nunbind ADDRESS\ninspect MODEL\n"
	"run MODEL [NAME=INPUT...]\nbench MODEL [NAME=INPUT...]\nbench-read PATH";

static const char summary[] =
	"Run ONNX models, inspect what libtensor runs on, and hand PCI devices to the tensormem "
	"module.\v"
	"  info        the machine, and each shortfall with its remedy\n"
	"  buffers     who pins how much on which node; root sees every user's\n"
	"  bind        give an idle device to the module, in a strict IOMMU domain\n"
	"  unbind      give it back its old driver and domain\n"
	"  inspect     a model's inputs, outputs and weights, and what we lack for it\n"
	"  run         run a model, and print or save its outputs\n"
	"  bench       a model's time to load and to run, and the time by operator\n"
	"  bench-read  the speed of reading a file, a disk or nvme:ADDRESS\n\n"
	"ADDRESS is such as 0000:00:04.0 or 00:04.0. INPUT is an npy file, or a shape such as "
	"1x128 "
	"that is filled with ones. With --batch, or with --output and inputs of over 256 MiB, run "
	"reads them as it goes, and resumes after a stop. The status is 1 on failure, and 2 for a "
	"mistake in the "
	"arguments.";

struct request {
	const struct command *command;
	struct arguments arguments;
};

bool complain(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vwarnx(format, values);
	va_end(values);
	return false;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
		if (equal(commands[i].name, name))
			return &commands[i];
	return NULL;
}

static bool parse_address(const char *text, struct arguments *arguments)
{
	const char *form = "^([0-9a-f]{4,8}:)?([0-9a-f]{2}):([01][0-9a-f])\\.([0-7])$";
	unsigned int fields[5] = { 0 };
	regmatch_t matches[5];
	regex_t regex;
	bool valid;

	if (regcomp(&regex, form, REG_EXTENDED | REG_ICASE))
		return false;
	valid = !regexec(&regex, text, 5, matches, 0);
	regfree(&regex);
	for (int i = 1; valid && i < 5; i++)
		if (matches[i].rm_so >= 0)
			fields[i] = strtoul(text + matches[i].rm_so, NULL, 16);
	snprintf(arguments->address, sizeof(arguments->address), "%04x:%02x:%02x.%x", fields[1],
		 fields[2], fields[3], fields[4]);
	return valid;
}

static void parse_word(const char *word, struct request *request, struct argp_state *state)
{
	if (!request->command) {
		request->command = find_command(word);
		if (!request->command)
			argp_error(state, "unknown command '%s'", word);
	} else if (request->command->operands == MODEL_AND_INPUTS ||
		   (request->command->operands >= PATH && state->arg_num == 1)) {
		/* argp has moved the options to the front, so the other words lie side by side. */
		if (!request->arguments.word_count++)
			request->arguments.words = state->argv + state->next - 1;
	} else if (state->arg_num > 1 || request->command->operands != ADDRESS) {
		argp_error(state, "unexpected argument '%s'", word);
	} else if (!parse_address(word, &request->arguments)) {
		argp_error(state, "'%s' is not a PCI address such as 0000:00:04.0", word);
	}
}

static void check_request(const struct request *request, struct argp_state *state)
{
	const struct arguments *arguments = &request->arguments;
	const struct command *command = request->command;
	/* These are in the order of `options`. */
	const bool given[] = { arguments->group,  arguments->json,   arguments->allow_unisolated,
			       arguments->force,  arguments->device, arguments->bf16,
			       arguments->output, arguments->batch,  arguments->shuffle };

	if (command->operands == ADDRESS && !*arguments->address)
		argp_error(state, "%s needs a PCI address", command->name);
	if (command->operands >= PATH && !arguments->word_count)
		argp_error(state, "%s needs a %s", command->name,
			   command->operands == PATH ? "path" : "model");
	if (command->run == run_model && arguments->batch && !arguments->output)
		argp_error(state, "--batch needs --output");
	for (size_t i = 0; i < sizeof(given) / sizeof(*given); i++) {
		bool is_taken = false;

		for (size_t j = 0; j < sizeof(command->keys) / sizeof(*command->keys); j++)
			is_taken |= command->keys[j] == options[i].key;
		if (given[i] && !is_taken)
			argp_error(state, "%s does not take --%s", command->name, options[i].name);
	}
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct request *request = state->input;
	char *end;

	switch (key) {
	case KEY_JSON:
		request->arguments.json = true;
		return 0;
	case KEY_GROUP:
		request->arguments.group = true;
		return 0;
	case KEY_FORCE:
		request->arguments.force = true;
		return 0;
	case KEY_ALLOW_UNISOLATED:
		request->arguments.allow_unisolated = true;
		return 0;
	case KEY_DEVICE:
		request->arguments.device = word;
		return 0;
	case KEY_BF16:
		request->arguments.bf16 = true;
		return 0;
	case KEY_OUTPUT:
		request->arguments.output = word;
		return 0;
	case KEY_BATCH:
		request->arguments.batch = strtoll(word, &end, 10);
		if (*end || request->arguments.batch < 1)
			argp_error(state, "--batch: '%s' is not a whole number from 1 up", word);
		return 0;
	case KEY_SHUFFLE:
		request->arguments.shuffle = true;
		return 0;
	case ARGP_KEY_ARG:
		parse_word(word, request, state);
		return 0;
	case ARGP_KEY_END:
		if (request->command)
			check_request(request, state);
		else
			argp_usage(state);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void print_version(FILE *stream, struct argp_state *state)
{
	fprintf(stream, "tensorctl %s\n", lt_version());
}

int main(int argc, char **argv)
{
	const struct argp parser = { options, parse, usage, summary };
	struct request request = { 0 };
	bool done;

	argp_program_version_hook = print_version;
	argp_err_exit_status = 2;
	if (argp_parse(&parser, argc, argv, 0, NULL, &request) || !request.command)
		return 2;
	done = request.command->run(&request.arguments);
	if (fflush(stdout) || ferror(stdout))
		done = complain("write to standard output: %s", strerror(errno));
	return !done;
}
