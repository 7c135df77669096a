/* SPDX-License-Identifier: MIT */
/* Child processes and what they may do to themselves. */
#include "system.h"

#include <dirent.h>
#include <ftw.h>
#include <liburing.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SKIP_STATUS 77
#define HANG_SECONDS 300
#define MASK_BITS 1024

struct child_test {
	CMUnitTestFunction body;
	char folder[PATH_MAX];
};

/* Otherwise cmocka would catch a failure and go on to run the other tests in the child. */
static void make_failures_fatal(void)
{
	static const int caught[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };

	setenv("CMOCKA_TEST_ABORT", "1", 1);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++)
		signal(caught[i], SIG_DFL);
	set_limit(RLIMIT_CORE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(HANG_SECONDS);
}

pid_t start_child(void (*body)(void *context), void *context)
{
	pid_t child;

	fflush(NULL);
	child = fork();
	assert_true(child >= 0);
	if (child)
		return child;
	make_failures_fatal();
	body(context);
	_exit(0);
}

int wait_for(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static void run_child_test(void *context)
{
	const struct child_test *test = context;
	lt_scope scope = lt_scope_open();

	unsetenv("LT_DEVICE");
	unsetenv("LT_NUM_THREADS");
	assert_int_equal(chdir(test->folder), 0);
	test->body(NULL);
	lt_scope_close(scope);
	/* Unlike _exit(), this runs the leak check. */
	exit(0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	return remove(path);
}

void run_in_child(void **state)
{
	struct child_test test = { .body = (CMUnitTestFunction)*state };
	const char *scratch = getenv("TMPDIR");
	int status;

	snprintf(test.folder, sizeof(test.folder), "%s/libtensor-XXXXXX",
		 scratch ? scratch : "/tmp");
	assert_non_null(mkdtemp(test.folder));
	status = wait_for(start_child(run_child_test, &test));
	assert_int_equal(nftw(test.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
	if (WIFEXITED(status) && WEXITSTATUS(status) == SKIP_STATUS)
		skip();
	if (status)
		print_error("\n");
	assert_int_equal(status, 0);
}

void skip_in_child(const char *reason)
{
	print_message("skipped: %s\n", reason);
	_exit(SKIP_STATUS);
}

static bool main_thread_has_ended(void)
{
	char link[PATH_MAX];

	return readlink("/proc/self/cwd", link, sizeof(link)) < 0;
}

static void *outlive_main_thread(void *body)
{
	while (!main_thread_has_ended())
		usleep(1000);
	lt_scope_open();
	((void (*)(void))body)();
	_exit(0);
}

void finish_without_main_thread(void (*body)(void))
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, outlive_main_thread, (void *)body), 0);
	syscall(SYS_exit, 0);
}

void filter_system_calls(struct sock_filter *steps, size_t count)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ count, steps }))
		skip_in_child("seccomp filters are not allowed here");
}

void forbid_system_call(long number, int error)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K,
			 error ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	filter_system_calls(steps, ARRAY_SIZE(steps));
}

void set_limit(int resource, size_t value)
{
	struct rlimit limit;

	assert_int_equal(getrlimit(resource, &limit), 0);
	limit.rlim_cur = value;
	if (setrlimit(resource, &limit))
		skip_in_child("a hard resource limit is too low");
}

void drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	assert_int_equal(syscall(SYS_capset, &header, none), 0);
}

static void map_own_id(const char *path, unsigned id)
{
	char line[32];

	snprintf(line, sizeof(line), "%u %u 1", id, id);
	write_string(path, line);
}

void enter_mount_namespace(void)
{
	unsigned user = geteuid(), group = getegid();
	bool is_privileged = !unshare(CLONE_NEWNS);

	if ((!is_privileged && unshare(CLONE_NEWUSER | CLONE_NEWNS)) ||
	    mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL))
		skip_in_child("this process may not make a mount namespace");
	if (is_privileged)
		return;
	write_string("/proc/self/setgroups", "deny");
	map_own_id("/proc/self/uid_map", user);
	map_own_id("/proc/self/gid_map", group);
}

