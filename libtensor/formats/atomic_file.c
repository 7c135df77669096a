/* SPDX-License-Identifier: MIT */
/* An atomic save writes a new file, syncs it, renames it over the old one, and syncs the folder. */
#include "formats/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "core/error.h"

#define MAX_LINKS 40			 /* as in the kernel */
#define OWN_FILES "/proc/thread-self/fd" /* /proc/self/fd empties when the main thread ends */
#define ACCESS_ACL "system.posix_acl_access"
#define NOT_DURABLE "the new file is in place, but may not survive a crash"

/*
 * Sets `folder` and `name` from a path that is relative to the current `folder`. It overwrites the
 * path.
 */
static lt_status enter_folder(struct atomic_file *file, char *path)
{
	char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
	int folder;

	if (strlen(name) > NAME_MAX)
		return fail_errno_only(ENAMETOOLONG, file->op);
	snprintf(file->name, sizeof(file->name), "%.*s", NAME_MAX, *name ? name : ".");
	*name = '\0';
	folder = openat(file->folder, slash ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return fail_errno(errno, file->op, "open its folder");
	if (file->folder >= 0)
		close(file->folder);
	file->folder = folder;
	return LT_OK;
}

/*
 * Finds the file that `path` leads to. realpath() would fail where the last link leads to a file
 * that does not exist yet.
 */
static lt_status follow_links(struct atomic_file *file, const char *path)
{
	char target[PATH_MAX];

	if (snprintf(target, sizeof(target), "%s", path) >= PATH_MAX || !*path)
		return fail_errno_only(*path ? ENAMETOOLONG : ENOENT, file->op);
	for (int links = 0; links <= MAX_LINKS; links++) {
		ssize_t length;

		TRY(enter_folder(file, target));
		length = readlinkat(file->folder, file->name, target, sizeof(target) - 1);
		if (length < 0)
			return LT_OK;
		target[length] = '\0';
	}
	return fail_errno_only(ELOOP, file->op);
}

/*
 * Checks that the old file may be replaced, and leaves st_mode 0 if there is none. stat() gets the
 * whole path, so that the kernel applies its restrictions on following links.
 */
static lt_status check_old_file(const char *op, const char *path, struct stat *old)
{
	if (stat(path, old)) {
		old->st_mode = 0;
		return errno == ENOENT ? LT_OK : fail_errno_only(errno, op);
	}
	if (S_ISDIR(old->st_mode))
		return fail_errno(EISDIR, op, "a folder, not a file");
	if (!S_ISREG(old->st_mode))
		return fail(LT_ERR_ARGUMENT, op, "a pipe or device, not a regular file");
	/* A rename needs no right to write the file, so it would override the protection. */
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) && errno == EACCES)
		return fail_errno(EACCES, op, "the file is write-protected");
	return LT_OK;
}

static int link_as(const struct atomic_file *file, const char *name)
{
	char path[sizeof(OWN_FILES) + 16];

	snprintf(path, sizeof(path), OWN_FILES "/%d", file->fd);
	return linkat(AT_FDCWD, path, file->folder, name, AT_SYMLINK_FOLLOW);
}

/*
 * Links the open file under an unused temporary name. If no file is open, it creates one under that
 * name, with `mode`.
 */
