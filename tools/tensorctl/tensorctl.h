/* SPDX-License-Identifier: MIT */
/* What the parts of tensorctl share. A function that returns bool has said why it is false. */
#ifndef TENSORCTL_H
#define TENSORCTL_H

#include <argp.h>
#include <glob.h>
#include <jansson.h>
#include <limits.h>
#include <stdbool.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

#define DRIVER "tensormem"
#define CONTROL_NODE "/dev/" DRIVER
#define PCI_DEVICE "/sys/bus/pci/devices/%s"
#define PCI_DRIVER "/sys/bus/pci/drivers/%s"

/* main.c */

struct arguments {
	char address[20]; /* as sysfs spells it */
	bool json;
	bool force;
	bool allow_unisolated;
};

bool run_info(const struct arguments *arguments);
bool run_bind(const struct arguments *arguments);
bool run_unbind(const struct arguments *arguments);
bool run_buffers(const struct arguments *arguments);

/* Prints the message, and returns false. */
bool complain(const char *format, ...) PRINTF_LIKE(1);

/* sysfs.c. Paths are formats. What cannot be read is empty, and nothing here prints. */

struct text {
	char s[PATH_MAX];
};

struct text format_text(const char *format, ...) PRINTF_LIKE(1);
struct text read_line(const char *path, ...) PRINTF_LIKE(1);
struct text real_path(const char *path, ...) PRINTF_LIKE(1);
bool exists(const char *path, ...) PRINTF_LIKE(1);

/* What follows `key` on the first line that has it; as a number, -1 if no line does. */
struct text read_after(const char *key, const char *path, ...) PRINTF_LIKE(2);
long long read_number(const char *key, const char *path, ...) PRINTF_LIKE(2);

/* 0, or -1 with errno set. */
int write_line(const char *line, const char *path, ...) PRINTF_LIKE(2);

/* For the caller to globfree(). */
glob_t find_paths(const char *pattern, ...) PRINTF_LIKE(1);

bool equal(const char *a, const char *b);

/* isolation.c. The words are those of the module's `isolation` attribute. */

/* What the module says of a device that is bound to it. */
struct text isolation_of(const char *address);

/* What would keep the device, or with NULL any device, from being isolated; NULL if nothing. */
const char *foreseen_isolation_fault(const char *address);

struct shortfall {
	const char *problem;
	const char *remedy;
};

struct shortfall explain_isolation(const char *word);

/* usage.c */

/* Descriptors that keep others from starting to use a device. */
struct claims {
	int *fds;
	size_t count;
};

/* Fails if the device is in use. Either way the caller releases the claims. */
bool claim_device(const char *address, struct claims *claims);
void release_claims(struct claims *claims);

/* binding.c */

/* An empty driver or override is none, and an empty domain is whichever the device has. */
struct binding {
	struct text driver, override, domain;
};

/* Checks that the device exists and may be changed, and waits for any other tensorctl. */
bool begin_change(const char *address);

struct binding read_binding(const char *address);

/* Also true of a device that the module left when it was unloaded. */
bool is_ours(const struct binding *binding);

/* Releases the claims once the old driver has let go. On failure it puts things back. */
bool rebind(const char *address, const struct binding *to, struct claims *claims);

/* The binding that the device had before, kept until the machine restarts. */
bool remember_binding(const char *address, const struct binding *binding);
bool recall_binding(const char *address, struct binding *binding);
void forget_binding(const char *address);

/* report.c */

/* Prints an object as JSON or for people, and frees it. NULL stands for a lack of memory. */
bool print_report(json_t *report, bool as_json);

/* null for "" and for a negative number. */
json_t *string_or_null(const char *string);
json_t *integer_or_null(long long number);

#endif
