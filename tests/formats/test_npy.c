/* SPDX-License-Identifier: MIT */
/* Loading and saving npy. test_files.c has what holds for every format. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"

const char *file_name = "x.npy";

#define HEADER(descr, fortran_order, shape) \
	"{'descr': " descr ", 'fortran_order': " #fortran_order ", 'shape': " shape ", }"

static const int16_t six[] = { 1, 2, 3, 4, 5, -6 };

static void write_by_hand(int version, const char *header, const void *data, size_t bytes)
{
	uint32_t length = strlen(header);
	FILE *file;

	/* Tensors may still map the old file, so it is not overwritten. */
	unlink(file_name);
	file = fopen(file_name, "w");
	fprintf(file, "\x93NUMPY%c%c", version, 0);
	fwrite(&length, version == 1 ? 2 : 4, 1, file);
	fputs(header, file);
	fwrite(data, 1, bytes, file);
	assert_int_equal(fclose(file), 0);
}

static lt_tensor *load(void)
{
	return lt_load_npy(file_name, NULL);
}

CHILD_TEST(every_version_loads_at_any_alignment)
{
	char header[128];

	for (int i = 0; i < 3 * 2; i++) {
		snprintf(header, sizeof(header), "%s%*s\n", HEADER("'<i2'", False, "(2, 3)"), i % 2,
			 "");
		write_by_hand(1 + i / 2, header, six, sizeof(six));
		assert_same(load(), TENSOR(LT_I16, LT_SHAPE(2, 3), 1, 2, 3, 4, 5, -6));
	}
}

CHILD_TEST(fortran_order_puts_the_first_axis_innermost)
{
	write_by_hand(1, HEADER("'<i2'", True, "(2, 1, 3)"), six, sizeof(six));
	assert_same(load(), TENSOR(LT_I16, LT_SHAPE(2, 1, 3), 1, 3, 5, 2, 4, -6));
	write_by_hand(1, HEADER("'<i2'", True, "()"), six, 2);
	assert_same(load(), TENSOR(LT_I16, LT_SHAPE_0D, 1));
}

CHILD_TEST(big_endian_loads_and_leaves_the_file_as_it_is)
{
	const uint8_t data[] = { 0x40, 0x08, 0, 0, 0, 0, 0, 0 };
	lt_tensor *before;

	write_by_hand(1, HEADER("'>f8'", False, "()"), data, 8);
	before = contents_of(file_name);
	assert_same(load(), TENSOR(LT_F64, LT_SHAPE_0D, 3));
	assert_same(contents_of(file_name), before);
	write_by_hand(2, HEADER("'>f4'", False, "(2,)"), data, 8);
	assert_same(load(), TENSOR(LT_F32, LT_SHAPE(2), 2.125, 0));
	write_by_hand(3, HEADER("'>u2'", True, "(2, 2)"), data, 8);
	assert_same(load(), TENSOR(LT_U16, LT_SHAPE(2, 2), 0x4008, 0, 0, 0));
}

