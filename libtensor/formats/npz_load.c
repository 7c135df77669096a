/* SPDX-License-Identifier: MIT */
/* Loading npz, which is a zip archive of npy files. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libtensor/access.h>
#include <libtensor/convert.h>
#include <libtensor/query.h>
#include <libtensor/scope.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "core/dict.h"
#include "core/error.h"
#include "core/util.h"
#include "device/device.h"
#include "formats/byte_order.h"
#include "formats/load.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"

/* A member is read once, from its start to its end. `file` has its first bytes. */
struct member {
	struct input_file file;
	zip_file_t *stream;
};

static lt_status read_next(const struct member *member, char *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		/* libzip counts the bytes of one call in an int. */
		zip_int64_t got =
			zip_fread(member->stream, data + done, min64(bytes - done, 64 * MiB));

		if (got < 0)
			return fail_in_zip(NULL, zip_file_get_error(member->stream));
		if (!got)
			return fail(LT_ERR_FORMAT, NULL, "it is shorter than the archive says");
		done += got;
	}
	return LT_OK;
}

static lt_status read_part(void *data, size_t bytes, int64_t offset, void *context)
{
	const struct member *member = context;
	size_t kept = max64(min64((int64_t)sizeof(member->file.start) - offset, (int64_t)bytes), 0);

	if (kept)
		memcpy(data, member->file.start + offset, kept);
	return read_next(member, (char *)data + kept, bytes - kept);
}

/* libzip compares the checksum only when a read meets the end. */
static lt_status check_ended(const struct member *member)
{
	zip_int64_t got = zip_fread(member->stream, &(char){ 0 }, 1);

	if (got < 0)
		return fail_in_zip(NULL, zip_file_get_error(member->stream));
	return got ? fail(LT_ERR_FORMAT, NULL, "it is longer than the archive says") : LT_OK;
}

static lt_tensor *read_elements(struct member *member, const lt_stored_tensor *stored,
				const struct device *device)
{
	lt_tensor *x =
		lt_empty(npy_stored_shape(stored), stored->dtype,
			 LT_PLACE(.device = device_memory_of(device) ? "cpu" : device->name));
	char *data;

	if (!x || is_fake(device) || !lt_numel(x))
		return x;
	data = lt_mutable_data(x);
	if (!data || read_part(data, lt_nbytes(x), stored->offset, member) || check_ended(member))
		return NULL;
	if (stored->big_endian)
		swap_bytes(data, lt_numel(x), lt_dtype_size(stored->dtype));
	return x;
}

static lt_status load_array(const struct load *load, const struct device *device,
			    struct member *member, const char *name)
{
	lt_stored_tensor stored = { sizeof(stored) };
	lt_status status;
	lt_scope scope;

	TRY(read_next(member, member->file.start,
		      min64(member->file.bytes, sizeof(member->file.start))));
	status = npy_locate(&member->file, &stored);
	if (status == LT_ERR_DTYPE) {
		lt_error_clear();
		return dict_add_unsupported(load->dict, name, "text, objects, records or the like");
	}
	if (!status && (size_t)stored.file_bytes != member->file.bytes)
		return fail(LT_ERR_FORMAT, NULL, "stray bytes follow the array");
	TRY(status);
	scope = lt_scope_open();
	status = lt_dict_set(load->dict, name,
			     npy_in_order(lt_to(read_elements(member, &stored, device),
						stored.dtype, load->place),
					  &stored));
	lt_scope_close(scope);
	return status;
}

static lt_status load_member(const struct load *load, const struct input_file *file, zip_t *archive,
			     const zip_stat_t *facts, const char *name)
{
	struct member member = { { .bytes = facts->size, .read = read_part, .context = &member } };
	lt_status status;

	if (lt_dict_has(load->dict, name))
		return fail(LT_ERR_FORMAT, file->op, "the archive has \"%.200s\" twice", name);
	member.stream = zip_fopen_index(archive, facts->index, 0);
	status = member.stream ? load_array(load, file->device, &member, name) :
				 fail_in_zip(NULL, zip_get_error(archive));
	if (member.stream)
		zip_fclose(member.stream);
	return status ? safetensors_fail_for_tensor(file->op, name) : LT_OK;
}

static lt_status load_members(const struct load *load, const struct input_file *file,
			      zip_t *archive)
{
	lt_status status = LT_OK;

	for (zip_int64_t i = 0; !status && i < zip_get_num_entries(archive, 0); i++) {
		const char *dot;
		zip_stat_t facts;
		char *name;

		if (zip_stat_index(archive, i, 0, &facts))
			return fail_in_zip(file->op, zip_get_error(archive));
		dot = strrchr(facts.name, '.');
		if (!dot || strcmp(dot, NPY_SUFFIX) != 0)
			return fail(LT_ERR_FORMAT, file->op,
				    "not npz, but a zip archive that holds \"%.200s\" "
				    "(convert a file of torch.save in Python)",
				    facts.name);
		name = strndup(facts.name, dot - facts.name);
		if (!name)
			return fail(LT_ERR_MEMORY, file->op, "out of memory");
		if (is_wanted(load, name))
			status = load_member(load, file, archive, &facts, name);
		free(name);
	}
	return status;
}

/* libzip closes the descriptor that it is given, so it gets a duplicate. */
static lt_status read_archive(const struct load *load, const struct input_file *file)
{
	int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0), code;
	zip_error_t error;
	lt_status status;
	zip_t *archive;

	if (fd < 0)
		return fail_errno_only(errno, file->op);
	archive = zip_fdopen(fd, 0, &code);
	if (archive) {
		status = load_members(load, file, archive);
		zip_discard(archive);
		return status;
	}
	zip_error_init_with_code(&error, code);
	status = fail_in_zip(file->op, &error);
	zip_error_fini(&error);
	close(fd);
	return status;
}

lt_status load_npz(const struct load *load, struct input_file *file)
{
	return input_file_close(file, read_archive(load, file));
}
