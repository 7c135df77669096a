/* SPDX-License-Identifier: MIT */
/* Loading and saving safetensors. test_files.c has what holds for every format. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "files.h"

const char *file_name = "w.safetensors";

#define X_IS(fields) "{'x':{" fields "}}"
#define BYTES(name, count, begin, end) \
	"'" name "':{'dtype':'U8','shape':[" #count "],'data_offsets':[" #begin "," #end "]}"

static const float sample[] = { 1.5f, -2, 3, 4 };

/* Writes a file whose data is the start of `sample`. In the header, ' stands for ". */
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

CHILD_TEST(data_at_any_alignment_loads_on_any_device)
{
	char header[128];

	for (int padding = 0; padding < 8; padding++) {
		snprintf(header, sizeof(header), "%s%*s",
			 X_IS("'dtype':'F32','shape':[2,2],'data_offsets':[0,16]"), padding, "");
		write_by_hand(file_name, header, 16);
		for (int i = 0; i < 2; i++) {
			const char *device = i ? "reference" : "cpu";
			lt_tensor *x = load_x(file_name, LT_PLACE(.device = device));

			assert_shape(x, LT_SHAPE(2, 2));
			assert_values(x, 1.5, -2, 3, 4);
			assert_string_equal(lt_device_of(x), device);
			assert_int_equal((uintptr_t)lt_data(x) % sizeof(float), 0);
		}
		unlink(file_name);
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
	assert_ok(lt_save_safetensors(file_name, dict));
	assert_same(contents_of(file_name), contents_of("expected"));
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

		assert_ok(save_x(file_name,
				 lt_wrap(lt_mutable_data(bits), 64 * KiB, shape, dtype, NULL)));
		assert_memory_equal(lt_data(load_x(file_name, NULL)), lt_data(bits), 64 * KiB);
	}
	assert_ok(save_x(file_name, lt_wrap((char[]){ 0, 7 }, 2, LT_SHAPE(2), LT_BOOL, NULL)));
	assert_memory_equal(lt_data(load_x(file_name, NULL)), "\0\1", 2);
}

CHILD_TEST(a_large_view_a_weak_scalar_and_an_empty_dict_are_saved)
{
	lt_tensor *x = lt_transpose(random_tensor(LT_SHAPE(600000, 2), LT_I64), 0, 1);
	lt_dict *dict = lt_dict_new();

	assert_ok(save_x(file_name, x));
	assert_same(load_x(file_name, NULL), x);
	assert_ok(save_x(file_name, lt_float(0.1)));
	assert_same(load_x(file_name, NULL), TENSOR(LT_F64, LT_SHAPE_0D, 0.1));
	assert_ok(lt_save_safetensors(file_name, dict));
	lt_dict_free(dict);
	dict = lt_load_safetensors(file_name, NULL);
	assert_made(dict);
	assert_int_equal(lt_dict_count(dict), 0);
	lt_dict_free(dict);
}

CHILD_TEST(loaded_tensors_keep_their_values_whatever_becomes_of_the_file)
{
	lt_tensor *x = random_tensor(LT_SHAPE(3 * MiB + 5), LT_I32), *loaded;

	assert_ok(save_x(file_name, x));
	loaded = load_x(file_name, NULL);
	assert_false(is_mapped());
	write_string(file_name, "shorter");
	assert_same(loaded, x);
}

CHILD_TEST(a_load_in_a_capture_gives_each_run_the_files_values)
{
	lt_tensor *x = random_tensor(LT_SHAPE(MiB + 5), LT_I32), *output;
	lt_graph *graph;

	assert_ok(save_x(file_name, x));
	assert_ok(lt_capture_begin());
	output = load_x(file_name, NULL);
	graph = lt_capture_end(&output, 1);
	assert_int_equal(unlink(file_name), 0);
	assert_ok(lt_graph_run(graph, NULL, 0, &output, 1));
	assert_same(output, x);
	lt_graph_free(graph);
}

CHILD_TEST(a_read_that_fails_is_an_error)
{
	assert_ok(save_x(file_name, lt_int(1)));
	forbid_system_call(SYS_pread64, EIO);
	assert_load_fails(LT_ERR_SYSTEM, strerror(EIO));
}

CHILD_TEST(a_file_larger_than_memory_is_refused_unless_it_is_mapped)
{
	lt_dict *dict;

	write_by_hand(file_name, "{" BYTES("x", 1099511627776, 0, 1099511627776) "}", 0);
	assert_int_equal(truncate(file_name, lt_numel(contents_of(file_name)) + (1L << 40)), 0);
	assert_load_fails(LT_ERR_MEMORY, "lt_mmap_");
	dict = lt_mmap_safetensors(file_name, NULL);
	assert_values(lt_select(lt_dict_get(dict, "x"), 0, -1), 0);
	lt_dict_free(dict);
}

