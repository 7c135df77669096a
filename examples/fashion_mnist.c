/* SPDX-License-Identifier: MIT */
/*
 * Trains the network of network.c on Fashion-MNIST. Several ranks each take a part of every batch.
 */
#include <argp.h>
#include <err.h>
#include <inttypes.h>
#include <libgen.h>
#include <libtensor/tensor.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "checkpoint.h"
#include "common.h"
#include "idx.h"
#include "ranks.h"

#define BATCH 64
#define DEFAULT_DATA "/usr/share/datasets/fashion-mnist"

struct options {
	int epochs;
	uint64_t seed;
	const char *data, *device, *save, *load, *checkpoint;
};

struct job {
	struct training training;
	struct dataset train, test;
	struct dataset stage;	    /* room for one batch, in pinned memory */
	lt_graph *steps[BATCH + 1]; /* a captured step for each size of batch */
};

/* Copies some rows to pinned memory, and from there to the current device. */
static lt_tensor *stage_rows(lt_tensor *stage, const lt_tensor *from, const lt_tensor *rows)
{
	lt_tensor *used = lt_slice(stage, 0, 0, lt_numel(rows), 1);

	lt_copy_(used, lt_take(from, 0, rows));
	return lt_to(used, LT_U8, NULL);
}

/* Trains on this rank's part of a batch of `size`, and returns its part of the mean loss. */
static lt_tensor *take_step(struct training *training, lt_tensor *const batch[2], int64_t size)
{
	lt_tensor *logits = network_forward(&training->network, batch[0]);
	lt_tensor *loss =
		lt_div(lt_cross_entropy(logits, batch[1], LT_LOSS(.reduction = LT_REDUCE_SUM)),
		       lt_int(size));

	lt_backward(lt_mul(loss, lt_int(rank_count()))); /* The ranks' gradients are averaged. */
	lt_optimizer_step(training->adam);
	lt_optimizer_zero_grad(training->adam);
	return loss;
}

/* Runs take_step() as a graph, which is faster. It exchanges the gradients too. */
static lt_tensor *replay_step(struct job *job, lt_tensor *const batch[2], int64_t size)
{
	int64_t rows = lt_numel(batch[1]);
	lt_tensor *inputs[2], *loss;

	if (!job->steps[size]) {
		lt_capture_begin();
		inputs[0] = lt_capture_input(LT_SHAPE(rows, SIDE, SIDE), LT_U8, NULL);
		inputs[1] = lt_capture_input(LT_SHAPE(rows), LT_U8, NULL);
		loss = take_step(&job->training, inputs, size);
		job->steps[size] = lt_capture_end(&loss, 1);
	}
	lt_graph_run(job->steps[size], batch, 2, &loss, 1);
	return loss;
}

static double sum_over_ranks(double value)
{
	lt_tensor *sum = lt_from_data(&value, LT_SHAPE_0D, LT_F64, LT_PLACE(.device = "cpu"));

	ranks_sum(sum);
	lt_item(sum, LT_F64, &value);
	lt_release(sum);
	return value;
}

/* Returns the mean loss. All ranks shuffle the images in the same way. */
static double train_epoch(struct job *job)
{
	int64_t count = lt_numel(job->train.labels);
	lt_tensor *order = lt_randperm(job->training.random, count, LT_PLACE(.device = "cpu"));
	bool show_progress = rank_count() == 1 && isatty(STDERR_FILENO);
	double total = 0;

	for (int64_t done = 0; done < count; done += BATCH) {
		lt_scope scope = lt_scope_open();
		int64_t size = count - done < BATCH ? count - done : BATCH;
		lt_tensor *rows = lt_slice(order, 0, done + own_rank(), done + size, rank_count());
		lt_tensor *batch[] = { stage_rows(job->stage.images, job->train.images, rows),
				       stage_rows(job->stage.labels, job->train.labels, rows) };
		lt_tensor *loss = replay_step(job, batch, size);
		float value;

		lt_item(loss, LT_F32, &value);
		total += value * (double)size;
		lt_scope_close(scope);
		if (show_progress && done / BATCH % 16 == 0)
			fprintf(stderr, "\r%3d%%  loss %.4f", (int)(100 * done / count), value);
	}
	if (show_progress)
		fputs("\r\033[K", stderr);
	lt_release(order);
	job->training.epochs_done++;
	return sum_over_ranks(total) / (double)count;
}

