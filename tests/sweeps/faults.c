/* SPDX-License-Identifier: MIT */
/*
 * The program's own malloc(), and a thread that answers the others' system calls through seccomp.
 */
#include "faults.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <hwloc.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support.h"

#define NO_LISTENER_YET (-2)

#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
size_t __sanitizer_get_current_allocated_bytes(void);
#else
#define REAL(name) __libc_##name
#endif

void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *block, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);
void REAL(free)(void *block);

static struct fault *fault;
static atomic_bool is_armed;
static atomic_int listener = NO_LISTENER_YET;
static atomic_long blocks;

/*
 * hwloc does not survive its own failures, so it is spared from the start of a topology to its end.
 */
static atomic_bool is_in_hwloc;

int hwloc_topology_init(hwloc_topology_t *topologyp)
{
	is_in_hwloc = true;
	return ((typeof(hwloc_topology_init) *)dlsym(RTLD_NEXT, __func__))(topologyp);
}

void hwloc_topology_destroy(hwloc_topology_t topology)
{
	((typeof(hwloc_topology_destroy) *)dlsym(RTLD_NEXT, __func__))(topology);
	is_in_hwloc = false;
}

static bool strikes(int kind)
{
	if (!is_armed || is_in_hwloc || ++fault->seen[kind] != fault->ordinal ||
	    kind != fault->kind)
		return false;
	fault->has_struck = true;
	return true;
}

/* ASan asks this as a thread starts, and aborts if it fails. */
static bool is_for_sanitizer(void)
{
	void *frames[64];
	Dl_info place;

	for (int i = backtrace(frames, ARRAY_SIZE(frames)); i--;)
		if (dladdr(frames[i], &place) && place.dli_sname &&
		    !strcmp(place.dli_sname, "pthread_getattr_np"))
			return true;
	return false;
}

static bool is_in_stand_in(void)
{
	struct dl_find_object found;
	void *frames[64];

	for (int i = backtrace(frames, ARRAY_SIZE(frames)); i--;)
		if (!_dl_find_object(frames[i], &found) &&
		    strstr(found.dlfo_link_map->l_name, "stand-in"))
			return true;
	return false;
}

/* ASan allocates before it has the memory for its own checks. */
#define UNCHECKED __attribute__((no_sanitize_address))

UNCHECKED static bool allocation_fails(void)
{
	if (!is_armed || (fault->spares_stand_in && is_in_stand_in()) || !strikes(ALLOCATION))
		return false;
	if (is_for_sanitizer()) {
		fault->has_struck = false;
		return false;
	}
	errno = ENOMEM;
	return true;
}

UNCHECKED static void *counted(void *block)
{
	blocks += block != NULL;
	return block;
}

UNCHECKED void *malloc(size_t size)
{
	return allocation_fails() ? NULL : counted(REAL(malloc)(size));
}

UNCHECKED void *calloc(size_t nmemb, size_t size)
{
	return allocation_fails() ? NULL : counted(REAL(calloc)(nmemb, size));
}

UNCHECKED void *realloc(void *ptr, size_t size)
{
	if (!ptr)
		return malloc(size);
	blocks -= !size;
	return size && allocation_fails() ? NULL : REAL(realloc)(ptr, size);
}

UNCHECKED void *aligned_alloc(size_t alignment, size_t size)
{
	return allocation_fails() ? NULL : counted(REAL(memalign)(alignment, size));
}

UNCHECKED int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	*memptr = aligned_alloc(alignment, size);
	return *memptr ? 0 : ENOMEM;
}

UNCHECKED void free(void *ptr)
{
	blocks -= ptr != NULL;
	REAL(free)(ptr);
}

long heap_in_use(void)
{
#ifdef __SANITIZE_ADDRESS__
	return (long)__sanitizer_get_current_allocated_bytes();
#else
	return blocks;
#endif
}

/* By their manual pages these cannot fail, given the arguments that they get here. */
static bool cannot_fail(const struct seccomp_data *call)
{
	switch (call->nr) {
	case SYS_clock_gettime:
	case SYS_exit:
	case SYS_getpid:
	case SYS_gettid:
	case SYS_rseq:
	case SYS_rt_sigaction:
	case SYS_rt_sigprocmask:
	case SYS_sched_yield:
	case SYS_set_robust_list:
		return true;
	case SYS_futex:
		return (call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAKE;
	default:
		return false;
	}
}

static int error_of(long number)
{
	switch (number) {
	case SYS_clone:
	case SYS_clone3:
		return EAGAIN;
	case SYS_eventfd2:
	case SYS_memfd_create:
	case SYS_openat:
		return EMFILE;
	case SYS_fallocate:
	case SYS_linkat:
		return ENOSPC;
	case SYS_futex:
		return EINTR;
	case SYS_close:
	case SYS_fsync:
	case SYS_ftruncate:
	case SYS_getdents64:
	case SYS_pread64:
	case SYS_read:
	case SYS_write:
		return EIO;
	default:
		return ENOMEM;
	}
}

static void refuse(const struct seccomp_data *call, struct seccomp_notif_resp *answer)
{
	answer->flags = 0;
	/* This fails by leaving the break where it is. */
	if (call->nr == SYS_brk)
		answer->val = syscall(SYS_brk, 0);
	else
		answer->error = -error_of(call->nr);
	/* These report a failure, but let go: close() always does, and no caller could do more. */
	if (call->nr == SYS_close || call->nr == SYS_munmap)
		syscall(call->nr, call->args[0], call->args[1]);
}

static void *supervise(void *unused)
{
	while (listener == NO_LISTENER_YET)
		sched_yield();
	while (listener >= 0) {
		struct seccomp_notif_resp answer = { .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
		struct seccomp_notif request = { 0 };

		/* Once the last filtered thread has gone, this returns at once. */
		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request)) {
			usleep(1000);
			continue;
		}
		answer.id = request.id;
		if (!cannot_fail(&request.data) && strikes(request.data.nr))
			refuse(&request.data, &answer);
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
	}
	return NULL;
}

void prepare_fault(struct fault *given)
{
	pthread_t thread;

	fault = given;
	if (fault->kind != ALLOCATION)
		assert_int_equal(pthread_create(&thread, NULL, supervise, NULL), 0);
}

bool arm_fault(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, fault->kind, 0,
			 fault->kind != EVERY_SYSTEM_CALL),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(steps), steps };

	if (fault->kind != ALLOCATION) {
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
					SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
	}
	is_armed = listener != -1;
	return is_armed;
}

void disarm_fault(void)
{
	is_armed = false;
}