CHILD_TEST(other_writers_spell_the_header_otherwise)
{
	static const char *const headers[] = {
		"{\"shape\":(2,3),\"descr\":\"<i2\",\"fortran_order\":False}",
		" { 'descr' : '=i2' ,\r\n\t'fortran_order' : False , 'shape' : ( 2 , 3 , ) } \n",
		HEADER("'i2'", False, "(2L, 3L)"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		write_by_hand(1, headers[i], six, sizeof(six));
		assert_same(load(), TENSOR(LT_I16, LT_SHAPE(2, 3), 1, 2, 3, 4, 5, -6));
	}
}

CHILD_TEST(a_saved_file_has_exactly_these_bytes)
{
	char header[128];
	lt_tensor *expected;

	snprintf(header, sizeof(header), "%-117s\n", HEADER("'<i2'", False, "(6,)"));
	write_by_hand(1, header, six, sizeof(six));
	expected = contents_of(file_name);
	assert_ok(lt_save_npy(file_name, TENSOR(LT_I16, LT_SHAPE(6), 1, 2, 3, 4, 5, -6)));
	assert_same(contents_of(file_name), expected);
}

CHILD_TEST(any_dtype_shape_layout_name_and_device_round_trips)
{
	const char *path = "mes données/é à ü.npy";

	assert_int_equal(mkdir("mes données", 0700), 0);
	for (int i = 0; i < 60; i++) {
		lt_dtype dtype = random_dtype();
		lt_shape shape = i % 10 ? random_shape(0, 4, 0, 5) : random_shape(16, 16, 1, 1);
		lt_tensor *x = random_tensor(shape, dtype == LT_BF16 ? LT_F16 : dtype);
		const char *device = i % 3 ? "cpu" : "reference";
		lt_tensor *loaded;

		assert_ok(lt_save_npy(path, i % 10 ? random_layout(x) : x));
		loaded = lt_load_npy(path, LT_PLACE(.device = device));
		assert_same(loaded, x);
		assert_string_equal(lt_device_of(loaded), device);
	}
}

CHILD_TEST(aligned_data_is_mapped_privately_and_outlives_a_save_over_it)
{
	lt_tensor *x = random_tensor(LT_SHAPE(100000), LT_I32), *mapped;
	size_t before;

	assert_ok(lt_save_npy(file_name, x));
	before = stats_of("cpu").used_bytes;
	mapped = lt_mmap_npy(file_name, NULL);
	assert_int_equal(stats_of("cpu").used_bytes, before);
	assert_ok(lt_neg_(lt_mmap_npy(file_name, NULL)));
	assert_same(load(), x);
	assert_ok(lt_save_npy(file_name, lt_slice(mapped, 0, 5, 7, 1)));
	assert_same(mapped, x);
	assert_same(load(), lt_slice(x, 0, 5, 7, 1));
}

CHILD_TEST(a_bad_header_is_an_error_that_says_what_is_wrong)
{
	static const struct {
		const char *header;
		lt_status status;
		const char *cause;
	} cases[] = {
		{ HEADER("'<c8'", False, "(1,)"), LT_ERR_DTYPE, "complex" },
		{ HEADER("'|O'", False, "(1,)"), LT_ERR_DTYPE, "pickled" },
		{ HEADER("'<U3'", False, "(1,)"), LT_ERR_DTYPE, "strings" },
		{ HEADER("'<M8[ns]'", False, "(1,)"), LT_ERR_DTYPE, "dates" },
		{ HEADER("'<f16'", False, "(1,)"), LT_ERR_DTYPE, "'<f16'" },
		{ HEADER("''", False, "(1,)"), LT_ERR_DTYPE, "''" },
		{ HEADER("[('a', '<i4')]", False, "(3,)"), LT_ERR_DTYPE, "records" },
		{ HEADER("'<i2'", 0, "(6,)"), LT_ERR_FORMAT, "True or False" },
		{ HEADER("'<i2'", False, "(-6,)"), LT_ERR_FORMAT, "whole number" },
		{ HEADER("'<i2'", False, "(6.0,)"), LT_ERR_FORMAT, "expected )" },
		{ HEADER("'<i2'", False, "(5,)"), LT_ERR_FORMAT, "2 stray bytes" },
		{ HEADER("'<i2'", False, "(1099511627776,)"), LT_ERR_FORMAT, "cut off" },
		{ HEADER("'<i2'", False, "(4294967296, 4294967296)"), LT_ERR_LIMIT, "limit" },
		{ HEADER("'<i2'", False, "(18446744073709551622,)"), LT_ERR_LIMIT, "limit" },
		{ HEADER("'<i2'", False, "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,6)"), LT_ERR_LIMIT,
		  "rank" },
		{ HEADER("'<i2'", False, "(6,)") "x", LT_ERR_FORMAT, "only spaces" },
		{ "{'descr': '<i2', 'shape': (6,)}", LT_ERR_FORMAT, "lacks 'fortran_order'" },
		{ "{'shape': (6,), 'shape': (6,)}", LT_ERR_FORMAT, "twice" },
		{ "{'descr': '<i2", LT_ERR_FORMAT, "a string" },
		{ "", LT_ERR_FORMAT, "expected {" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_by_hand(1, cases[i].header, six, sizeof(six));
		assert_load_fails(cases[i].status, cases[i].cause);
	}
	write_by_hand(4, HEADER("'<i2'", False, "(6,)"), six, sizeof(six));
	assert_load_fails(LT_ERR_FORMAT, "version 4.0");
	write_by_hand(1, HEADER("'<i2'", False, "(0,)"), "\x93NUMPY\1\0", 8);
	assert_load_fails(LT_ERR_FORMAT, "several arrays");
	write_file(file_name, "\x93NUMPY\2\0\1\0\x10\0", 12);
	assert_load_fails(LT_ERR_LIMIT, "past the limit of 1048576");
}

CHILD_TEST(a_damaged_header_loads_or_fails_cleanly)
{
	static const char alphabet[] = "0123456789-,:(){}[]'\" <>L\xff";

	write_by_hand(1, HEADER("'<i2'", False, "(2, 3)"), six, sizeof(six));
	assert_damage_is_survived(alphabet, sizeof(six));
}

CHILD_TEST(a_refused_save_leaves_the_old_file)
{
	assert_ok(lt_save_npy(file_name, lt_int(1)));
	assert_fails(lt_save_npy(file_name, lt_ones(LT_SHAPE(2), LT_BF16, NULL)), LT_ERR_DTYPE,
		     "npy has no bf16");
	assert_fails(
		lt_save_npy(file_name, lt_ones(LT_SHAPE(2), LT_F32, LT_PLACE(.device = "fake"))),
		LT_ERR_DEVICE, file_name);
	assert_int_equal(count_entries("."), 1);
	assert_values(load(), 1);
}

CHILD_TEST(tensors_are_read_from_any_offsets_of_an_open_file)
{
	const lt_placement *host = LT_PLACE(.device = "cpu");
	lt_tensor *parts[] = { lt_zeros(LT_SHAPE(2), LT_I16, host),
			       lt_zeros(LT_SHAPE(2, 2), LT_I16, host) };
	int fd;

	write_by_hand(1, "", six, sizeof(six));
	fd = open(file_name, O_RDONLY | O_CLOEXEC);
	assert_ok(lt_read_into(fd, parts, (int64_t[]){ 18, 10 }, 2));
	assert_values(parts[0], 5, -6);
	assert_values(parts[1], 1, 2, 3, 4);
	assert_fails(lt_read_into(fd, parts, &(int64_t){ 19 }, 1), LT_ERR_ARGUMENT,
		     "outside the 22 bytes");
	assert_fails(lt_read_into(fd, &(lt_tensor *){ lt_t(parts[1]) }, &(int64_t){ 0 }, 1),
		     LT_ERR_ARGUMENT, "contiguous");
	assert_ok(lt_freeze(parts[0]));
	assert_fails(lt_read_into(fd, parts, &(int64_t){ 0 }, 1), LT_ERR_STATE, "read-only");
	close(fd);
}
