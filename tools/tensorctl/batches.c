// SPDX-License-Identifier: MIT
/* The command "run" on inputs of any size: a batch at a time, in a way that can be resumed. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tensorctl.h"

#define LARGE_INPUT_BYTES (256 << 20)
#define DEFAULT_BATCH_BYTES (1 << 20)
#define MAX_DEFAULT_BATCH_ROWS 256
#define COMMIT_MS 5000
#define BAR_WIDTH 30
#define REDRAW_MS 200
#define LOG_MS 30000 /* between lines of progress, where they do not go to a terminal */

/* Each input that is a file is a column of the reader. */
struct run {
	const struct arguments *arguments;
	struct job *job;
	lt_tensor **batch;
	size_t columns;
	int64_t batch_size;
	bool is_size_fixed; /* the model takes only batches of exactly that size */
	lt_reader *reader;
	lt_reader_info info;
	struct output output;
};

static volatile sig_atomic_t is_stopping;

static void stop_soon(int signal)
{
	is_stopping = true;
}

/* A second signal ends the program at once, which loses only the last few seconds' work. */
static void catch_stop_signals(void)
{
	struct sigaction action = { .sa_handler = stop_soon,
				    .sa_flags = SA_RESETHAND | SA_RESTART };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

/* A safetensors file may call its only tensor anything. Of several, the input's name chooses. */
static bool open_reader(struct run *run, int64_t batch_size)
{
	const struct job *job = run->job;

	lt_reader_free(run->reader);
	run->reader = lt_reader_new(batch_size, NULL);
	run->columns = 0;
	for (size_t i = 0; i < job->info.input_count; i++) {
		const lt_source_options *named =
			LT_SOURCE(.name = lt_model_input(job->model, i)->name);

		if (job->files[i] &&
		    lt_reader_add(run->reader, run->columns, job->files[i], NULL) &&
		    lt_reader_add(run->reader, run->columns, job->files[i], named))
			return complain_of_library();
		run->columns += !!job->files[i];
	}
	if (run->reader && !run->columns)
		return complain("--batch needs an input that is a file");
	run->info.size = sizeof(run->info);
	return !lt_reader_get_info(run->reader, &run->info) || complain_of_library();
}

/* Repeats the last row, to fill a batch for a model that takes no shorter one. */
static lt_tensor *fill_up(lt_tensor *x, int64_t rows)
{
	lt_tensor *index = lt_arange(lt_int(0), lt_int(rows), lt_int(1), LT_I64, NULL);

	return lt_take(x, 0, lt_minimum(index, lt_int(lt_dim(x, 0) - 1)));
}

/* Makes the next batch the job's inputs, and returns its rows; or 0, after a complaint. */
static int64_t read_batch(struct run *run)
{
	int64_t rows = lt_reader_next(run->reader, run->batch, run->columns);
	lt_tensor **column = run->batch;

	if (rows <= 0)
		return rows ? complain_of_library() : complain("the inputs have no rows");
	for (size_t i = 0; i < run->job->info.input_count; i++)
		if (run->job->files[i])
			run->job->inputs[i] = run->is_size_fixed && rows < run->batch_size ?
						      fill_up(*column++, run->batch_size) :
						      *column++;
	return rows;
}

/* Reads one row, to learn its size. */
static bool choose_batch_size(struct run *run)
{
	const struct job *job = run->job;
	int64_t row_bytes = 1, fixed = 0;

	if (!open_reader(run, 1) || !read_batch(run))
		return false;
	for (size_t i = 0; i < job->info.input_count; i++) {
		const lt_shape *shape = &lt_model_input(job->model, i)->shape;

		if (job->files[i]) {
			row_bytes += lt_nbytes(job->inputs[i]);
			fixed = shape->ndim > 0 && shape->dims[0] > 0 ? shape->dims[0] : fixed;
		}
	}
	run->is_size_fixed = fixed;
	run->batch_size =
		run->arguments->batch ?:
			fixed	      ?:
			MIN(howmany(DEFAULT_BATCH_BYTES, row_bytes), MAX_DEFAULT_BATCH_ROWS);
	return true;
}

/* Runs the model, and leaves `rows` rows of each output on the host. */
static bool compute(struct run *run, int64_t rows)
{
	struct job *job = run->job;

	if (!run_job(job))
		return false;
	for (size_t i = 0; i < job->info.output_count; i++) {
		lt_tensor *y = job->outputs[i];

		if (!lt_ndim(y) || lt_dim(y, 0) != (run->is_size_fixed ? run->batch_size : rows))
			return complain("\"%s\" does not have one row for each row of the inputs, "
					"so the model cannot run in batches",
					lt_model_output(job->model, i)->name);
		job->outputs[i] = lt_to_device(lt_slice(y, 0, 0, rows, 1), "cpu");
		if (!job->outputs[i])
			return complain_of_library();
	}
	return true;
}

static void describe_file(FILE *text, const char *path)
{
	struct stat facts = { 0 };

	stat(path, &facts);
	fprintf(text, "inode %ju of %jd bytes, changed at %jd.%09ld; ", (uintmax_t)facts.st_ino,
		(intmax_t)facts.st_size, (intmax_t)facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
}

/* Returns all that the output depends on, as a text that the caller frees; or NULL. */
static char *describe_job(const struct run *run)
{
	const struct job *job = run->job;
	char *identity = NULL, value[100];
	size_t length;
	FILE *text = open_memstream(&identity, &length);

	if (!text)
		return NULL;
	fputs("model: ", text);
	describe_file(text, run->arguments->words[0]);
	for (size_t i = 0; i < job->info.input_count; i++) {
		fprintf(text, "input %zu: ", i);
		if (job->files[i])
			describe_file(text, job->files[i]);
		else
			fprintf(text, "%s; ",
				job->inputs[i] == LT_NONE ?
					"default" :
					lt_to_string(job->inputs[i], value, sizeof(value)));
	}
	fprintf(text, "batches of %" PRId64 " on %s%s", run->batch_size, job->info.device,
		run->arguments->bf16 ? " in bf16" : "");
	if (!fclose(text))
		return identity;
	free(identity);
	return NULL;
}

static void show_progress(const struct run *run, int64_t resumed_at, double elapsed_ms,
			  bool is_last)
{
	int64_t done = run->output.done, batches = run->info.batches;
	int64_t rows = MIN(done * run->batch_size, run->info.rows);
	double seconds_each = elapsed_ms / 1e3 / (double)MAX(done - resumed_at, 1);
	int64_t seconds_left = (int64_t)(seconds_each * (double)(batches - done));
	bool is_terminal = isatty(STDERR_FILENO);
	char bar[BAR_WIDTH + 1] = "";

	memset(bar, '#', done * BAR_WIDTH / batches);
	fprintf(stderr,
		"%s[%-*s] %3" PRId64 "%% %" PRId64 "/%" PRId64 " rows, %" PRId64 ":%02" PRId64
		" left%s",
		is_terminal ? "\r\033[K" : "", BAR_WIDTH, bar, done * 100 / batches, rows,
		run->info.rows, seconds_left / 60, seconds_left % 60,
		is_last || !is_terminal ? "\n" : "");
}

static bool run_batch(struct run *run)
{
	lt_scope scope = lt_scope_open();
	int64_t rows = read_batch(run);
	bool done = rows && compute(run, rows) &&
		    write_output(&run->output, run->job, run->output.done * run->batch_size);

	lt_scope_close(scope);
	return done;
}

static bool run_remaining_batches(struct run *run)
{
	double start = now_ms(), shown = start, committed = start,
	       interval = isatty(STDERR_FILENO) ? REDRAW_MS : LOG_MS;
	struct output *output = &run->output;
	int64_t resumed_at = output->done;
	bool is_well = !lt_reader_seek(run->reader, 0, resumed_at) || complain_of_library();

	catch_stop_signals();
	if (resumed_at)
		fprintf(stderr, "resuming at row %" PRId64 "\n",
			MIN(resumed_at * run->batch_size, run->info.rows));
	while (is_well && !is_stopping && output->done < run->info.batches) {
		is_well = run_batch(run);
		if (is_well && now_ms() - committed > COMMIT_MS) {
			is_well = commit_output(output);
			committed = now_ms();
		}
		if (is_well && now_ms() - shown > interval) {
			shown = now_ms();
			show_progress(run, resumed_at, shown - start, false);
		}
	}
	show_progress(run, resumed_at, now_ms() - start, true);
	if (is_well && output->done == run->info.batches)
		return finish_output(output);
	return commit_output(output) && complain("stopped; the same command goes on from here");
}

/* The first batch is always run: it gives the outputs' shapes, and tests a file from before. */
static bool start_output(struct run *run, int64_t rows)
{
	char *identity = describe_job(run);
	bool is_open = (identity || complain("out of memory")) && compute(run, rows) &&
		       open_output(&run->output, run->job, &run->info, identity);

	free(identity);
	return is_open;
}

static enum outcome run_all(struct run *run)
{
	const struct job *job = run->job;
	lt_scope scope = lt_scope_open();
	int64_t rows =
		choose_batch_size(run) && open_reader(run, run->batch_size) ? read_batch(run) : 0;
	bool may_mix = rows && lt_model_check_batch(job->model, job->inputs,
						    job->info.input_count) == LT_ERR_UNAVAILABLE;
	bool is_open;

	if ((may_mix || !rows) && !run->arguments->batch) {
		if (may_mix)
			complain("%s, so the inputs are loaded whole (--batch overrides that)",
				 lt_last_error()->text);
		else
			complain("the inputs cannot be read in batches, so they are loaded whole");
		lt_scope_close(scope);
		return RUN_WHOLE;
	}
	if (may_mix)
		complain("the outputs may depend on --batch: %s", lt_last_error()->text);
	is_open = rows && start_output(run, rows);
	lt_scope_close(scope);
	if (!is_open || (!run->output.is_finished && !run_remaining_batches(run)))
		return RUN_FAILED;
	printf("%s: %" PRId64 " rows%s\n", run->output.path, run->info.rows,
	       run->output.is_finished ? ", finished before" : "");
	return RUN_DONE;
}

/*
 * Returns false if an input is not a regular file: a later run could not tell that it is the same.
 */
static bool measure_inputs(const struct job *job, int64_t *bytes)
{
	struct stat facts;

	for (size_t i = 0; i < job->info.input_count; i++) {
		if (!job->files[i])
			continue;
		if (stat(job->files[i], &facts) || !S_ISREG(facts.st_mode))
			return complain("%s is not a regular file, or is missing", job->files[i]);
		*bytes += facts.st_size;
	}
	return true;
}

enum outcome run_in_batches(struct job *job, const struct arguments *arguments)
{
	struct run run = { arguments, job,
			   .output = { arguments->output, arguments->force, .fd = -1 } };
	enum outcome outcome = RUN_FAILED;
	int64_t bytes = 0;

	if (!measure_inputs(job, &bytes))
		return RUN_FAILED;
	if (!arguments->output || (!arguments->batch && bytes < LARGE_INPUT_BYTES))
		return RUN_WHOLE;
	run.batch = calloc(job->info.input_count + 1, sizeof(lt_tensor *));
	if (run.batch)
		outcome = run_all(&run);
	else
		complain("out of memory");
	close_output(&run.output);
	lt_reader_free(run.reader);
	free(run.batch);
	return outcome;
}
