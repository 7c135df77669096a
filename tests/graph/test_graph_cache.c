/* SPDX-License-Identifier: MIT */
/* The cache of graphs: what tells keys apart, what is evicted, and use by many threads. */
#include <string.h>

#include "support.h"

static lt_tensor *ones(int64_t count)
{
	return lt_ones(LT_SHAPE(count), LT_F32, NULL);
}

/* The graph gives factor * sum(x). It has a temporary as large as `x`. */
static lt_graph *capture_scaled_sum(const lt_tensor *x, double factor)
{
	lt_tensor *y;

	lt_capture_begin();
	y = lt_cumsum(lt_capture_input_like(x), 0, false);
	y = lt_mul(lt_max(y, LT_ALL_AXES, false), lt_float(factor));
	return lt_capture_end(&y, 1);
}

static void put(lt_graph_cache *cache, lt_tensor *x, uint64_t tag)
{
	lt_graph *graph = capture_scaled_sum(x, (double)tag);

	assert_ok(lt_graph_cache_put(cache, &x, 1, NULL, 0, graph, tag));
	lt_graph_free(graph);
}

static uint64_t tag_for(lt_graph_cache *cache, lt_tensor *const *inputs, size_t count,
			const char *key)
{
	uint64_t tag = UINT64_MAX;
	lt_graph *graph;

	assert_ok(lt_graph_cache_find(cache, inputs, count, key, strlen(key), &graph, &tag));
	lt_graph_free(graph);
	return tag;
}

static uint64_t tag_of(lt_graph_cache *cache, lt_tensor *x)
{
	return tag_for(cache, &x, 1, "");
}

static lt_graph_cache_info info_of(lt_graph_cache *cache)
{
	lt_graph_cache_info info = { sizeof(info) };

	assert_ok(lt_graph_cache_get_info(cache, &info));
	return info;
}

/* Appends the tag, which is one digit, to a number. */
static void note_eviction(uint64_t tag, void *digits)
{
	*(uint64_t *)digits = *(uint64_t *)digits * 10 + tag;
}

TEST(a_graph_that_was_found_outlives_the_cache)
{
	lt_graph_cache *cache = lt_graph_cache_new(NULL);
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(3), 1, 2, 3), *y;
	lt_graph *graph = LT_NO_GRAPH;

	assert_ok(lt_graph_cache_find(cache, &x, 1, NULL, 0, &graph, NULL));
	assert_null(graph);
	put(cache, ones(3), 2);
	assert_ok(lt_graph_cache_find(cache, &x, 1, NULL, 0, &graph, NULL));
	lt_graph_cache_free(cache);
	assert_ok(lt_graph_run(graph, &x, 1, &y, 1));
	assert_values(y, 12);
	lt_graph_free(graph);
}

