/* SPDX-License-Identifier: MIT */
/* Loading and saving safetensors, and replacing files safely. */
#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "files.h"

#define FILE_NAME "w.safetensors"
#define X_IS(fields) "{'x':{" fields "}}"
#define BYTES(name, count, begin, end) \
	"'" name "':{'dtype':'U8','shape':[" #count "],'data_offsets':[" #begin "," #end "]}"

static const float sample[] = { 1.5f, -2, 3, 4 };

/* A file with the sample's first bytes for data. In the header, ' stands for ". */
static void write_by_hand(const char *path, const char *header, size_t data_bytes)
{
	uint64_t length = strlen(header);
	FILE *file = fopen(path, "w");

	fwrite(&length, sizeof(length), 1, file);
	for (; *header; header++)
		fputc_unlocked(*header == '\'' ? '"' : *header, file);
	fwrite(sample, 1, data_bytes, file);
	assert_int_equal(fclose(file), 0);
}

static lt_status save_x(const char *path, const lt_tensor *x)
{
	lt_dict *dict = lt_dict_new();
	lt_status status = lt_dict_set(dict, "x", x) ?: lt_save_safetensors(path, dict);

	lt_dict_free(dict);
	return status;
}

/* In the caller's scope, and outliving its dict. */
static lt_tensor *load_x(const char *path, const lt_placement *place)
{
	lt_dict *dict = lt_load_safetensors(path, place);
	lt_tensor *x = lt_detach(lt_dict_get(dict, "x"));

	lt_dict_free(dict);
	return x;
}

static bool is_mapped(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096];
	bool found = false;

	while (fgets(line, sizeof(line), maps))
		found |= strstr(line, FILE_NAME) != NULL;
	fclose(maps);
	return found;
}

static void assert_load_fails(lt_status status, const char *cause)
{
	assert_null(lt_load_safetensors(FILE_NAME, NULL));
	assert_non_null(strstr(lt_error_message(), FILE_NAME));
	assert_refused(NULL, status, cause);
	assert_false(is_mapped());
}

CHILD_TEST(data_at_any_alignment_loads_on_any_device)
{
	char header[128];

	for (int padding = 0; padding < 8; padding++) {
		snprintf(header, sizeof(header), "%s%*s",
			 X_IS("'dtype':'F32','shape':[2,2],'data_offsets':[0,16]"), padding, "");
		write_by_hand(FILE_NAME, header, 16);
		for (int i = 0; i < 2; i++) {
			const char *device = i ? "reference" : "cpu";
			lt_tensor *x = load_x(FILE_NAME, LT_PLACE(.device = device));

			assert_shape(x, LT_SHAPE(2, 2));
			assert_values(x, 1.5, -2, 3, 4);
			assert_string_equal(lt_device_of(x), device);
			assert_int_equal((uintptr_t)lt_data(x) % sizeof(float), 0);
		}
		unlink(FILE_NAME);
	}
}

CHILD_TEST(a_saved_file_has_exactly_these_bytes)
{
	lt_dict *dict = lt_dict_new();
	char header[256];

	snprintf(header, sizeof(header), "%-184s",
		 "{'__metadata__':{'k':'v'}," BYTES(
			 "z", 4, 4, 8) ","
				       "'a':{'dtype':'F32','shape':[],'data_offsets':[0,4]}}");
	write_by_hand("expected", header, 8);
	lt_dict_set(dict, "z", TENSOR(LT_U8, LT_SHAPE(4), 0, 0, 0, 0xc0));
	lt_dict_set(dict, "a", TENSOR(LT_F32, LT_SHAPE_0D, 1.5));
	lt_dict_set_metadata(dict, "k", "v");
	assert_ok(lt_save_safetensors(FILE_NAME, dict));
	assert_same(contents_of(FILE_NAME), contents_of("expected"));
	lt_dict_free(dict);
}

