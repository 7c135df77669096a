/* SPDX-License-Identifier: MIT */
/*
 * The caching allocator. A request is rounded up to a size class. A large block is a span: a
 * mapping of its own, which waits in the cache when it is free. Small blocks are cut from slabs,
 * which are spans too, and go back to the cache when their last block does.
 *
 * When the cache may not grow, a request borrows the head of a larger cached span. The tail stays
 * cached, and is joined to its head again unless it has been evicted meanwhile.
 */
#include "memory/pool.h"

#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "core/error.h"
#include "memory/cache_policy.h"
#include "memory/pages.h"
#include "memory/size_class.h"

#define SLAB_BYTES (256 * KiB)
#define MAX_SMALL_BYTES (32 * KiB)
#define DEFAULT_CACHE_SHARE 8 /* the cache may hold 1/8 of the RAM */
#define TAIL_BUCKETS 251

/* Under ASan, all but the bytes asked for are poisoned, including the pool's own records. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define RED_ZONE CACHE_LINE
#else
#define RED_ZONE 0
#endif
#define TOUCHES_POISON __attribute__((no_sanitize_address))

/* This header is in the first bytes of a cached span, and of the tail of a borrowed span. */
struct span {
	LIST_ENTRY(span) in_class; /* a tail is in the bucket for its address instead */
	TAILQ_ENTRY(span) by_age;
	size_t bytes;
};

LIST_HEAD(span_list, span);

/* This header is in the first cache line of a slab. A slab is on its list while it has room. */
struct slab {
	LIST_ENTRY(slab) in_class;
	void *free_blocks; /* each free block holds the address of the next */
	size_t cut_bytes;
	size_t live_blocks;
};

struct pool {
	pthread_mutex_t lock;
	bool is_open;
	int node;
	size_t capacity, mapped_bytes, default_cache_limit;
	lt_memory_stats stats;
	TAILQ_HEAD(, span) oldest_first;
	struct span_list spans[CLASS_COUNT], tails[TAIL_BUCKETS];
	LIST_HEAD(, slab) slabs[CLASS_COUNT];
};

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pool pools[1 + MAX_NODES];

TOUCHES_POISON static void cache(struct pool *pool, struct span_list *list, struct span *span,
				 size_t bytes)
{
	span->bytes = bytes;
	LIST_INSERT_HEAD(list, span, in_class);
	TAILQ_INSERT_TAIL(&pool->oldest_first, span, by_age);
	pool->stats.cached_bytes += bytes;
}

TOUCHES_POISON static void uncache(struct pool *pool, struct span *span)
{
	LIST_REMOVE(span, in_class);
	TAILQ_REMOVE(&pool->oldest_first, span, by_age);
	pool->stats.cached_bytes -= span->bytes;
}

static void unmap_span(struct pool *pool, void *span, size_t bytes)
{
	ASAN_UNPOISON_MEMORY_REGION(span, bytes);
	munmap(span, bytes);
	pool->mapped_bytes -= bytes;
}

TOUCHES_POISON static void shrink_cache(struct pool *pool, size_t bytes)
{
	while (pool->stats.cached_bytes > bytes) {
		struct span *span = TAILQ_FIRST(&pool->oldest_first);

		uncache(pool, span);
		unmap_span(pool, span, span->bytes);
	}
}

static void *map_span(struct pool *pool, size_t bytes)
{
	void *span;

	if (bytes > pool->capacity - pool->mapped_bytes)
		return NULL;
	/* A small block finds its slab by rounding its address down. */
	span = pages_map(bytes, bytes == SLAB_BYTES ? SLAB_BYTES : 1);
	if (!span)
		return NULL;
	pool->mapped_bytes += bytes;
	if (pages_bind(span, bytes, pool->node)) {
		unmap_span(pool, span, bytes);
		return NULL;
	}
	ASAN_POISON_MEMORY_REGION(span, bytes);
	pool->stats.system_allocations++;
	return span;
}

static struct span_list *tail_bucket(struct pool *pool, const void *tail)
{
	return &pool->tails[(uintptr_t)tail % TAIL_BUCKETS];
}

/* Returns the head of the smallest cached span that is larger than `class`, or NULL. */
TOUCHES_POISON static void *borrow_span(struct pool *pool, struct size_class class)
{
	/* A slab needs an alignment that other spans lack, and only whole pages can be unmapped. */
	if (class.bytes == SLAB_BYTES || class.bytes % getpagesize())
		return NULL;
	for (size_t index = class.index + 1; index < CLASS_COUNT; index++) {
		struct span *span = LIST_FIRST(&pool->spans[index]);
		void *tail;

		if (!span)
			continue;
		tail = (char *)span + class.bytes;
		uncache(pool, span);
		cache(pool, tail_bucket(pool, tail), tail, span->bytes - class.bytes);
		return span;
	}
	return NULL;
}

