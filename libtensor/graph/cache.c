/* SPDX-License-Identifier: MIT */
/* The cache of graphs by shape: a hash table whose entries are also listed by their last use. */
#include <stdlib.h>
#include <sys/queue.h>

#include "core/hash.h"
#include "core/options.h"
#include "graph/graph.h"
#include "lower/result.h"

#define DEFAULT_ENTRIES 32
#define BUCKETS 256

/* What an input adds to a key. It has no padding, so it can be hashed and compared as bytes. */
struct input_key {
	const struct device *device;
	int64_t dtype, is_quantized, ndim;
	struct {
		int64_t extent, stride;
	} axes[LT_MAX_RANK];
};

/* A key as the caller gives it. */
struct query {
	lt_tensor *const *inputs;
	size_t input_count;
	const void *key;
	size_t key_bytes;
	uint64_t hash;
};

struct entry {
	LIST_ENTRY(entry) in_bucket;
	TAILQ_ENTRY(entry) by_use;
	lt_graph *graph; /* The entry holds a reference, unless this is NULL. */
	uint64_t tag, hash;
	size_t bytes; /* what the entry counts towards `max_bytes` */
	size_t input_count, key_bytes;
	struct input_key inputs[]; /* The caller's bytes follow these. */
};

TAILQ_HEAD(entries, entry);

struct lt_graph_cache {
	lt_graph_cache_options options;
	pthread_mutex_t lock;  /* guards all the fields below */
	struct entries by_use; /* The least recently used entry is the first. */
	size_t count, bytes;
	LIST_HEAD(, entry) buckets[BUCKETS];
};

/* The stride of an axis of one element is never used, so it is left out of the key. */
static struct input_key key_of(const lt_tensor *x)
{
	const struct view *view = x->view;
	struct input_key key = { device_of(x), view->dtype, x->quantized, view->shape.ndim };

	for (int i = 0; i < view->shape.ndim; i++) {
		key.axes[i].extent = view->shape.dims[i];
		key.axes[i].stride = view->shape.dims[i] > 1 ? view->strides[i] : 0;
	}
	return key;
}

static lt_status check_and_hash(const char *op, struct query *query)
{
	if (check_length(op, "input_count", query->input_count) ||
	    check_length(op, "key_bytes", query->key_bytes) ||
	    (query->input_count && invalid_pointer(op, "inputs", query->inputs)) ||
	    (query->key_bytes && invalid_pointer(op, "key", query->key)))
		return failed();
	query->hash = hash_bytes(query->key, query->key_bytes);
	for (size_t i = 0; i < query->input_count; i++) {
		struct input_key key;

		if (invalid_pointer(op, "inputs", query->inputs[i]))
			return failed();
		key = key_of(query->inputs[i]);
		query->hash =
			31 * query->hash + hash_bytes(&key, offsetof(struct input_key, axes) +
								    key.ndim * sizeof(*key.axes));
	}
	return LT_OK;
}

static bool matches(const struct entry *entry, const struct query *query)
{
	if (entry->hash != query->hash || entry->input_count != query->input_count ||
	    entry->key_bytes != query->key_bytes)
		return false;
	for (size_t i = 0; i < query->input_count; i++) {
		struct input_key key = key_of(query->inputs[i]);

		if (memcmp(&key, &entry->inputs[i], sizeof(key)) != 0)
			return false;
	}
	return !query->key_bytes ||
	       !memcmp(entry->inputs + entry->input_count, query->key, query->key_bytes);
}

static struct entry *look_up(const lt_graph_cache *cache, const struct query *query)
{
	struct entry *entry = LIST_FIRST(&cache->buckets[query->hash % BUCKETS]);

	while (entry && !matches(entry, query))
		entry = LIST_NEXT(entry, in_bucket);
	return entry;
}

static size_t graph_bytes(const lt_graph *graph)
{
	size_t bytes = sizeof(*graph) + graph->value_count * sizeof(struct value);

	FOR_EACH_STEP(step, graph)
		bytes += sizeof(*step) + operand_count(step) * sizeof(struct operand) +
			 (step->program ? sizeof(*step->program) : 0);
	return bytes + graph_arena_bytes(graph);
}

static struct entry *new_entry(const char *op, const struct query *query, lt_graph *graph,
			       uint64_t tag)
{
	size_t bytes = sizeof(struct entry) + query->input_count * sizeof(struct input_key) +
		       query->key_bytes;
	struct entry *entry = malloc(bytes);

	if (!entry)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	*entry = (struct entry){ .graph = graph_retain(graph),
				 .tag = tag,
				 .hash = query->hash,
				 .bytes = bytes + (graph ? graph_bytes(graph) : 0),
				 .input_count = query->input_count,
				 .key_bytes = query->key_bytes };
	for (size_t i = 0; i < query->input_count; i++)
		entry->inputs[i] = key_of(query->inputs[i]);
	if (query->key_bytes)
		memcpy(entry->inputs + entry->input_count, query->key, query->key_bytes);
	return entry;
}