CHILD_TEST(any_dtype_shape_layout_name_and_device_round_trips)
{
	const char *path = "mes poids/é à ü.safetensors";
	lt_dict *saved = lt_dict_new(), *loaded;
	char name[64];

	for (int i = 0; i < 300; i++) {
		assert_ok(lt_use_device(i % 3 ? "cpu" : "reference"));
		snprintf(name, sizeof(name), "%d \"层\" \\ é\n😀,[{", 300 - i);
		assert_ok(lt_dict_set(
			saved, name,
			random_layout(random_tensor(random_shape(0, 4, 0, 5), random_dtype()))));
	}
	assert_ok(lt_dict_set_metadata(saved, "clé \"1\"", "line\nbreak ✓"));
	assert_int_equal(mkdir("mes poids", 0700), 0);
	assert_ok(lt_save_safetensors(path, saved));
	loaded = lt_load_safetensors(path, NULL);
	assert_int_equal(lt_dict_count(loaded), 300);
	for (size_t i = 0; i < 300; i++) {
		const char *key = lt_dict_name(saved, i);

		assert_string_equal(lt_dict_name(loaded, i), key);
		assert_same(lt_dict_get(loaded, key), lt_dict_get(saved, key));
	}
	assert_string_equal(lt_dict_metadata(loaded, "clé \"1\""), "line\nbreak ✓");
	lt_dict_free(saved);
	lt_dict_free(loaded);
}

CHILD_TEST(every_bit_pattern_survives_but_true_becomes_one)
{
	lt_tensor *bits = random_tensor(LT_SHAPE(64 * KiB), LT_U8);

	for (lt_dtype dtype = LT_I8; dtype <= LT_F64; dtype++) {
		lt_shape shape = LT_SHAPE(64 * KiB / lt_dtype_size(dtype));

		assert_ok(save_x(FILE_NAME,
				 lt_wrap(lt_mutable_data(bits), 64 * KiB, shape, dtype, NULL)));
		assert_memory_equal(lt_data(load_x(FILE_NAME, NULL)), lt_data(bits), 64 * KiB);
	}
	assert_ok(save_x(FILE_NAME, lt_wrap((char[]){ 0, 7 }, 2, LT_SHAPE(2), LT_BOOL, NULL)));
	assert_memory_equal(lt_data(load_x(FILE_NAME, NULL)), "\0\1", 2);
}

CHILD_TEST(a_large_view_a_weak_scalar_and_an_empty_dict_are_saved)
{
	lt_tensor *x = lt_transpose(random_tensor(LT_SHAPE(600000, 2), LT_I64), 0, 1);
	lt_dict *dict = lt_dict_new();

	assert_ok(save_x(FILE_NAME, x));
	assert_same(load_x(FILE_NAME, NULL), x);
	assert_ok(save_x(FILE_NAME, lt_float(0.1)));
	assert_same(load_x(FILE_NAME, NULL), TENSOR(LT_F64, LT_SHAPE_0D, 0.1));
	assert_ok(lt_save_safetensors(FILE_NAME, dict));
	lt_dict_free(dict);
	dict = lt_load_safetensors(FILE_NAME, NULL);
	assert_made(dict);
	assert_int_equal(lt_dict_count(dict), 0);
	lt_dict_free(dict);
}

CHILD_TEST(loaded_tensors_keep_their_values_whatever_becomes_of_the_file)
{
	lt_tensor *x = random_tensor(LT_SHAPE(3 * MiB + 5), LT_I32), *loaded;

	assert_ok(save_x(FILE_NAME, x));
	loaded = load_x(FILE_NAME, NULL);
	assert_false(is_mapped());
	write_string(FILE_NAME, "shorter");
	assert_same(loaded, x);
}