static double test_accuracy(struct job *job)
{
	int64_t count = lt_numel(job->test.labels), right = 0, batch_right;

	lt_set_grad_enabled(false);
	for (int64_t done = own_rank() * BATCH; done < count; done += rank_count() * BATCH) {
		lt_scope scope = lt_scope_open();
		lt_tensor *images =
			lt_to(lt_slice(job->test.images, 0, done, done + BATCH, 1), LT_U8, NULL);
		lt_tensor *labels =
			lt_to(lt_slice(job->test.labels, 0, done, done + BATCH, 1), LT_U8, NULL);
		lt_tensor *guesses = lt_argmax(network_forward(&job->training.network, images),
					       LT_AXES(1), false);

		lt_item(lt_sum(lt_eq(guesses, labels), LT_ALL_AXES, false), LT_I64, &batch_right);
		right += batch_right;
		lt_scope_close(scope);
	}
	lt_set_grad_enabled(true);
	return 100 * sum_over_ranks((double)right) / (double)count;
}

/* Prints on rank 0 only. */
__attribute__((format(printf, 1, 2))) static void report(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (own_rank() == 0)
		vprintf(format, arguments);
	va_end(arguments);
}

static void report_own_weights(const struct network *network)
{
	uLong crc = 0;

	for (int i = 0; i < PARAMETERS; i++)
		crc = crc32_z(crc, lt_data(network->parameters[i]),
			      lt_nbytes(network->parameters[i]));
	printf("rank %d of %d: the weights' CRC-32 is %08lx\n", own_rank(), rank_count(), crc);
}

static void begin_training(struct training *training, const struct options *options)
{
	training->random = lt_generator_new(options->seed);
	training->network = network_new(training->random);
	for (int i = 0; i < PARAMETERS; i++)
		lt_set_requires_grad(training->network.parameters[i], true);
	ranks_average_gradients(training->network.parameters, PARAMETERS);
	training->adam = lt_adam(training->network.parameters, PARAMETERS, 1e-3, NULL);
	if (own_rank() == 0) {
		if (options->checkpoint && checkpoint_load(training, options->checkpoint))
			report("resuming after epoch %" PRId64 "\n", training->epochs_done);
		else if (options->load)
			network_load(&training->network, options->load);
	}
	if (rank_count() > 1)
		checkpoint_share(training);
}

/* Checks the path at the start, so that a bad one does not cost an epoch of training. */
static void check_can_save(const char *path)
{
	struct stat file;

	if (!path || own_rank() != 0)
		return;
	if (stat(path, &file)) {
		if (access(dirname(strdupa(path)), W_OK))
			err(EXIT_FAILURE, "%s: cannot be made in its folder", path);
	} else if (!S_ISREG(file.st_mode) || access(path, W_OK)) {
		errx(EXIT_FAILURE, "%s: is not a file that may be replaced", path);
	}
}