static void insert(lt_graph_cache *cache, struct entry *entry)
{
	LIST_INSERT_HEAD(&cache->buckets[entry->hash % BUCKETS], entry, in_bucket);
	TAILQ_INSERT_TAIL(&cache->by_use, entry, by_use);
	cache->count++;
	cache->bytes += entry->bytes;
}

static void evict(lt_graph_cache *cache, struct entry *entry, struct entries *evicted)
{
	LIST_REMOVE(entry, in_bucket);
	TAILQ_REMOVE(&cache->by_use, entry, by_use);
	TAILQ_INSERT_TAIL(evicted, entry, by_use);
	cache->count--;
	cache->bytes -= entry->bytes;
}

/* The lock must not be held: freeing a graph can wait for a GPU, and run the program's deleters. */
static void free_entries(const lt_graph_cache *cache, const struct entries *entries)
{
	for (struct entry *entry = TAILQ_FIRST(entries), *next; entry; entry = next) {
		next = TAILQ_NEXT(entry, by_use);
		lt_graph_free(entry->graph);
		if (cache->options.on_evict)
			cache->options.on_evict(entry->tag, cache->options.context);
		free(entry);
	}
}

lt_graph_cache *lt_graph_cache_new(const lt_graph_cache_options *options)
{
	const char *op = "graph_cache_new";
	lt_graph_cache_options known = { 0 };
	lt_graph_cache *cache;

	if (READ_OPTIONS(op, &known, options))
		return NULL;
	cache = calloc(1, sizeof(*cache));
	if (!cache)
		return fail_null(LT_ERR_MEMORY, op, "out of memory");
	known.max_entries = known.max_entries ?: DEFAULT_ENTRIES;
	known.max_bytes = known.max_bytes ?: SIZE_MAX;
	cache->options = known;
	pthread_mutex_init(&cache->lock, NULL);
	TAILQ_INIT(&cache->by_use);
	return cache;
}

void lt_graph_cache_free(lt_graph_cache *cache)
{
	if (!cache)
		return;
	free_entries(cache, &cache->by_use);
	free(cache);
}

lt_status lt_graph_cache_put(lt_graph_cache *cache, lt_tensor *const *inputs, size_t input_count,
			     const void *key, size_t key_bytes, lt_graph *graph, uint64_t tag)
{
	const char *op = "graph_cache_put";
	struct query query = { inputs, input_count, key, key_bytes };
	struct entries evicted = TAILQ_HEAD_INITIALIZER(evicted);
	struct entry *entry, *old;

	if (INVALID_ARG(op, cache) || (!graph && INVALID_ARG(op, graph)) ||
	    check_and_hash(op, &query))
		return failed();
	entry = new_entry(op, &query, graph == LT_NO_GRAPH ? NULL : graph, tag);
	if (!entry)
		return failed();

	pthread_mutex_lock(&cache->lock);
	old = look_up(cache, &query);
	if (old)
		evict(cache, old, &evicted);
	insert(cache, entry);
	if (entry->bytes > cache->options.max_bytes)
		evict(cache, entry, &evicted);
	while (cache->count > cache->options.max_entries || cache->bytes > cache->options.max_bytes)
		evict(cache, TAILQ_FIRST(&cache->by_use), &evicted);
	pthread_mutex_unlock(&cache->lock);

	free_entries(cache, &evicted);
	return LT_OK;
}

lt_status lt_graph_cache_find(lt_graph_cache *cache, lt_tensor *const *inputs, size_t input_count,
			      const void *key, size_t key_bytes, lt_graph **graph, uint64_t *tag)
{
	const char *op = "graph_cache_find";
	struct query query = { inputs, input_count, key, key_bytes };
	struct entry *entry;

	if (INVALID_ARG(op, graph))
		return failed();
	*graph = NULL;
	if (INVALID_ARG(op, cache) || check_and_hash(op, &query))
		return failed();

	pthread_mutex_lock(&cache->lock);
	entry = look_up(cache, &query);
	if (entry) {
		TAILQ_REMOVE(&cache->by_use, entry, by_use);
		TAILQ_INSERT_TAIL(&cache->by_use, entry, by_use);
		*graph = graph_retain(entry->graph);
	}
	if (tag)
		*tag = entry ? entry->tag : 0;
	pthread_mutex_unlock(&cache->lock);
	return LT_OK;
}

lt_status lt_graph_cache_get_info(lt_graph_cache *cache, lt_graph_cache_info *info)
{
	const char *op = "graph_cache_get_info";
	lt_graph_cache_info known;

	if (INVALID_ARG(op, cache))
		return failed();
	pthread_mutex_lock(&cache->lock);
	known = (lt_graph_cache_info){ sizeof(known), cache->count, cache->bytes };
	pthread_mutex_unlock(&cache->lock);
	return WRITE_ANSWER(op, info, &known);
}