CHILD_TEST(a_load_in_a_capture_gives_each_run_the_files_values)
{
	lt_tensor *x = random_tensor(LT_SHAPE(MiB + 5), LT_I32), *output;
	lt_graph *graph;

	assert_ok(save_x(FILE_NAME, x));
	assert_ok(lt_capture_begin());
	output = load_x(FILE_NAME, NULL);
	graph = lt_capture_end(&output, 1);
	assert_int_equal(unlink(FILE_NAME), 0);
	assert_ok(lt_graph_run(graph, NULL, 0, &output, 1));
	assert_same(output, x);
	lt_graph_free(graph);
}

CHILD_TEST(a_read_that_fails_is_an_error)
{
	assert_ok(save_x(FILE_NAME, lt_int(1)));
	forbid_system_call(SYS_pread64, EIO);
	assert_load_fails(LT_ERR_SYSTEM, strerror(EIO));
}

CHILD_TEST(a_file_larger_than_memory_is_refused_unless_it_is_mapped)
{
	lt_dict *dict;

	write_by_hand(FILE_NAME, "{" BYTES("x", 1099511627776, 0, 1099511627776) "}", 0);
	assert_int_equal(truncate(FILE_NAME, lt_numel(contents_of(FILE_NAME)) + (1L << 40)), 0);
	assert_load_fails(LT_ERR_MEMORY, "lt_mmap_");
	dict = lt_mmap_safetensors(FILE_NAME, NULL);
	assert_values(lt_select(lt_dict_get(dict, "x"), 0, -1), 0);
	lt_dict_free(dict);
}

CHILD_TEST(a_tensor_of_an_unsupported_dtype_fails_alone_and_is_never_dropped)
{
	lt_dict *dict;

	write_by_hand(FILE_NAME,
		      "{'q':{'dtype':'F8_E4M3','shape':[4],'data_offsets':[0,4]},"
		      "'x':{'dtype':'F32','shape':[],'data_offsets':[4,8]}}",
		      8);
	dict = lt_load_safetensors(FILE_NAME, NULL);
	assert_values(lt_dict_get(dict, "x"), -2);
	assert_true(lt_dict_has(dict, "q"));
	assert_refused(lt_dict_get(dict, "q"), LT_ERR_DTYPE,
		       "\"q\" has the unsupported dtype \"F8_E4M3\"");
	assert_fails(lt_save_safetensors(FILE_NAME, dict), LT_ERR_DTYPE, "\"q\"");
	assert_ok(lt_dict_set(dict, "q", lt_int(1)));
	assert_ok(lt_save_safetensors(FILE_NAME, dict));
	lt_dict_free(dict);
}

CHILD_TEST(mapped_tensors_belong_to_the_dict_and_hold_a_private_mapping)
{
	lt_memory_stats stats = { .size = sizeof(stats) };
	lt_scope scope = lt_scope_open();
	lt_dict *dict = lt_dict_new();
	lt_tensor *x;

	lt_dict_set(dict, "odd", TENSOR(LT_U8, LT_SHAPE(3), 1, 2, 3));
	lt_dict_set(dict, "x", TENSOR(LT_F64, LT_SHAPE(2), 1, 2));
	assert_ok(lt_save_safetensors(FILE_NAME, dict));
	lt_dict_free(dict);
	dict = lt_mmap_safetensors(FILE_NAME, NULL);
	lt_scope_close(scope);
	assert_ok(lt_memory_get_stats("cpu", &stats));
	assert_int_equal(stats.used_bytes, 0);
	x = lt_retain(lt_dict_get(dict, "x"));
	lt_dict_free(dict);
	assert_ok(lt_add_(x, lt_int(10)));
	assert_values(x, 11, 12);
	assert_values(load_x(FILE_NAME, LT_PLACE(.device = "reference")), 1, 2);
	assert_true(is_mapped());
	lt_release(x);
	assert_false(is_mapped());
}