static bool is_same_file(const char *path, const char *other)
{
	struct stat a, b;

	return other && !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

/*
 * If --save names the checkpoint's file, only the checkpoint is written. It holds the weights too,
 * and must not be replaced by plain weights even briefly.
 */
static void save(const struct training *training, const struct options *options)
{
	if (own_rank() != 0)
		return;
	if (options->checkpoint)
		checkpoint_save(training, options->checkpoint);
	if (options->save && !is_same_file(options->save, options->checkpoint))
		network_save(&training->network, options->save);
}

static void run(const struct options *options)
{
	const size_t image_bytes = (size_t)BATCH * SIDE * SIDE;
	lt_buffer *pinned = lt_buffer_new(image_bytes + BATCH, NULL);
	struct job job = { 0 };
	struct training *training = &job.training;

	check_can_save(options->save);
	check_can_save(options->checkpoint);
	job.stage.images = lt_from_buffer(pinned, 0, LT_SHAPE(BATCH, SIDE, SIDE), LT_U8);
	job.stage.labels = lt_from_buffer(pinned, image_bytes, LT_SHAPE(BATCH), LT_U8);
	job.train = read_dataset(options->data, "train");
	job.test = read_dataset(options->data, "t10k");
	report("libtensor %s on %s: %s, %d thread(s), %d NUMA node(s), batches pinned by %s\n",
	       lt_version(), lt_stream_device(lt_current_stream()), lt_cpu_isa(), lt_cpu_threads(),
	       lt_cpu_nodes(), lt_buffer_pinning(pinned));

	begin_training(training, options);
	if (options->load || training->epochs_done >= options->epochs)
		report("before training  test accuracy %.1f%%\n", test_accuracy(&job));
	if (training->epochs_done >= options->epochs)
		save(training, options);
	while (training->epochs_done < options->epochs) {
		double start = seconds_on(CLOCK_MONOTONIC), loss = train_epoch(&job);
		double seconds = seconds_on(CLOCK_MONOTONIC) - start;

		report("epoch %d/%d  loss %.4f  test accuracy %.1f%%  %.1f s  %.0f images/s\n",
		       (int)training->epochs_done, options->epochs, loss, test_accuracy(&job),
		       seconds, (double)lt_numel(job.train.labels) / seconds);
		save(training, options);
	}
	if (rank_count() > 1)
		report_own_weights(&training->network);
	for (int size = 0; size <= BATCH; size++)
		lt_graph_free(job.steps[size]);
	lt_optimizer_free(training->adam);
	lt_generator_free(training->random);
	lt_buffer_release(pinned);
}

enum { EPOCHS = 256, SEED, DATA, DEVICE, SAVE, LOAD, CHECKPOINT };

static const struct argp_option option_list[] = {
	{ "epochs", EPOCHS, "N", 0, "Passes over the training set (3); 0 only tests" },
	{ "seed", SEED, "N", 0, "For the first weights and the shuffling (1)" },
	{ "data", DATA, "DIR", 0, "The four IDX files, gzipped or not (" DEFAULT_DATA ")" },
	{ "device", DEVICE, "NAME", 0, "Such as cpu:0, cuda:0 or vulkan:0 ($LT_DEVICE, or cpu)" },
	{ "save", SAVE, "FILE", 0, "Write the weights as safetensors after each epoch" },
	{ "load", LOAD, "FILE", 0, "Start from these weights" },
	{ "checkpoint", CHECKPOINT, "FILE", 0,
	  "Resume from it if it exists, and rewrite it after each epoch" },
	{ 0 },
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	/* clang-format off */
	switch (key) {
	case EPOCHS: options->epochs = (int)parse_number("--epochs", text, 0, INT_MAX - 1); return 0;
	case SEED:   options->seed = parse_number("--seed", text, 0, UINT64_MAX); return 0;
	case DATA:   options->data = text; return 0;
	case DEVICE: options->device = text; return 0;
	case SAVE:   options->save = text; return 0;
	case LOAD:   options->load = text; return 0;
	case CHECKPOINT: options->checkpoint = text; return 0;
	default:     return ARGP_ERR_UNKNOWN;
	}
	/* clang-format on */
}

static void print_version(FILE *stream, struct argp_state *state)
{
	fprintf(stream, "%s %s\n", state->name, lt_version());
}

int main(int argc, char **argv)
{
	const struct argp parser = { option_list, parse_option, NULL,
				     "Trains a small convolutional network on Fashion-MNIST." };
	struct options options = { .epochs = 3, .seed = 1, .data = DEFAULT_DATA };
	lt_scope scope = lt_scope_open();

	argp_program_version_hook = print_version;
	argp_err_exit_status = 2;
	argp_parse(&parser, argc, argv, 0, NULL, &options);
	setlinebuf(stdout);
	lt_set_error_handler(exit_on_error, NULL); /* from here on, no call needs a check */
	ranks_start(argv);
	if (options.device)
		lt_use_device(options.device);
	run(&options);
	ranks_finish();
	lt_scope_close(scope);
	return EXIT_SUCCESS;
}
