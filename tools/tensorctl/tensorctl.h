/* SPDX-License-Identifier: MIT */
/* What tensorctl's files share. A function that fails has printed why before it returns false. */
#ifndef TENSORCTL_H
#define TENSORCTL_H

#include <argp.h>
#include <glob.h>
#include <jansson.h>
#include <libtensor/tensor.h>
#include <limits.h>
#include <stdbool.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

#define DRIVER "tensormem"
#define CONTROL_NODE "/dev/" DRIVER
#define PCI_DEVICE "/sys/bus/pci/devices/%s"
#define PCI_DRIVER "/sys/bus/pci/drivers/%s"

/* main.c */

struct arguments {
	char address[20]; /* in the form that sysfs uses */
	bool json;
	bool force;
	bool allow_unisolated;
	bool group;
	bool bf16;
	bool shuffle;
	int64_t batch; /* 0 unless it is given */
	const char *device, *output;
	char **words; /* a path, or a model and then its inputs */
	int word_count;
};

bool run_info(const struct arguments *arguments);
bool run_bind(const struct arguments *arguments);
bool run_unbind(const struct arguments *arguments);
bool run_buffers(const struct arguments *arguments);
bool run_inspect(const struct arguments *arguments);
bool run_model(const struct arguments *arguments);
bool run_bench(const struct arguments *arguments);
bool run_bench_read(const struct arguments *arguments);

/* Prints the message, and returns false. */
bool complain(const char *format, ...) PRINTF_LIKE(1);

/* bench.c */

double now_ms(void);

/* model.c: a model with its inputs. end_job() follows start_job(), even if that has failed. */

struct job {
	lt_model *model;
	lt_model_info info;
	lt_tensor **inputs, **outputs;
	const char **files; /* for each input, the file that it comes from, or NULL */
	lt_scope scope;
};

bool start_job(struct job *job, const struct arguments *arguments, lt_model_observer *observer,
	       void *context);
bool run_job(struct job *job);
void end_job(struct job *job);

/* Prints the library's latest error, and returns false. */
bool complain_of_library(void);

/*
 * In sysfs.c. Each path is a printf() format. A file that cannot be read gives an empty text, and
 * no message.
 */

struct text {
	char s[PATH_MAX];
};

struct text format_text(const char *format, ...) PRINTF_LIKE(1);
struct text read_line(const char *path, ...) PRINTF_LIKE(1);
struct text real_path(const char *path, ...) PRINTF_LIKE(1);
bool exists(const char *path, ...) PRINTF_LIKE(1);

/*
 * These return what follows `key` on the first line that has it. read_number() returns -1 if no
 * line has it.
 */
struct text read_after(const char *key, const char *path, ...) PRINTF_LIKE(2);
long long read_number(const char *key, const char *path, ...) PRINTF_LIKE(2);

/* The caller frees the result with globfree(). */
glob_t find_paths(const char *pattern, ...) PRINTF_LIKE(1);

bool equal(const char *a, const char *b);

/* batches.c. RUN_WHOLE means that the job is not one for batches, and has not been run. */

enum outcome { RUN_FAILED, RUN_DONE, RUN_WHOLE };

enum outcome run_in_batches(struct job *job, const struct arguments *arguments);

/* output.c: the file that a run in batches writes. The caller sets the first three fields. */

#define PARTIAL_PATH "%s.partial"

struct output {
	const char *path;
	bool replaces;	  /* a file of another job may be lost */
	int fd;		  /* -1 at first */
	bool is_finished; /* an earlier run has done the whole job */
	int64_t done;	  /* how many batches have been written or queued */
	struct text partial;
	char *header;
	size_t header_bytes;
	int64_t bytes;
	struct output_tensor {
		int64_t offset, row_bytes;
		lt_shape shape; /* of the first batch */
	} * tensors;
	lt_file *file;
	lt_stream *stream;
};

/* The job's outputs are those of the first batch. close_output() follows, even after a failure. */
bool open_output(struct output *output, const struct job *job, const lt_reader_info *input,
		 const char *identity);
void close_output(struct output *output);

/* write_output() queues the job's outputs, and commit_output() saves the place after them. */
bool write_output(struct output *output, const struct job *job, int64_t first_row);
bool commit_output(const struct output *output);
bool finish_output(const struct output *output);

/* In isolation.c. A fault is one of the words of the module's `isolation` attribute. */

/* Returns that attribute, for a device that is bound to the module. */
struct text isolation_of(const char *address);

/*
 * Returns the fault of the machine that would keep the device from being isolated, or NULL if there
 * is none. If `address` is NULL, it returns a fault that all devices would have.
 */
const char *predict_isolation_fault(const char *address);

struct shortfall {
	const char *problem;
	const char *remedy;
};

struct shortfall explain_isolation(const char *word);

/* usage.c */

/* Claims are open descriptors that keep other processes from starting to use a device. */
struct claims {
	int *fds;
	size_t count;
};

/* Fails if the device is in use. The caller releases the claims even after a failure. */
bool claim_device(const char *address, struct claims *claims);
void release_claims(struct claims *claims);

/* binding.c */

/* An empty driver or override means none. An empty domain means the one that the device has. */
struct binding {
	struct text driver, override, domain;
};

/* Checks that the device exists and may be changed, and waits for any other tensorctl. */
bool begin_change(const char *address);

struct binding read_binding(const char *address);

/* Returns whether the device is bound to the module, or was when the module was unloaded. */
bool is_ours(const struct binding *binding);

struct change {
	struct text address;
	struct binding from, to;
};

/* Devices of one IOMMU group that change together. They share the first one's domain. */
struct changes {
	struct change *each;
	size_t count;
	bool leaves_a_driver;	/* the group has another device, which has a driver */
	bool leaves_a_stranger; /* it has another device, which is not the module's */
};

/*
 * Lists the device, and with `--group` the others of its IOMMU group, apart from bridges. Each
 * `to` is empty. The caller frees `each`, even after a failure.
 */
bool list_changes(const struct arguments *arguments, struct changes *changes);

/* Releases the claims once the old drivers have let go. On failure it restores the old bindings. */
bool rebind(const struct changes *changes, struct claims *claims);
bool undo_rebind(const struct changes *changes, struct claims *claims);

/*
 * These save, load and delete a device's earlier binding, which lasts until the machine restarts.
 */
bool save_binding(const char *address, const struct binding *binding);
bool load_binding(const char *address, struct binding *binding);
void delete_saved_binding(const char *address);

/* report.c */

/* Prints an object as JSON or as text, and frees it. A NULL report means that memory ran out. */
bool print_report(json_t *report, bool as_json);

/* These give JSON's null for "" and for a negative number. */
json_t *string_or_null(const char *string);
json_t *integer_or_null(long long number);

#endif
