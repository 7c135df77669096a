/* SPDX-License-Identifier: MIT */
/* Saving npz. libzip makes the archive, and writes it to an atomic file. */
#include <errno.h>
#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/query.h>
#include <libtensor/scope.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/atomic_file.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/safetensors.h"

/* libzip writes nothing for an archive without members, which is just this end record. */
static const char empty_archive[22] = "PK\5\6";

struct sink {
	struct atomic_file file;
	zip_error_t error;
	lt_status status; /* of a write that has failed, and recorded its own error */
};

static zip_int64_t fail_sink(struct sink *sink, int code, int error_number)
{
	zip_error_set(&sink->error, code, error_number);
	return -1;
}

/* To libzip, this is an archive that does not exist yet. Committing it is left to our caller. */
static zip_int64_t serve(void *context, void *data, zip_uint64_t bytes, zip_source_cmd_t command)
{
	const zip_source_args_seek_t *seek = data;
	struct sink *sink = context;

	switch (command) {
	case ZIP_SOURCE_SUPPORTS:
		return ZIP_SOURCE_SUPPORTS_WRITABLE;
	case ZIP_SOURCE_STAT:
		return fail_sink(sink, ZIP_ER_READ, ENOENT);
	case ZIP_SOURCE_ERROR:
		return zip_error_to_data(&sink->error, data, bytes);
	case ZIP_SOURCE_WRITE:
		sink->status = atomic_file_write(&sink->file, data, bytes);
		return sink->status ? fail_sink(sink, ZIP_ER_WRITE, EIO) : (zip_int64_t)bytes;
	case ZIP_SOURCE_SEEK_WRITE:
		return lseek(sink->file.fd, seek->offset, seek->whence) < 0 ?
			       fail_sink(sink, ZIP_ER_SEEK, errno) :
			       0;
	case ZIP_SOURCE_TELL_WRITE:
		return lseek(sink->file.fd, 0, SEEK_CUR);
	default:
		return 0;
	}
}

/* libzip reads the member when the archive closes, so its elements must stay in the open scope. */
static lt_status add_member(zip_t *archive, const char *name, const lt_tensor *x,
			    struct npy_preamble *preamble, bool compressed)
{
	zip_buffer_fragment_t parts[2] = { { (zip_uint8_t *)preamble->text, preamble->bytes } };
	zip_source_t *source;
	zip_int64_t index = -1;
	char *file_name;

	x = lt_contiguous(lt_to_device(lt_detach(x), "cpu"));
	if (x && lt_numel(x))
		parts[1] = (zip_buffer_fragment_t){ (zip_uint8_t *)lt_data(x), lt_nbytes(x) };
	if (!x || (parts[1].length && !parts[1].data))
		return failed();
	if (asprintf(&file_name, "%s" NPY_SUFFIX, name) < 0)
		return fail(LT_ERR_MEMORY, NULL, "out of memory");
	source = zip_source_buffer_fragment(archive, parts, 2, 0);
	if (source)
		index = zip_file_add(archive, file_name, source, ZIP_FL_ENC_UTF_8);
	free(file_name);
	if (index < 0)
		zip_source_free(source);
	/* libzip's own level is the slowest, and gains little over NumPy's, which is 6. */
	if (index < 0 ||
	    zip_set_file_compression(archive, index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 6))
		return fail_in_zip(NULL, zip_get_error(archive));
	return LT_OK;
}

static lt_status write_archive(struct sink *sink, const lt_dict *dict,
			       struct npy_preamble *preambles, bool compressed)
{
	zip_source_t *target = zip_source_function_create(serve, sink, &sink->error);
	zip_t *archive = target ? zip_open_from_source(target, ZIP_CREATE, &sink->error) : NULL;
	const char *op = sink->file.op;
	lt_status status = LT_OK;

	if (!archive) {
		zip_source_free(target);
		return fail_in_zip(op, &sink->error);
	}
	for (size_t i = 0; !status && i < lt_dict_count(dict); i++) {
		const char *name = lt_dict_name(dict, i);

		if (add_member(archive, name, lt_dict_get(dict, name), &preambles[i], compressed))
			status = safetensors_fail_for_tensor(op, name);
	}
	if (!status && zip_close(archive))
		status = sink->status ?: fail_in_zip(op, zip_get_error(archive));
	if (status)
		zip_discard(archive);
	return status;
}

/* Sets `*most` to a size that the archive cannot exceed, even if deflating makes it larger. */
static lt_status describe_all(const char *op, const lt_dict *dict, struct npy_preamble *preambles,
			      int64_t *most)
{
	enum { RECORDS_OF_A_MEMBER = 256, MAX_NAME = 65000 };

	if (lt_dict_metadata_count(dict))
		return fail(LT_ERR_ARGUMENT, op, "`dict` has metadata, for which npz has no place");
	*most = RECORDS_OF_A_MEMBER;
	for (size_t i = 0; i < lt_dict_count(dict); i++) {
		const char *name = lt_dict_name(dict, i);
		const lt_tensor *x = lt_dict_get(dict, name);

		if (strlen(name) > MAX_NAME)
			return fail(LT_ERR_LIMIT, op, "a name is past the limit of %d bytes",
				    MAX_NAME);
		if (invalid_tensor(NULL, "dict", x) || npy_describe(NULL, x, &preambles[i]))
			return safetensors_fail_for_tensor(op, name);
		*most += RECORDS_OF_A_MEMBER + 2 * strlen(name) + preambles[i].bytes +
			 lt_nbytes(x) + lt_nbytes(x) / 1024;
	}
	return LT_OK;
}

static lt_status save(const char *op, const char *path, const lt_dict *dict,
		      struct npy_preamble *preambles, bool compressed)
{
	struct sink sink = { 0 };
	lt_status status;
	lt_scope scope;
	int64_t most = 0;

	TRY(describe_all(op, dict, preambles, &most));
	TRY(atomic_file_open(&sink.file, op, path, most));
	scope = lt_scope_open();
	status = lt_dict_count(dict) ?
			 write_archive(&sink, dict, preambles, compressed) :
			 atomic_file_write(&sink.file, empty_archive, sizeof(empty_archive));
	lt_scope_close(scope);
	zip_error_fini(&sink.error);
	/* This gives back the room that was reserved past the end. */
	if (!status && ftruncate(sink.file.fd, lseek(sink.file.fd, 0, SEEK_END)))
		status = fail_errno(errno, op, "write");
	return atomic_file_close(&sink.file, status);
}

lt_status lt_save_npz(const char *path, const lt_dict *dict, bool compressed)
{
	struct npy_preamble *preambles;
	struct file_op op;
	lt_status status;

	if (INVALID_ARG("save_npz", path) || INVALID_ARG("save_npz", dict))
		return failed();
	name_file_op(&op, "save_npz", path);
	preambles = calloc(lt_dict_count(dict) + 1, sizeof(*preambles));
	if (!preambles)
		return fail(LT_ERR_MEMORY, op.text, "out of memory");
	status = save(op.text, path, dict, preambles, compressed);
	free(preambles);
	return status;
}