TEST(each_part_of_a_key_tells_entries_apart)
{
	lt_graph_cache *cache = lt_graph_cache_new(NULL);
	lt_tensor *square = lt_ones(LT_SHAPE(2, 2), LT_F32, NULL), *flat = ones(4);
	const struct {
		lt_tensor *inputs[2];
		size_t count;
		const char *key;
	} keys[] = {
		{ { NULL }, 0, "" },
		{ { square }, 1, "" },
		{ { square }, 1, "a" },
		{ { square }, 1, "b" },
		{ { square }, 1, "ab" },
		{ { flat }, 1, "" },
		{ { lt_unsqueeze(flat, LT_AXES(1)) }, 1, "" },
		{ { lt_transpose(square, 0, 1) }, 1, "" },
		{ { lt_cast(square, LT_I8) }, 1, "" },
		{ { lt_quantize(square, lt_float(1), LT_NONE, 0) }, 1, "" },
		{ { lt_to_device(square, "fake") }, 1, "" },
		{ { square, flat }, 2, "" },
		{ { flat, square }, 2, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		assert_ok(lt_graph_cache_put(cache, keys[i].inputs, keys[i].count, keys[i].key,
					     strlen(keys[i].key), LT_NO_GRAPH, i + 1));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		assert_int_equal(tag_for(cache, keys[i].inputs, keys[i].count, keys[i].key), i + 1);
	/* An offset, and the stride of an axis of one element, make no difference to a graph. */
	assert_int_equal(tag_of(cache, lt_slice(ones(9), 0, 5, 9, 1)), 6);
	assert_int_equal(tag_of(cache, lt_transpose(lt_ones(LT_SHAPE(1, 4), LT_F32, NULL), 0, 1)),
			 7);
	lt_graph_cache_free(cache);
}

TEST(the_least_recently_used_entry_is_evicted)
{
	uint64_t evicted = 0;
	lt_graph_cache *cache = lt_graph_cache_new(
		LT_GRAPH_CACHE(.max_entries = 2, .on_evict = note_eviction, .context = &evicted));

	put(cache, ones(1), 1);
	put(cache, ones(2), 2);
	assert_int_equal(tag_of(cache, ones(1)), 1);
	put(cache, ones(3), 3);
	assert_int_equal(evicted, 2);
	assert_int_equal(tag_of(cache, ones(2)), 0);

	put(cache, ones(3), 4);
	assert_int_equal(evicted, 23);
	assert_int_equal(tag_of(cache, ones(3)), 4);
	assert_int_equal(info_of(cache).entries, 2);
	lt_graph_cache_free(cache);
	assert_int_equal(evicted, 2314);
}

TEST(the_entries_stay_within_their_bytes)
{
	const int64_t mebibyte = (1 << 20) / sizeof(float);
	uint64_t evicted = 0;
	lt_graph_cache *cache =
		lt_graph_cache_new(LT_GRAPH_CACHE(.max_bytes = 4 << 20, .on_evict = note_eviction,
						  .context = &evicted));

	for (int i = 1; i <= 3; i++)
		put(cache, ones(mebibyte + i), i);
	assert_int_equal(evicted, 0);
	put(cache, ones(2 * mebibyte), 4);
	assert_int_equal(evicted, 12);
	/* An entry that could never fit costs the others nothing. */
	put(cache, ones(4 * mebibyte), 5);
	assert_int_equal(evicted, 125);
	assert_int_equal(info_of(cache).entries, 2);
	assert_in_range(info_of(cache).bytes, 3 << 20, 4 << 20);
	lt_graph_cache_free(cache);
}

TEST(a_failed_capture_keeps_its_error_and_the_old_entry)
{
	lt_graph_cache *cache = lt_graph_cache_new(NULL);
	lt_tensor *x = ones(2);

	put(cache, x, 1);
	assert_fails(lt_graph_cache_put(cache, &x, 1, NULL, 0, lt_capture_end(&x, 1), 2),
		     LT_ERR_STATE, "not capturing");
	assert_int_equal(tag_of(cache, x), 1);
	lt_graph_cache_free(cache);
}

/* Returns NULL if each run gave the right sum, though other threads were evicting its graph. */
static void *run_many_shapes(void *cache)
{
	bool is_right = true;

	for (int i = 0; is_right && i < 200; i++) {
		lt_scope scope = lt_scope_open();
		lt_tensor *x = ones(1 + i * i % 7), *y = NULL;
		lt_graph *graph;
		float sum;

		is_right = !lt_graph_cache_find(cache, &x, 1, NULL, 0, &graph, NULL);
		if (is_right && !graph) {
			graph = capture_scaled_sum(x, 1);
			is_right = !lt_graph_cache_put(cache, &x, 1, NULL, 0, graph, 0);
		}
		is_right = is_right && !lt_graph_run(graph, &x, 1, &y, 1) &&
			   !lt_item(y, LT_F32, &sum) && sum == (float)lt_numel(x);
		lt_graph_free(graph);
		lt_scope_close(scope);
	}
	return is_right ? NULL : cache;
}

TEST(threads_share_a_cache_that_is_too_small)
{
	lt_graph_cache *cache = lt_graph_cache_new(LT_GRAPH_CACHE(.max_entries = 3));

	run_on_threads(4, run_many_shapes, cache);
	assert_int_equal(info_of(cache).entries, 3);
	lt_graph_cache_free(cache);
}