CHILD_TEST(the_current_device_and_pinning_get_copies)
{
	lt_tensor *x;

	assert_ok(save_x(FILE_NAME, TENSOR(LT_F32, LT_SHAPE(2), 1, 2)));
	x = load_x(FILE_NAME, LT_PLACE(.pinned_for = "cpu"));
	assert_true(lt_is_pinned(x, "cpu"));
	assert_values(x, 1, 2);
	assert_ok(lt_use_device("fake"));
	assert_string_equal(lt_device_of(load_x(FILE_NAME, NULL)), "fake");
	assert_false(is_mapped());
	assert_refused(load_x(FILE_NAME, LT_PLACE(.device = "metal")), LT_ERR_UNAVAILABLE, "metal");
}

CHILD_TEST(a_bad_header_is_an_error_that_says_what_is_wrong)
{
	static const struct {
		const char *header;
		lt_status status;
		const char *cause;
	} cases[] = {
		{ X_IS("'dtype':'F32','shape':[2,2],'data_offsets':[0,8]"), LT_ERR_FORMAT,
		  "\"x\": f32 [2, 2] needs 16 bytes, but its offsets give 8" },
		{ "{" BYTES("a", 6, 0, 6) "," BYTES("b", 4, 4, 8) "}", LT_ERR_FORMAT, "overlaps" },
		{ "{" BYTES("a", 2, 0, 2) "," BYTES("b", 4, 4, 8) "}", LT_ERR_FORMAT, "hole of 2" },
		{ "{" BYTES("a", 4, 0, 4) "," BYTES("a", 4, 4, 8) "}", LT_ERR_FORMAT,
		  "name twice" },
		{ "{" BYTES("a", 5, 0, 5) "}", LT_ERR_FORMAT, "3 stray bytes" },
		{ "{" BYTES("a", 1099511627776, 0, 1099511627776) "}", LT_ERR_FORMAT, "cut off" },
		{ "{" BYTES("a", 8, 8, 0) "}", LT_ERR_FORMAT, "\"data_offsets\" is" },
		{ "{" BYTES("a", 8, -8, 0) "}", LT_ERR_FORMAT, "\"data_offsets\" is" },
		{ "{" BYTES("a", -8, 0, 8) "}", LT_ERR_FORMAT, "\"shape\" is" },
		{ "{" BYTES("a", 8.0, 0, 8) "}", LT_ERR_FORMAT, "\"shape\" is" },
		{ X_IS("'dtype':'F8_E4M3','shape':[8]"), LT_ERR_FORMAT, "\"data_offsets\" is" },
		{ X_IS("'dtype':'U8\\u0000','shape':[8]"), LT_ERR_FORMAT, "\"dtype\" is" },
		{ "{" BYTES("a\\u0000", 8, 0, 8) "}", LT_ERR_FORMAT, "null character" },
		{ X_IS("'dtype':'U8','shape':[4294967296,4294967296]"), LT_ERR_LIMIT, "limit" },
		{ X_IS("'dtype':'U8','shape':[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,8]"), LT_ERR_LIMIT,
		  "rank 17" },
		{ X_IS("'dtype':'U8'"), LT_ERR_FORMAT, "\"shape\" is" },
		{ "{'x':3}", LT_ERR_FORMAT, "\"dtype\" is" },
		{ "{'__metadata__':{'epoch':3}}", LT_ERR_FORMAT, "\"epoch\" is not text" },
		{ "{'__metadata__':[]}", LT_ERR_FORMAT, "__metadata__" },
		{ "{'\xff':{}}", LT_ERR_FORMAT, "not valid JSON" },
		{ "{'x':", LT_ERR_FORMAT, "not valid JSON" },
		{ " []", LT_ERR_FORMAT, "not a JSON object" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_by_hand(FILE_NAME, cases[i].header, 8);
		assert_load_fails(cases[i].status, cases[i].cause);
	}
}

CHILD_TEST(something_else_in_the_files_place_is_named)
{
	static const char *const cases[][2] = {
		{ "", "empty" },
		{ "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS" },
		{ "PK\3\4 and so on", "zip" },
		{ "\x80\2}q and so on", "pickle" },
		{ "\x1f\x8b\x08 and so on", "gzip" },
		{ "some notes of mine", "not safetensors" },
	};

	assert_load_fails(LT_ERR_SYSTEM, strerror(ENOENT));
	assert_int_equal(mkdir(FILE_NAME, 0700), 0);
	assert_load_fails(LT_ERR_SYSTEM, "folder");
	assert_fails(save_x(FILE_NAME, lt_int(1)), LT_ERR_SYSTEM, "folder");
	assert_int_equal(rmdir(FILE_NAME) || mkfifo(FILE_NAME, 0600), 0);
	assert_load_fails(LT_ERR_ARGUMENT, "pipe");
	assert_fails(save_x(FILE_NAME, lt_int(1)), LT_ERR_ARGUMENT, "pipe");
	assert_int_equal(unlink(FILE_NAME), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_string(FILE_NAME, cases[i][0]);
		assert_load_fails(LT_ERR_FORMAT, cases[i][1]);
	}
}

CHILD_TEST(a_header_length_that_looks_like_a_pickle_is_no_error)
{
	char header[0x280 + 1];

	snprintf(header, sizeof(header), "%-640s", "{'__metadata__':null," BYTES("x", 2, 0, 2) "}");
	write_by_hand(FILE_NAME, header, 2);
	assert_values(load_x(FILE_NAME, NULL), 0, 0);
}

CHILD_TEST(a_file_cut_off_anywhere_says_so)
{
	assert_ok(save_x(FILE_NAME, TENSOR(LT_F32, LT_SHAPE(2), 1, 2)));
	for (off_t bytes = lt_numel(contents_of(FILE_NAME)) - 1; bytes > 0; bytes--) {
		assert_int_equal(truncate(FILE_NAME, bytes), 0);
		assert_load_fails(LT_ERR_FORMAT, "cut off");
	}
}

CHILD_TEST(a_damaged_header_loads_or_fails_cleanly)
{
	static const char alphabet[] = "0123456789-,:[]{}\"\\ F\xff";
	lt_tensor *good;

	write_by_hand(FILE_NAME, "{" BYTES("a", 4, 0, 4) "," BYTES("x", 12, 4, 16) "}", 16);
	good = contents_of(FILE_NAME);
	for (int i = 0; i < 1000; i++) {
		lt_tensor *x;

		write_damaged(FILE_NAME, good, alphabet);
		lt_error_clear();
		x = load_x(FILE_NAME, NULL);
		if (x)
			assert_int_equal(lt_numel(lt_clone(x)), 12);
		else
			assert_int_not_equal(lt_error_status(), LT_OK);
	}
}

CHILD_TEST(a_header_past_the_limits_is_refused_unparsed)
{
	size_t bytes = 3 * MiB;
	char *header = calloc(bytes + 1, 1);

	memset(header, '{', bytes);
	write_by_hand(FILE_NAME, header, 0);
	assert_load_fails(LT_ERR_LIMIT, "JSON values is past the limit of 2097152");
	write_file(FILE_NAME, (uint64_t[]){ 100000001, '{' }, 16);
	assert_int_equal(truncate(FILE_NAME, 200000000), 0);
	assert_load_fails(LT_ERR_LIMIT, "past the limit of 100000000");
	header[MiB] = '\0';
	write_by_hand(FILE_NAME, header, 0);
	set_limit(RLIMIT_AS, status_bytes("VmSize") + 64 * MiB);
	assert_load_fails(LT_ERR_MEMORY, "out of memory");
	free(header);
}

CHILD_TEST(saving_over_the_mapped_file_leaves_its_tensors_valid)
{
	lt_tensor *x = random_tensor(LT_SHAPE(100000), LT_F32), *mapped;
	lt_dict *dict;

	assert_ok(save_x(FILE_NAME, x));
	dict = lt_mmap_safetensors(FILE_NAME, NULL);
	mapped = lt_detach(lt_dict_get(dict, "x"));
	lt_dict_free(dict);
	assert_ok(save_x(FILE_NAME, lt_slice(mapped, 0, 5, 7, 1)));
	assert_same(mapped, x);
	assert_same(load_x(FILE_NAME, NULL), lt_slice(x, 0, 5, 7, 1));
	assert_int_equal(count_entries("."), 1);
}

static void assert_only_the_old_file_is_there(void)
{
	assert_values(load_x(FILE_NAME, NULL), 1);
	assert_int_equal(count_entries("."), 1);
}

CHILD_TEST(a_refused_save_leaves_the_old_file)
{
	lt_dict *dict = lt_dict_new();

	assert_ok(save_x(FILE_NAME, lt_int(1)));
	lt_dict_set(dict, "__metadata__", lt_int(2));
	assert_fails(lt_save_safetensors(FILE_NAME, dict), LT_ERR_ARGUMENT, "__metadata__");
	lt_dict_free(dict);
	assert_true(save_x(FILE_NAME, lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.device = "fake"))));
	assert_non_null(strstr(lt_error_message(), "tensor \"x\""));
	assert_fails(save_x("no/such", lt_int(2)), LT_ERR_SYSTEM, "\"no/such\": open its folder");
	set_limit(RLIMIT_FSIZE, MiB);
	assert_fails(save_x(FILE_NAME, lt_zeros(LT_SHAPE(MiB), LT_U8, NULL)), LT_ERR_LIMIT,
		     "ulimit -f");
	drop_capabilities();
	assert_int_equal(chmod(FILE_NAME, 0444), 0);
	assert_fails(save_x(FILE_NAME, lt_int(2)), LT_ERR_SYSTEM, "write-protected");
	assert_only_the_old_file_is_there();
}