CHILD_TEST(a_tensor_of_an_unsupported_dtype_fails_alone_and_is_never_dropped)
{
	lt_dict *dict;

	write_by_hand(file_name,
		      "{'q':{'dtype':'F4','shape':[8],'data_offsets':[0,4]},"
		      "'x':{'dtype':'F32','shape':[],'data_offsets':[4,8]}}",
		      8);
	dict = lt_load_safetensors(file_name, NULL);
	assert_values(lt_dict_get(dict, "x"), -2);
	assert_true(lt_dict_has(dict, "q"));
	assert_refused(lt_dict_get(dict, "q"), LT_ERR_DTYPE,
		       "\"q\" has the unsupported dtype \"F4\"");
	assert_fails(lt_save_safetensors(file_name, dict), LT_ERR_DTYPE, "\"q\"");
	assert_ok(lt_dict_set(dict, "q", lt_int(1)));
	assert_ok(lt_save_safetensors(file_name, dict));
	lt_dict_free(dict);
}

CHILD_TEST(mapped_tensors_belong_to_the_dict_and_hold_a_private_mapping)
{
	lt_scope scope = lt_scope_open();
	lt_dict *dict = lt_dict_new();
	lt_tensor *x;

	lt_dict_set(dict, "odd", TENSOR(LT_U8, LT_SHAPE(3), 1, 2, 3));
	lt_dict_set(dict, "x", TENSOR(LT_F64, LT_SHAPE(2), 1, 2));
	assert_ok(lt_save_safetensors(file_name, dict));
	lt_dict_free(dict);
	dict = lt_mmap_safetensors(file_name, NULL);
	lt_scope_close(scope);
	assert_int_equal(stats_of("cpu").used_bytes, 0);
	x = lt_retain(lt_dict_get(dict, "x"));
	lt_dict_free(dict);
	assert_ok(lt_add_(x, lt_int(10)));
	assert_values(x, 11, 12);
	assert_values(load_x(file_name, LT_PLACE(.device = "reference")), 1, 2);
	assert_true(is_mapped());
	lt_release(x);
	assert_false(is_mapped());
}

CHILD_TEST(the_current_device_and_pinning_get_copies)
{
	lt_tensor *x;

	assert_ok(save_x(file_name, TENSOR(LT_F32, LT_SHAPE(2), 1, 2)));
	x = load_x(file_name, LT_PLACE(.pinned_for = "cpu"));
	assert_true(lt_is_pinned(x, "cpu"));
	assert_values(x, 1, 2);
	assert_ok(lt_use_device("fake"));
	assert_string_equal(lt_device_of(load_x(file_name, NULL)), "fake");
	assert_false(is_mapped());
	assert_refused(load_x(file_name, LT_PLACE(.device = "metal")), LT_ERR_UNAVAILABLE, "metal");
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
		write_by_hand(file_name, cases[i].header, 8);
		assert_load_fails(cases[i].status, cases[i].cause);
	}
}

CHILD_TEST(a_header_length_that_looks_like_a_pickle_is_no_error)
{
	char header[0x280 + 1];

	snprintf(header, sizeof(header), "%-640s", "{'__metadata__':null," BYTES("x", 2, 0, 2) "}");
	write_by_hand(file_name, header, 2);
	assert_values(load_x(file_name, NULL), 0, 0);
}

CHILD_TEST(a_damaged_header_loads_or_fails_cleanly)
{
	static const char alphabet[] = "0123456789-,:[]{}\"\\ F\xff";

	write_by_hand(file_name, "{" BYTES("a", 4, 0, 4) "," BYTES("x", 12, 4, 16) "}", 16);
	assert_damage_is_survived(alphabet, 12);
}

CHILD_TEST(a_header_past_the_limits_is_refused_unparsed)
{
	size_t bytes = 3 * MiB;
	char *header = calloc(bytes + 1, 1);

	memset(header, '{', bytes);
	write_by_hand(file_name, header, 0);
	assert_load_fails(LT_ERR_LIMIT, "JSON values is past the limit of 2097152");
	write_file(file_name, (uint64_t[]){ 100000001, '{' }, 16);
	assert_int_equal(truncate(file_name, 200000000), 0);
	assert_load_fails(LT_ERR_LIMIT, "past the limit of 100000000");
	header[MiB] = '\0';
	write_by_hand(file_name, header, 0);
	set_limit(RLIMIT_AS, status_bytes("VmSize") + 64 * MiB);
	assert_load_fails(LT_ERR_MEMORY, "out of memory");
	free(header);
}

CHILD_TEST(saving_over_the_mapped_file_leaves_its_tensors_valid)
{
	lt_tensor *x = random_tensor(LT_SHAPE(100000), LT_F32), *mapped;
	lt_dict *dict;

	assert_ok(save_x(file_name, x));
	dict = lt_mmap_safetensors(file_name, NULL);
	mapped = lt_detach(lt_dict_get(dict, "x"));
	lt_dict_free(dict);
	assert_ok(save_x(file_name, lt_slice(mapped, 0, 5, 7, 1)));
	assert_same(mapped, x);
	assert_same(load_x(file_name, NULL), lt_slice(x, 0, 5, 7, 1));
	assert_int_equal(count_entries("."), 1);
}
