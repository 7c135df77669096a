/* SPDX-License-Identifier: MIT */
/* What every format shares: refusing a file that is not whole, and replacing a file safely. */
#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "files.h"

const char *file_name = "w.safetensors";

/* Defines a test that runs once for each format. A plain CHILD_TEST uses safetensors. */
/* clang-format off */
#define FORMAT_TEST(name)                                          \
	static void name(void);                                    \
	CHILD_TEST(name##_in_safetensors) { name(); }              \
	CHILD_TEST(name##_in_npy) { file_name = "x.npy"; name(); } \
	static void name(void)
/* clang-format on */

FORMAT_TEST(something_else_in_the_files_place_is_named)
{
	bool npy = is_npy(file_name);
	const char *const cases[][2] = {
		{ "", "empty" },
		{ "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS" },
		{ "PK\3\4 and so on", npy ? ".npz" : "zip" },
		{ "\x80\2}q and so on", npy ? "not npy" : "pickle" },
		{ "\x1f\x8b\x08 and so on", "gzip" },
		{ npy ? "1,2,3\n" : "some notes of mine", npy ? "not npy" : "not safetensors" },
	};

	assert_load_fails(LT_ERR_SYSTEM, strerror(ENOENT));
	assert_int_equal(mkdir(file_name, 0700), 0);
	assert_load_fails(LT_ERR_SYSTEM, "folder");
	assert_fails(save_x(file_name, lt_int(1)), LT_ERR_SYSTEM, "folder");
	assert_int_equal(rmdir(file_name) || mkfifo(file_name, 0600), 0);
	assert_load_fails(LT_ERR_ARGUMENT, "pipe");
	assert_fails(save_x(file_name, lt_int(1)), LT_ERR_ARGUMENT, "pipe");
	assert_int_equal(unlink(file_name), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_string(file_name, cases[i][0]);
		assert_load_fails(LT_ERR_FORMAT, cases[i][1]);
	}
}

FORMAT_TEST(a_file_cut_off_anywhere_says_so)
{
	assert_ok(save_x(file_name, TENSOR(LT_F32, LT_SHAPE(2), 1, 2)));
	for (off_t bytes = lt_numel(contents_of(file_name)) - 1; bytes > 0; bytes--) {
		assert_int_equal(truncate(file_name, bytes), 0);
		assert_load_fails(LT_ERR_FORMAT, "cut off");
	}
}

static void assert_only_the_old_file_is_there(void)
{
	assert_values(load_x(file_name, NULL), 1);
	assert_int_equal(count_entries("."), 1);
}

CHILD_TEST(a_refused_save_leaves_the_old_file)
{
	lt_dict *dict = lt_dict_new();

	assert_ok(save_x(file_name, lt_int(1)));
	lt_dict_set(dict, "__metadata__", lt_int(2));
	assert_fails(lt_save_safetensors(file_name, dict), LT_ERR_ARGUMENT, "__metadata__");
	lt_dict_free(dict);
	assert_true(save_x(file_name, lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.device = "fake"))));
	assert_non_null(strstr(lt_error_message(), "tensor \"x\""));
	assert_fails(save_x("no/such", lt_int(2)), LT_ERR_SYSTEM, "\"no/such\": open its folder");
	set_limit(RLIMIT_FSIZE, MiB);
	assert_fails(save_x(file_name, lt_zeros(LT_SHAPE(MiB), LT_U8, NULL)), LT_ERR_LIMIT,
		     "ulimit -f");
	drop_capabilities();
	assert_int_equal(chmod(file_name, 0444), 0);
	assert_fails(save_x(file_name, lt_int(2)), LT_ERR_SYSTEM, "write-protected");
	assert_only_the_old_file_is_there();
}

static void assert_disk_is_too_small(void)
{
	assert_fails(save_x(file_name, lt_zeros(LT_SHAPE(MiB), LT_F32, NULL)), LT_ERR_SYSTEM,
		     strerror(ENOSPC));
	assert_only_the_old_file_is_there();
}

FORMAT_TEST(a_save_that_runs_out_of_disk_leaves_the_old_file)
{
	enter_mount_namespace();
	assert_int_equal(mkdir("disk", 0700) || mount("disk", "disk", "tmpfs", 0, "size=1m"), 0);
	assert_int_equal(chdir("disk"), 0);
	assert_ok(save_x(file_name, lt_int(1)));
	assert_disk_is_too_small();
	forbid_system_call(SYS_fallocate, EOPNOTSUPP);
	assert_disk_is_too_small();
}

/* Without /proc, a file that has no name could never be given one. */
FORMAT_TEST(a_named_temporary_file_does_as_well)
{
	enter_mount_namespace();
	assert_int_equal(mount("none", "/proc", "tmpfs", 0, NULL), 0);
	assert_ok(save_x(file_name, lt_int(0)));
	assert_ok(save_x(file_name, lt_int(1)));
	forbid_system_call(SYS_fsync, EIO);
	assert_fails(save_x(file_name, lt_int(2)), LT_ERR_SYSTEM, strerror(EIO));
	assert_int_equal(umount("/proc"), 0);
	assert_only_the_old_file_is_there();
}

