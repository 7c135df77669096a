/* SPDX-License-Identifier: MIT */
/* For tests that change their process's limits, or need a library that has not been used yet. */
#ifndef LT_TESTS_SYSTEM_H
#define LT_TESTS_SYSTEM_H

#include <linux/filter.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "support.h"

#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)

/* Runs a test in a forked child, in a scope and an empty working folder, with no device opened. */
#define CHILD_TEST(name) DEFINE_TEST(name, run_in_child, NULL, NULL, (void *)(name))
void run_in_child(void **state);

/* A CHILD_TEST calls this in place of SKIP(). */
_Noreturn void skip_in_child(const char *reason);

/* Forks within a CHILD_TEST. A failed assertion in `body` aborts the new process. */
pid_t start_child(void (*body)(void *context), void *context);
int wait_for(pid_t child);
#define assert_child_passes(body, context) assert_int_equal(wait_for(start_child(body, context)), 0)

/* Ends such a test's main thread, and then runs `body` on another. It does not return. */
void finish_without_main_thread(void (*body)(void));

/* Puts this thread under a seccomp filter, or skips the test. */
void filter_system_calls(struct sock_filter *steps, size_t count);

/* From now on this thread's system call fails with `error`; or, if that is 0, kills the process. */
void forbid_system_call(long number, int error);

void set_limit(int resource, size_t value);
void drop_capabilities(void);

/* Lets the process mount file systems that only it sees. */
void enter_mount_namespace(void);

/* Makes the process seem to be in `groups`, with the working folder holding the hierarchy. */
void pretend_cgroup(const char *groups, const char *root, const char *type_and_options);

static inline char *data_of(const lt_buffer *buffer)
{
	return lt_buffer_data(buffer);
}

void write_file(const char *path, const void *data, size_t bytes);
void write_string(const char *path, const char *text);
int count_entries(const char *folder);

/* Fills `range`, which is the ring's first registered buffer, from the start of a file. */
struct io_uring;
void read_through_ring(struct io_uring *ring, int fd, const struct iovec *range);

/* Returns the value of a line of /proc/self/status, such as "VmLck", in bytes. */
size_t status_bytes(const char *name);

/* Whether the mapping at `address` has this flag among its VmFlags in /proc/self/smaps. */
bool mapping_has_flag(const void *address, const char *flag);

/*
 * Returns the first NUMA node that memory may be bound to, and names its device. It skips the test
 * if there is none.
 */
int first_node(char device[static 16]);
bool is_bound_to_node(const void *address, int node);

#endif