static void assert_disk_is_too_small(void)
{
	assert_fails(save_x(FILE_NAME, lt_zeros(LT_SHAPE(MiB), LT_F32, NULL)), LT_ERR_SYSTEM,
		     strerror(ENOSPC));
	assert_only_the_old_file_is_there();
}

CHILD_TEST(a_save_that_runs_out_of_disk_leaves_the_old_file)
{
	enter_mount_namespace();
	assert_int_equal(mkdir("disk", 0700) || mount("disk", "disk", "tmpfs", 0, "size=1m"), 0);
	assert_int_equal(chdir("disk"), 0);
	assert_ok(save_x(FILE_NAME, lt_int(1)));
	assert_disk_is_too_small();
	forbid_system_call(SYS_fallocate, EOPNOTSUPP);
	assert_disk_is_too_small();
}

/* Without /proc, a file that has no name could never be given one. */
CHILD_TEST(a_named_temporary_file_does_as_well)
{
	enter_mount_namespace();
	assert_int_equal(mount("none", "/proc", "tmpfs", 0, NULL), 0);
	assert_ok(save_x(FILE_NAME, lt_int(0)));
	assert_ok(save_x(FILE_NAME, lt_int(1)));
	forbid_system_call(SYS_fsync, EIO);
	assert_fails(save_x(FILE_NAME, lt_int(2)), LT_ERR_SYSTEM, strerror(EIO));
	assert_int_equal(umount("/proc"), 0);
	assert_only_the_old_file_is_there();
}

