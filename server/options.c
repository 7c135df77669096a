/* SPDX-License-Identifier: MIT */
#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>

#define MISUSE 2

static const char help[] =
	"Usage: tensor-server --model NAME=FILE [OPTION]...\n"
	"  or:  tensor-server --model-repository DIR [OPTION]...\n"
	"Serve ONNX models over HTTP. The protocol is the Open Inference Protocol, with\n"
	"Triton's extensions. SIGHUP loads the models that have changed, and SIGTERM drains.\n"
	"\n"
	"Models:\n"
	"  --model NAME=FILE        serve FILE under NAME; may be repeated\n"
	"  --model-repository DIR   serve the newest DIR/NAME/VERSION/model.onnx of each NAME\n"
	"  --poll SECONDS           load the models that have changed this often (never)\n"
	"  --device LIST            run on these devices, such as cuda:0,cuda:1 (cpu)\n"
	"  --batch ROWS             merge requests into batches of up to ROWS (0, none)\n"
	"  --precision bf16         round the weights of matrix products\n"
	"\n"
	"Access:\n"
	"  --host ADDRESS           listen on ADDRESS (127.0.0.1)\n"
	"  --port PORT              listen on PORT; 0 takes a free one (8000)\n"
	"  --token-file FILE        require the bearer token that FILE holds\n"
	"  --tls-certificate FILE   use TLS, with the certificate chain in this PEM file\n"
	"  --tls-key FILE           and the private key in this one\n"
	"  --allow-unauthenticated  listen beyond loopback even without a token\n"
	"  --allow-model-control    let clients load and unload models\n"
	"  --shared-memory USER     let clients register shared memory that USER owns\n"
	"\n"
	"Limits:\n"
	"  --queue COUNT            requests that may wait (1024)\n"
	"  --connections COUNT      connections that may be open (1024)\n"
	"  --max-body BYTES         size of one body, also once inflated (67108864)\n"
	"  --max-memory BYTES       size of all bodies and answers together (1073741824)\n"
	"  --timeout SECONDS        time for an idle or slow client (60)\n"
	"  --drain SECONDS          time for queued requests after SIGTERM (10)\n"
	"\n"
	"Information:\n"
	"  --help                   show this text\n"
	"  --version                show the version\n";

/* An option sets a text, a number in a range, or a flag. */
struct setting {
	const char *name;
	const char **text;
	int64_t *number, least, most;
	bool *flag;
};

static void apply(const struct setting *setting, const char *value)
{
	if (setting->flag)
		*setting->flag = true;
	else if (setting->text)
		*setting->text = value;
	else if (!read_count(value, setting->number) || *setting->number < setting->least ||
		 *setting->number > setting->most)
		errx(MISUSE, "--%s is \"%s\", and must be from %" PRId64 " to %" PRId64,
		     setting->name, value, setting->least, setting->most);
}

static void check(const struct options *options)
{
	if (!*options->models && !options->repository)
		errx(MISUSE, "give --model NAME=FILE or --model-repository DIR (see --help)");
	if (!options->certificate_file != !options->key_file)
		errx(MISUSE, "--tls-certificate and --tls-key go together");
	if (options->precision && !same_text(options->precision, "bf16"))
		errx(MISUSE, "--precision is \"%s\", and can only be bf16", options->precision);
	if (options->max_memory < options->max_body)
		errx(MISUSE, "--max-memory is less than --max-body");
}

struct options parse_options(int argc, char **argv)
{
	enum { DAY = 86400, MANY = 1 << 20, FIRST_SETTING = 256 };
	struct options options = { calloc(argc + 1, sizeof(char *)),
				   .devices = "cpu",
				   .host = "127.0.0.1",
				   .port = 8000,
				   .queue = 1024,
				   .connections = 1024,
				   .max_body = 64 * MIB,
				   .max_memory = 1024 * MIB,
				   .timeout = 60,
				   .drain = 10 };
	bool wants_help = false, wants_version = false;
	const char *model = NULL;
	const struct setting settings[] = {
		{ "model", &model },
		{ "model-repository", &options.repository },
		{ "poll", NULL, &options.poll, 0, DAY },
		{ "device", &options.devices },
		{ "batch", NULL, &options.batch, 0, MAX_BATCH },
		{ "precision", &options.precision },
		{ "host", &options.host },
		{ "port", NULL, &options.port, 0, UINT16_MAX },
		{ "token-file", &options.token_file },
		{ "tls-certificate", &options.certificate_file },
		{ "tls-key", &options.key_file },
		{ "allow-unauthenticated", .flag = &options.allows_anyone },
		{ "allow-model-control", .flag = &options.allows_control },
		{ "shared-memory", &options.shared_memory_user },
		{ "queue", NULL, &options.queue, 1, MANY },
		{ "connections", NULL, &options.connections, 1, MANY },
		{ "max-body", NULL, &options.max_body, 1, MANY * MIB },
		{ "max-memory", NULL, &options.max_memory, 1, MANY * MIB },
		{ "timeout", NULL, &options.timeout, 1, DAY },
		{ "drain", NULL, &options.drain, 0, DAY },
		{ "help", .flag = &wants_help },
		{ "version", .flag = &wants_version },
	};
	struct option known[ARRAY_SIZE(settings) + 1] = { 0 };
	size_t model_count = 0;

	if (!options.models)
		err(EXIT_FAILURE, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		known[i] = (struct option){ settings[i].name, !settings[i].flag, NULL,
					    FIRST_SETTING + (int)i };
	for (int found; (found = getopt_long(argc, argv, "", known, NULL)) != -1; model = NULL) {
		if (found < FIRST_SETTING)
			errx(MISUSE, "see --help");
		apply(&settings[found - FIRST_SETTING], optarg);
		if (model)
			options.models[model_count++] = model;
	}
	if (wants_help || wants_version) {
		printf(wants_help ? "%s" : "tensor-server %s\n", wants_help ? help : lt_version());
		exit(EXIT_SUCCESS);
	}
	if (optind < argc)
		errx(MISUSE, "\"%s\" is no option (see --help)", argv[optind]);
	check(&options);
	return options;
}