static lt_status take_temporary_name(struct atomic_file *file, mode_t mode)
{
	static atomic_uint serial;
	char *name = file->temporary_name;
	int result;

	do {
		snprintf(name, sizeof(file->temporary_name), ".lt-%d-%u.tmp", getpid(), serial++);
		if (file->fd >= 0)
			result = link_as(file, name);
		else
			result = file->fd = openat(file->folder, name,
						   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	} while (result < 0 && errno == EEXIST);
	if (result >= 0)
		return LT_OK;
	*name = '\0';
	return fail_errno(errno, file->op, "create a file in its folder");
}

/*
 * Copies the old file's ACL. If it has none, this removes the ACL that the new file inherited from
 * its folder.
 */
static bool copy_acl(const char *old_path, int fd)
{
	char acl[4096];
	ssize_t bytes = getxattr(old_path, ACCESS_ACL, acl, sizeof(acl));

	if (bytes >= 0)
		return !fsetxattr(fd, ACCESS_ACL, acl, bytes, 0);
	if (errno == ENODATA && !fremovexattr(fd, ACCESS_ACL))
		return true;
	return errno == ENODATA || errno == ENOTSUP;
}

/*
 * Copies the owner, group, ACL and mode; only root can keep the owner. The mode's group bits apply
 * to the old group, or are the mask of the old ACL. If either cannot be copied, the group gets no
 * more rights than everyone else.
 */
static void copy_rights(const char *old_path, const struct stat *old, int fd)
{
	bool has_group = !fchown(fd, old->st_uid, old->st_gid) || !fchown(fd, -1, old->st_gid);
	mode_t mode = old->st_mode & ACCESSPERMS;

	if (!copy_acl(old_path, fd) || !has_group)
		mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
	fchmod(fd, mode); /* fails only where a file system has no modes */
}

/* Prefers a file without a name, which leaves nothing behind if the process is killed. */
static lt_status create(struct atomic_file *file, const char *path, const struct stat *old)
{
	mode_t mode = old->st_mode ? 0600 : 0666;

	if (!access(OWN_FILES, X_OK))
		file->fd = openat(file->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
	if (file->fd < 0)
		TRY(take_temporary_name(file, mode));
	if (old->st_mode)
		copy_rights(path, old, file->fd);
	return LT_OK;
}

static lt_status reserve(const struct atomic_file *file, int64_t bytes)
{
	struct rlimit limit;

	/* Writing past this limit would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)bytes > limit.rlim_cur)
		return fail(LT_ERR_LIMIT, file->op,
			    "%s is over the file size limit of %s (raise it with `ulimit -f`)",
			    bytes_text(bytes).text, bytes_text(limit.rlim_cur).text);
	if (fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, bytes) &&
	    (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
		return fail_errno(errno, file->op, "reserve %s", bytes_text(bytes).text);
	return LT_OK;
}

lt_status atomic_file_open(struct atomic_file *file, const char *op, const char *path,
			   int64_t bytes)
{
	struct stat old;

	*file = (struct atomic_file){ .op = op, .folder = AT_FDCWD, .fd = -1 };
	if (check_old_file(op, path, &old) || follow_links(file, path) ||
	    create(file, path, &old) || reserve(file, bytes))
		return atomic_file_close(file, failed());
	return LT_OK;
}

lt_status atomic_file_write(struct atomic_file *file, const void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t written = TEMP_FAILURE_RETRY(
			write(file->fd, (const char *)data + done, bytes - done));

		if (written <= 0)
			return fail_errno(written ? errno : EIO, file->op, "write");
		done += written;
	}
	return LT_OK;
}

static lt_status sync_file(const struct atomic_file *file, const char *failure)
{
	return fsync(file->fd) ? fail_errno(errno, file->op, "%s", failure) : LT_OK;
}

/*
 * Gives the new file its final name. The file is synced again after each link, because the link
 * count is in its inode, which syncing the folder need not write.
 */
static lt_status put_in_place(struct atomic_file *file)
{
	if (!*file->temporary_name) {
		if (!link_as(file, file->name))
			return sync_file(file, NOT_DURABLE);
		TRY(take_temporary_name(file, 0));
		TRY(sync_file(file, "write"));
	}
	if (renameat(file->folder, file->temporary_name, file->folder, file->name))
		return fail_errno(errno, file->op, "replace the file");
	*file->temporary_name = '\0';
	return LT_OK;
}

/*
 * An unreadable folder cannot be synced, and some file systems sync no folder. Neither is an error.
 */
static lt_status sync_folder(const struct atomic_file *file)
{
	int fd = openat(file->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = fd < 0 || fsync(fd) ? errno : 0;

	if (fd >= 0)
		close(fd);
	if (error && error != EACCES && error != EINVAL)
		return fail_errno(error, file->op, NOT_DURABLE);
	return LT_OK;
}

static lt_status commit(struct atomic_file *file)
{
	TRY(sync_file(file, "write"));
	TRY(put_in_place(file));
	return sync_folder(file);
}

lt_status atomic_file_close(struct atomic_file *file, lt_status status)
{
	if (!status)
		status = commit(file);
	if (*file->temporary_name)
		unlinkat(file->folder, file->temporary_name, 0);
	if (file->fd >= 0)
		close(file->fd);
	if (file->folder >= 0)
		close(file->folder);
	return status;
}