static void die_while_saving(void *system_call)
{
	forbid_system_call(*(long *)system_call, 0);
	save_x(FILE_NAME, lt_int(2));
}

CHILD_TEST(a_killed_save_leaves_the_old_file_and_no_litter)
{
	long moments[] = { SYS_write, SYS_fsync, SYS_linkat };
	int unnamed = open(".", O_TMPFILE | O_WRONLY, 0600);

	if (unnamed < 0)
		skip_in_child("the scratch folder's file system has no O_TMPFILE");
	assert_ok(save_x(FILE_NAME, lt_int(1)));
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
	assert_int_equal(mkdir("runs", 0700) || symlink("runs/latest", FILE_NAME) ||
				 symlink("../runs/7", "runs/latest") || symlink("loop", "loop"),
			 0);
	assert_ok(save_x(FILE_NAME, lt_int(1)));
	assert_int_equal(mode_of("runs/7"), S_IFREG | 0640);
	assert_int_equal(chmod("runs/7", 0606), 0);
	assert_ok(save_x(FILE_NAME, lt_int(2)));
	assert_int_equal(mode_of("runs/7"), S_IFREG | 0606);
	assert_true(S_ISLNK(mode_of(FILE_NAME)) && S_ISLNK(mode_of("runs/latest")));
	assert_values(load_x("runs/7", NULL), 2);
	assert_fails(save_x("loop", lt_int(1)), LT_ERR_SYSTEM, strerror(ELOOP));
}