static void die_while_saving(void *system_call)
{
	forbid_system_call(*(long *)system_call, 0);
	save_x(file_name, lt_int(2));
}

FORMAT_TEST(a_killed_save_leaves_the_old_file_and_no_litter)
{
	long moments[] = { SYS_write, SYS_fsync, SYS_linkat };
	int unnamed = open(".", O_TMPFILE | O_WRONLY, 0600);

	if (unnamed < 0)
		skip_in_child("the scratch folder's file system has no O_TMPFILE");
	assert_ok(save_x(file_name, lt_int(1)));
	for (size_t i = 0; i < ARRAY_SIZE(moments); i++) {
		int status = wait_for(start_child(die_while_saving, &moments[i]));

		assert_int_equal(WTERMSIG(status), SIGSYS);
		assert_only_the_old_file_is_there();
	}
}

static mode_t mode_of(const char *path)
{
	struct stat status;

	assert_int_equal(lstat(path, &status), 0);
	return status.st_mode;
}

CHILD_TEST(a_save_follows_links_and_keeps_the_mode)
{
	umask(027);
	assert_int_equal(mkdir("runs", 0700) || symlink("runs/latest", file_name) ||
				 symlink("../runs/7", "runs/latest") || symlink("loop", "loop"),
			 0);
	assert_ok(save_x(file_name, lt_int(1)));
	assert_int_equal(mode_of("runs/7"), S_IFREG | 0640);
	assert_int_equal(chmod("runs/7", 0606), 0);
	assert_ok(save_x(file_name, lt_int(2)));
	assert_int_equal(mode_of("runs/7"), S_IFREG | 0606);
	assert_true(S_ISLNK(mode_of(file_name)) && S_ISLNK(mode_of("runs/latest")));
	assert_values(load_x("runs/7", NULL), 2);
	assert_fails(save_x("loop", lt_int(1)), LT_ERR_SYSTEM, strerror(ELOOP));
}

#define ACCESS_ACL "system.posix_acl_access"

/* This ACL's mask shows as the group's bits of the mode, though the group may do nothing. */
static const struct {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[4];
} masked_acl = { { POSIX_ACL_XATTR_VERSION },
		 { { ACL_USER_OBJ, ACL_READ | ACL_WRITE, ACL_UNDEFINED_ID },
		   { ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID },
		   { ACL_MASK, ACL_READ | ACL_WRITE, ACL_UNDEFINED_ID },
		   { ACL_OTHER, 0, ACL_UNDEFINED_ID } } };

FORMAT_TEST(a_save_keeps_the_acl_or_the_lack_of_one)
{
	char acl[sizeof(masked_acl)];

	assert_ok(save_x(file_name, lt_int(1)));
	if (setxattr(file_name, ACCESS_ACL, &masked_acl, sizeof(acl), 0))
		skip_in_child("the scratch folder's file system has no ACLs");
	assert_ok(save_x(file_name, lt_int(2)));
	assert_int_equal(getxattr(file_name, ACCESS_ACL, acl, sizeof(acl)), sizeof(acl));
	assert_memory_equal(acl, &masked_acl, sizeof(acl));

	assert_int_equal(removexattr(file_name, ACCESS_ACL) || chmod(file_name, 0640), 0);
	assert_int_equal(setxattr(".", "system.posix_acl_default", acl, sizeof(acl), 0), 0);
	assert_ok(save_x(file_name, lt_int(3)));
	assert_int_equal(getxattr(file_name, ACCESS_ACL, acl, sizeof(acl)), -1);
	assert_int_equal(mode_of(file_name), S_IFREG | 0640);
}

static nlink_t synced_links;

/* The library calls this in place of libc's. */
__attribute__((visibility("default"))) int fsync(int fd)
{
	struct stat status;

	if (!fstat(fd, &status) && S_ISREG(status.st_mode))
		synced_links = status.st_nlink;
	return (int)syscall(SYS_fsync, fd);
}

/* After a crash, a file that was last synced without a link may be taken for a deleted one. */
FORMAT_TEST(a_new_and_a_replacing_file_are_synced_with_their_link)
{
	for (int i = 0; i < 2; i++) {
		synced_links = 0;
		assert_ok(save_x(file_name, lt_int(i)));
		assert_int_equal(synced_links, 1);
	}
}

static void save_twice(void)
{
	assert_ok(save_x(file_name, lt_int(0)));
	assert_ok(save_x(file_name, lt_int(1)));
	assert_only_the_old_file_is_there();
}

CHILD_TEST(a_save_works_after_the_main_thread_has_ended)
{
	finish_without_main_thread(save_twice);
}

static int leased;

static void give_up_lease(int signal)
{
	close(leased);
}

CHILD_TEST(a_load_waits_for_a_lease_to_be_given_up)
{
	assert_ok(save_x(file_name, lt_int(1)));
	signal(SIGIO, give_up_lease);
	leased = open(file_name, O_RDWR);
	if (fcntl(leased, F_SETLEASE, F_WRLCK))
		skip_in_child("the scratch folder's file system has no leases");
	assert_values(load_x(file_name, NULL), 1);
}