void pretend_cgroup(const char *groups, const char *root, const char *type_and_options)
{
	char mounts[256];

	/* A relative mount point is as good as any to the reader; \040 is a space. */
	snprintf(mounts, sizeof(mounts),
		 "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
		 "30 20 0:30 %s the\\040groups rw,nosuid shared:9 - %s\n",
		 root, type_and_options);
	write_string("mountinfo", mounts);
	write_string("cgroup", groups);
	assert_int_equal(mkdir("the groups", 0700), 0);
	enter_mount_namespace();
	if (mount("mountinfo", "/proc/thread-self/mountinfo", NULL, MS_BIND, NULL) ||
	    mount("cgroup", "/proc/thread-self/cgroup", NULL, MS_BIND, NULL))
		skip_in_child("this kernel allows no mounts over a process's files in /proc");
}

void write_file(const char *path, const void *data, size_t bytes)
{
	FILE *file = fopen(path, "w");

	assert_non_null(file);
	assert_int_equal(fwrite(data, 1, bytes, file), bytes);
	assert_int_equal(fclose(file), 0);
}

void write_string(const char *path, const char *text)
{
	write_file(path, text, strlen(text));
}

int count_entries(const char *folder)
{
	DIR *entries = opendir(folder);
	int count = -2; /* "." and ".." do not count. */

	if (!entries)
		return -1;
	while (readdir(entries))
		count++;
	closedir(entries);
	return count;
}

void read_through_ring(struct io_uring *ring, int fd, const struct iovec *range)
{
	struct io_uring_cqe *result;

	io_uring_prep_read_fixed(io_uring_get_sqe(ring), fd, range->iov_base, range->iov_len, 0, 0);
	assert_int_equal(io_uring_submit(ring), 1);
	assert_int_equal(io_uring_wait_cqe(ring, &result), 0);
	assert_int_equal(result->res, range->iov_len);
	io_uring_cqe_seen(ring, result);
}

size_t status_bytes(const char *name)
{
	FILE *file = fopen("/proc/self/status", "r");
	char line[256] = "";

	assert_non_null(file);
	while (strncmp(line, name, strlen(name)) != 0)
		assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoull(line + strlen(name) + 1, NULL, 10) * KiB;
}

bool mapping_has_flag(const void *address, const char *flag)
{
	FILE *file = fopen("/proc/self/smaps", "r");
	char line[PATH_MAX + 128] = "";
	unsigned long start, end;
	bool is_inside = false;

	assert_non_null(file);
	while (!is_inside || strncmp(line, "VmFlags:", strlen("VmFlags:")) != 0) {
		assert_non_null(fgets(line, sizeof(line), file));
		if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
			is_inside = start <= (uintptr_t)address && (uintptr_t)address < end;
	}
	fclose(file);
	return strstr(line + strlen("VmFlags:"), flag);
}

int first_node(char device[static 16])
{
	unsigned long nodes[MASK_BITS / LONG_WIDTH] = { 0 };
	int node;

	if (syscall(SYS_get_mempolicy, NULL, nodes, MASK_BITS, NULL, MPOL_F_MEMS_ALLOWED) ||
	    !*nodes)
		skip_in_child("memory policies are not allowed here");
	node = __builtin_ctzl(*nodes);
	snprintf(device, 16, "cpu:%d", node);
	return node;
}

bool is_bound_to_node(const void *address, int node)
{
	unsigned long nodes[MASK_BITS / LONG_WIDTH] = { 0 };
	int mode = 0;

	assert_int_equal(syscall(SYS_get_mempolicy, &mode, nodes, MASK_BITS, address, MPOL_F_ADDR),
			 0);
	return mode == MPOL_BIND && *nodes == 1UL << node;
}
