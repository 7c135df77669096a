/* SPDX-License-Identifier: MIT */
/* Dicts of named tensors. */
#include <stdio.h>

#include "support.h"

TEST(entries_keep_the_order_in_which_they_were_first_set)
{
	lt_dict *dict = lt_dict_new();

	assert_ok(lt_dict_set(dict, "b", lt_int(1)));
	assert_ok(lt_dict_set(dict, "", lt_int(2)));
	assert_ok(lt_dict_set(dict, "b", lt_float(0.5)));
	assert_int_equal(lt_dict_count(dict), 2);
	assert_string_equal(lt_dict_name(dict, 0), "b");
	assert_string_equal(lt_dict_name(dict, 1), "");
	assert_values(lt_dict_get(dict, "b"), 0.5);
	assert_values(lt_dict_get(dict, ""), 2);
	lt_dict_free(dict);
}

TEST(a_dict_holds_a_tensor_until_it_is_replaced_or_freed)
{
	lt_scope scope = lt_scope_open();
	lt_dict *dict = lt_dict_new();
	float value = 3;
	atomic_int calls = 0;

	for (const char *const *name = (const char *[]){ "a", "b", NULL }; *name; name++)
		assert_ok(lt_dict_set(
			dict, *name,
			lt_wrap(&value, sizeof(value), LT_SHAPE(1), LT_F32,
				LT_WRAP(.deleter = count_deletion, .context = &calls))));
	lt_scope_close(scope);
	assert_ok(lt_dict_set(dict, lt_dict_name(dict, 0), lt_dict_get(dict, "a")));
	assert_int_equal(calls, 0);
	assert_ok(lt_dict_set(dict, "a", lt_int(0)));
	assert_int_equal(calls, 1);
	assert_values(lt_dict_get(dict, "b"), 3);
	lt_dict_free(dict);
	assert_int_equal(calls, 2);
}

TEST(freeing_a_dict_leaves_the_scope_its_tensor)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);
	lt_dict *dict = lt_dict_new();

	assert_ok(lt_dict_set(dict, "x", x));
	assert_true(lt_is_same(lt_dict_get(dict, "x"), x));
	lt_dict_free(dict);
	assert_values(x, 1, 2);
}

TEST(metadata_is_copied_and_apart_from_the_tensors)
{
	lt_dict *dict = lt_dict_new();
	char text[] = "café";

	assert_ok(lt_dict_set_metadata(dict, "z", "old"));
	assert_ok(lt_dict_set_metadata(dict, "a", ""));
	assert_ok(lt_dict_set_metadata(dict, "z", text));
	text[0] = 'x';
	assert_ok(lt_dict_set_metadata(dict, "z", lt_dict_metadata(dict, "z")));
	assert_int_equal(lt_dict_metadata_count(dict), 2);
	assert_string_equal(lt_dict_metadata_key(dict, 1), "a");
	assert_string_equal(lt_dict_metadata(dict, "z"), "café");
	assert_null(lt_dict_metadata(dict, "unknown"));
	assert_false(lt_dict_has(dict, "z"));
	assert_ok(lt_error_status());
	lt_dict_free(dict);
}

TEST(bad_arguments_are_errors_that_change_nothing)
{
	lt_dict *dict = lt_dict_new();

	assert_refused(lt_dict_get(dict, "fc.bias"), LT_ERR_INDEX, "\"fc.bias\"");
	assert_refused(lt_dict_name(dict, 0), LT_ERR_INDEX, "`position` 0");
	assert_refused(lt_dict_metadata_key(dict, 0), LT_ERR_INDEX, "`position` 0");
	assert_fails(lt_dict_set(dict, "caf\xe9", lt_int(1)), LT_ERR_ARGUMENT,
		     "`name` is not UTF-8");
	assert_fails(lt_dict_set_metadata(dict, "k", "\xff"), LT_ERR_ARGUMENT,
		     "`value` is not UTF-8");
	assert_fails(lt_dict_set_metadata(dict, "\xff", "v"), LT_ERR_ARGUMENT,
		     "`key` is not UTF-8");
	assert_fails(lt_dict_set(dict, "x", LT_NONE), LT_ERR_ARGUMENT, "LT_NONE");
	assert_fails(lt_dict_set(NULL, "x", lt_int(1)), LT_ERR_ARGUMENT, "`dict` is NULL");
	assert_fails(lt_dict_set(dict, "x", lt_dict_get(dict, "y")), LT_ERR_INDEX, "\"y\"");
	assert_int_equal(lt_dict_count(dict) + lt_dict_metadata_count(dict), 0);
	lt_dict_free(dict);
	lt_dict_free(NULL);
}

TEST(a_hundred_thousand_entries_are_all_found)
{
	lt_tensor *values[] = { lt_int(0), lt_int(1), lt_int(2) };
	lt_dict *dict = lt_dict_new();
	char name[32];

	for (int i = 0; i < 100000; i++) {
		snprintf(name, sizeof(name), "layer.%d", i);
		assert_ok(lt_dict_set(dict, name, values[i % 3]));
	}
	for (int i = 0; i < 100000; i++) {
		snprintf(name, sizeof(name), "layer.%d", i);
		assert_string_equal(lt_dict_name(dict, i), name);
		assert_true(lt_is_same(lt_dict_get(dict, name), values[i % 3]));
	}
	lt_dict_free(dict);
}