/* Takes the tail that begins at `end` out of the cache and returns its size, or 0 if none does. */
TOUCHES_POISON static size_t take_tail(struct pool *pool, const void *end)
{
	struct span *tail;

	LIST_FOREACH(tail, tail_bucket(pool, end), in_class) {
		if (tail == end) {
			uncache(pool, tail);
			return tail->bytes;
		}
	}
	return 0;
}

static void *take_uncached_span(struct pool *pool, struct size_class class)
{
	size_t allowance = cache_allowance(&pool->stats, pool->default_cache_limit, class.bytes);
	void *span = pool->stats.cached_bytes > allowance ? borrow_span(pool, class) : NULL;

	if (span)
		return span;
	shrink_cache(pool, allowance);
	return map_span(pool, class.bytes);
}

TOUCHES_POISON static void *take_span(struct pool *pool, struct size_class class)
{
	struct span *span = LIST_FIRST(&pool->spans[class.index]);

	if (unlikely(!span))
		return take_uncached_span(pool, class);
	uncache(pool, span);
	return span;
}

static void give_span(struct pool *pool, void *span, struct size_class class)
{
	size_t bytes = class.bytes + take_tail(pool, (char *)span + class.bytes);

	if (unlikely(bytes > pool->stats.cache_limit_bytes)) {
		unmap_span(pool, span, bytes);
		return;
	}
	shrink_cache(pool, pool->stats.cache_limit_bytes - bytes);
	cache(pool, &pool->spans[class_of(bytes).index], span, bytes);
}

TOUCHES_POISON static bool slab_is_full(const struct slab *slab, struct size_class class)
{
	return !slab->free_blocks && slab->cut_bytes + class.bytes > SLAB_BYTES;
}

TOUCHES_POISON static void *take_small(struct pool *pool, struct size_class class)
{
	struct slab *slab = LIST_FIRST(&pool->slabs[class.index]);
	void *block;

	if (!slab) {
		slab = take_span(pool, class_of(SLAB_BYTES));
		if (!slab)
			return NULL;
		slab->free_blocks = NULL;
		slab->cut_bytes = CACHE_LINE;
		slab->live_blocks = 0;
		LIST_INSERT_HEAD(&pool->slabs[class.index], slab, in_class);
	}
	block = slab->free_blocks;
	if (block) {
		slab->free_blocks = *(void **)block;
	} else {
		block = (char *)slab + slab->cut_bytes;
		slab->cut_bytes += class.bytes;
	}
	slab->live_blocks++;
	if (slab_is_full(slab, class))
		LIST_REMOVE(slab, in_class);
	return block;
}

TOUCHES_POISON static void give_small(struct pool *pool, void *block, struct size_class class)
{
	void *start = (char *)block - (uintptr_t)block % SLAB_BYTES;
	struct slab *slab = start;

	if (slab_is_full(slab, class))
		LIST_INSERT_HEAD(&pool->slabs[class.index], slab, in_class);
	if (--slab->live_blocks) {
		*(void **)block = slab->free_blocks;
		slab->free_blocks = block;
		return;
	}
	LIST_REMOVE(slab, in_class);
	give_span(pool, start, class_of(SLAB_BYTES));
}

static void *take_block(struct pool *pool, size_t bytes)
{
	struct size_class class = class_of(bytes + RED_ZONE);
	lt_memory_stats *stats = &pool->stats;
	void *block;

	pthread_mutex_lock(&pool->lock);
	block = class.bytes <= MAX_SMALL_BYTES ? take_small(pool, class) : take_span(pool, class);
	if (likely(block)) {
		stats->allocations++;
		stats->used_bytes += class.bytes;
		stats->peak_used_bytes = max64(stats->peak_used_bytes, stats->used_bytes);
		ASAN_UNPOISON_MEMORY_REGION(block, bytes);
	}
	pthread_mutex_unlock(&pool->lock);
	return block;
}

static void for_each_open_pool(void (*visit)(struct pool *pool))
{
	for (struct pool *pool = pools; pool < pools + ARRAY_SIZE(pools); pool++)
		if (pool->is_open)
			visit(pool);
}

void pool_trim_all(void)
{
	pthread_mutex_lock(&pools_lock);
	for_each_open_pool(pool_trim);
	pthread_mutex_unlock(&pools_lock);
}

__attribute__((cold)) static void *take_block_after_trim(struct pool *pool, size_t bytes)
{
	lt_memory_stats stats;
	void *block;

	if (bytes > pool->capacity)
		return fail_null(LT_ERR_MEMORY, NULL,
				 "allocate %s: out of memory: this process can have %s at most",
				 bytes_text(bytes).text, bytes_text(pool->capacity).text);
	pool_trim_all();
	block = take_block(pool, bytes);
	if (block)
		return block;
	pool_get_stats(pool, &stats);
	return fail_null(LT_ERR_MEMORY, NULL, "allocate %s: out of memory, with %s in use",
			 bytes_text(bytes).text, bytes_text(stats.used_bytes).text);
}