#define ACCESS_ACL "system.posix_acl_access"

/* Its mask shows as the group's bits of the mode, though the group may do nothing. */
static const struct {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[4];
} masked_acl = { { POSIX_ACL_XATTR_VERSION },
		 { { ACL_USER_OBJ, ACL_READ | ACL_WRITE, ACL_UNDEFINED_ID },
		   { ACL_GROUP_OBJ, 0, ACL_UNDEFINED_ID },
		   { ACL_MASK, ACL_READ | ACL_WRITE, ACL_UNDEFINED_ID },
		   { ACL_OTHER, 0, ACL_UNDEFINED_ID } } };

CHILD_TEST(a_save_keeps_the_acl_or_the_lack_of_one)
{
	char acl[sizeof(masked_acl)];

	assert_ok(save_x(FILE_NAME, lt_int(1)));
	if (setxattr(FILE_NAME, ACCESS_ACL, &masked_acl, sizeof(acl), 0))
		skip_in_child("the scratch folder's file system has no ACLs");
	assert_ok(save_x(FILE_NAME, lt_int(2)));
	assert_int_equal(getxattr(FILE_NAME, ACCESS_ACL, acl, sizeof(acl)), sizeof(acl));
	assert_memory_equal(acl, &masked_acl, sizeof(acl));

	assert_int_equal(removexattr(FILE_NAME, ACCESS_ACL) || chmod(FILE_NAME, 0640), 0);
	assert_int_equal(setxattr(".", "system.posix_acl_default", acl, sizeof(acl), 0), 0);
	assert_ok(save_x(FILE_NAME, lt_int(3)));
	assert_int_equal(getxattr(FILE_NAME, ACCESS_ACL, acl, sizeof(acl)), -1);
	assert_int_equal(mode_of(FILE_NAME), S_IFREG | 0640);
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
CHILD_TEST(a_new_and_a_replacing_file_are_synced_with_their_link)
{
	for (int i = 0; i < 2; i++) {
		synced_links = 0;
		assert_ok(save_x(FILE_NAME, lt_int(i)));
		assert_int_equal(synced_links, 1);
	}
}

static void save_twice(void)
{
	assert_ok(save_x(FILE_NAME, lt_int(0)));
	assert_ok(save_x(FILE_NAME, lt_int(1)));
	assert_only_the_old_file_is_there();
}

CHILD_TEST(a_save_works_after_the_main_thread_has_ended)
{
	finish_without_main_thread(save_twice);
}

static int leased;

static void give_up_lease(__attribute__((unused)) int signal)
{
	close(leased);
}

CHILD_TEST(a_load_waits_for_a_lease_to_be_given_up)
{
	assert_ok(save_x(FILE_NAME, lt_int(1)));
	signal(SIGIO, give_up_lease);
	leased = open(FILE_NAME, O_RDWR);
	if (fcntl(leased, F_SETLEASE, F_WRLCK))
		skip_in_child("the scratch folder's file system has no leases");
	assert_values(load_x(FILE_NAME, NULL), 1);
}