void *pool_allocate(struct pool *pool, size_t bytes)
{
	void *block = likely(bytes <= pool->capacity) ? take_block(pool, bytes) : NULL;

	return likely(block) ? block : take_block_after_trim(pool, bytes);
}

void pool_free(struct pool *pool, void *block, size_t bytes)
{
	struct size_class class = class_of(bytes + RED_ZONE);

	if (!block)
		return;
	ASAN_POISON_MEMORY_REGION(block, class.bytes);
	pthread_mutex_lock(&pool->lock);
	pool->stats.used_bytes -= class.bytes;
	if (class.bytes <= MAX_SMALL_BYTES)
		give_small(pool, block, class);
	else
		give_span(pool, block, class);
	pthread_mutex_unlock(&pool->lock);
}

bool pool_gives_own_pages(size_t bytes)
{
	return bytes > MAX_SMALL_BYTES;
}

/*
 * Adds a span that is in use to the pool's totals, and returns false if there is no room. A
 * negative size takes the span out of the totals.
 */
static bool count_span(struct pool *pool, int64_t bytes)
{
	bool fits;

	pthread_mutex_lock(&pool->lock);
	if (pool->mapped_bytes + bytes > pool->capacity)
		shrink_cache(pool, 0);
	fits = pool->mapped_bytes + bytes <= pool->capacity;
	if (fits) {
		pool->mapped_bytes += bytes;
		pool->stats.used_bytes += bytes;
		pool->stats.peak_used_bytes =
			max64(pool->stats.peak_used_bytes, pool->stats.used_bytes);
	}
	pthread_mutex_unlock(&pool->lock);
	return fits;
}

static void unmap_tail(struct pool *pool, void *end)
{
	size_t bytes;

	pthread_mutex_lock(&pool->lock);
	bytes = take_tail(pool, end);
	if (bytes)
		unmap_span(pool, end, bytes);
	pthread_mutex_unlock(&pool->lock);
}

lt_status pool_move(const char *op, struct pool *from, struct pool *to, void *block, size_t bytes)
{
	int64_t span_bytes = (int64_t)class_of(bytes + RED_ZONE).bytes;
	int error;

	if (!count_span(to, span_bytes))
		return fail(LT_ERR_MEMORY, op, "out of memory: the node has no room for %s",
			    bytes_text(bytes).text);
	unmap_tail(from, (char *)block + span_bytes);
	error = pages_move(block, span_bytes, to->node);
	if (error)
		pages_move(block, span_bytes, from->node);
	count_span(error ? to : from, -span_bytes);
	return error ? fail_errno(error, op, "some pages could not be moved") : LT_OK;
}

void pool_get_stats(struct pool *pool, lt_memory_stats *stats)
{
	pthread_mutex_lock(&pool->lock);
	*stats = pool->stats;
	pthread_mutex_unlock(&pool->lock);
}

void pool_trim(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	shrink_cache(pool, 0);
	pthread_mutex_unlock(&pool->lock);
}

void pool_set_cache_limit(struct pool *pool, size_t bytes)
{
	pthread_mutex_lock(&pool->lock);
	pool->stats.cache_limit_bytes = bytes;
	shrink_cache(pool, bytes);
	pthread_mutex_unlock(&pool->lock);
}

struct pool *pool_of_node(int node)
{
	struct pool *pool;

	if (pages_check_node(node))
		return NULL;
	pool = &pools[node - ANY_NODE];
	pthread_mutex_lock(&pools_lock);
	if (!pool->is_open) {
		pthread_mutex_init(&pool->lock, NULL);
		pool->node = node;
		pool->capacity = min64(pages_memory_limit(node), INT64_C(1) << MAX_BLOCK_BITS);
		pool->stats.size = sizeof(pool->stats);
		pool->default_cache_limit = pages_ram_limit(node) / DEFAULT_CACHE_SHARE;
		pool->stats.cache_limit_bytes = pool->default_cache_limit;
		TAILQ_INIT(&pool->oldest_first);
		pool->is_open = true;
	}
	pthread_mutex_unlock(&pools_lock);
	return pool;
}

static void lock_pool(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
}

static void unlock_pool(struct pool *pool)
{
	pthread_mutex_unlock(&pool->lock);
}

static void before_fork(void)
{
	pthread_mutex_lock(&pools_lock);
	for_each_open_pool(lock_pool);
}

static void after_fork(void)
{
	for_each_open_pool(unlock_pool);
	pthread_mutex_unlock(&pools_lock);
}

/*
 * The handler that is registered first runs last before a fork. That is the right order for these
 * locks, since other code takes them while it holds its own.
 */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork);
}
