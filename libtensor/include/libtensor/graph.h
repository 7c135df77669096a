/* SPDX-License-Identifier: MIT */
/* Graphs: calls that are captured once, optimized, and then run on new inputs. */
#ifndef LIBTENSOR_GRAPH_H
#define LIBTENSOR_GRAPH_H

#include <libtensor/device.h>
#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/*
 *   lt_capture_begin();
 *   lt_tensor *x = lt_capture_input(LT_SHAPE(64, 784), LT_F32, NULL);
 *   lt_tensor *y = lt_relu(lt_linear(x, weight, bias));
 *   lt_graph *graph = lt_capture_end(&y, 1);
 *   ...
 *   lt_graph_run(graph, &batch, 1, &result, 1);
 *
 * During a capture, the calling thread's ops are recorded and not run, including lt_backward() and
 * optimizers' steps. It is an error to read any tensor's values meanwhile. A run gives the same
 * bits as the calls would: it reads and writes the tensors from before the capture in place, draws
 * new random numbers, and takes the optimizer's next step at its current learning rate. The capture
 * fixes which leaves get gradients, and so which parameters that step updates.
 *
 * A capture is also a scope. The tensors made in it never have values, even if they are kept; so a
 * gradient that is wanted afterwards must be one of the outputs. Clear the leaves' gradients before
 * a captured lt_backward(), and again before they are used outside the capture; it is an
 * error not to. A step on gradients from before the capture fails once they have been replaced.
 */
typedef struct lt_graph lt_graph;

#define LT_MAX_GRAPH_TENSORS 256 /* inputs and outputs together */

LT_API lt_status lt_capture_begin(void);
LT_API bool lt_is_capturing(void);

/*
 * Pauses or resumes this thread's capture, and returns the old setting; without a capture it does
 * nothing. During a pause, ops run at once and values can be read, except those of tensors that
 * were made in the capture. A tensor that is made meanwhile counts as one from before the capture.
 */
LT_API bool lt_set_capture_paused(bool paused);

/*
 * Returns a row-major placeholder for the graph's next input. If the captured ops write to it, each
 * run writes to the tensor that the caller passes.
 */
LT_API lt_tensor *lt_capture_input(lt_shape shape, lt_dtype dtype, const lt_placement *place);

/*
 * Works like lt_capture_input(), with the shape, dtype, device and strides of `x`. Use it for an
 * input that is transposed, sliced or expanded: a run then reads the input without a copy, and a
 * matrix product sums it in the same order as outside a graph.
 */
LT_API lt_tensor *lt_capture_input_like(const lt_tensor *x);

/* lt_capture_end() ends the capture even if it fails, for example because an output is NULL. */
LT_API lt_graph *lt_capture_end(lt_tensor *const *outputs, size_t count);
LT_API void lt_capture_cancel(void);

/* Queued runs still finish. The graph holds the tensors, optimizers and generators that it uses. */
LT_API void lt_graph_free(lt_graph *graph);

/*
 * Runs the graph as one op on the current stream. The inputs must have the captured shapes, dtypes
 * and devices, and are copied unless they have the captured strides. The outputs are new row-major
 * tensors with no history, or NULL after a failure. Any number of threads and streams may run a
 * graph at once, unless it writes to tensors from before the capture, as an optimizer's step does.
 *
 * Work that leads to no output, no such write and no host call is dropped, and so cannot fail. A
 * run stops at its first failure, and does not undo the writes that it has made.
 */
LT_API lt_status lt_graph_run(lt_graph *graph, lt_tensor *const *inputs, size_t input_count,
			      lt_tensor **outputs, size_t output_count);

/*
 * Works like lt_graph_run(), but writes into the caller's `outputs`. They must be contiguous, and
 * overlap nothing else that the graph uses.
 */
LT_API lt_status lt_graph_run_into(lt_graph *graph, lt_tensor *const *inputs, size_t input_count,
				   lt_tensor *const *outputs, size_t output_count);

typedef struct lt_graph_info {
	size_t size; /* set by the caller, to sizeof(lt_graph_info) */
	size_t input_count, output_count;
	size_t captured_commands, commands; /* before and after optimizing */
	size_t arena_bytes;		    /* the memory for one run's temporaries */
} lt_graph_info;

LT_API lt_status lt_graph_get_info(const lt_graph *graph, lt_graph_info *info);

/* Writes a drawing of the graph to a file, in Graphviz's DOT language. */
LT_API lt_status lt_graph_save_dot(const char *path, const lt_graph *graph);

/*
 * A graph has fixed shapes, so a program whose shapes vary keeps one for each in a cache. An
 * entry's key is the shapes, strides, dtypes and devices of the inputs, and `key_bytes` bytes that
 * stand for whatever else the graph depends on; there may be none. When the cache is over a bound,
 * it evicts the entries that were used least recently. Any number of threads may use a cache at
 * once.
 */
typedef struct lt_graph_cache lt_graph_cache;

/*
 * This is called once for each entry that is evicted, replaced, or freed with its cache, on the
 * thread whose call did so. It lets a program drop what it keeps under the entry's tag.
 */
typedef void lt_evict_callback(uint64_t tag, void *context);

typedef struct lt_graph_cache_options {
	size_t size;
	size_t max_entries; /* 32 by default */
	/*
	 * There is no bound by default. An entry's size counts its key, its graph's commands and
	 * `arena_bytes`, but not the tensors from before the capture, such as weights, which graphs
	 * share.
	 */
	size_t max_bytes;
	lt_evict_callback *on_evict;
	void *context;
} lt_graph_cache_options;

#define LT_GRAPH_CACHE(...) LT_OPTIONS(lt_graph_cache_options, __VA_ARGS__)
#define LT_NO_GRAPH ((lt_graph *)LT_NONE)

LT_API lt_graph_cache *lt_graph_cache_new(const lt_graph_cache_options *options);
LT_API void lt_graph_cache_free(lt_graph_cache *cache);

/*
 * Adds an entry, in place of any that has the same key. The cache takes a reference of its own to
 * `graph`, so the caller still frees it. `graph` may be LT_NO_GRAPH, for a key that has none; `tag`
 * is any number of the caller's. An entry that alone is over `max_bytes` is evicted at once.
 */
LT_API lt_status lt_graph_cache_put(lt_graph_cache *cache, lt_tensor *const *inputs,
				    size_t input_count, const void *key, size_t key_bytes,
				    lt_graph *graph, uint64_t tag);

/*
 * Sets `*graph` to a new reference to the entry's graph, which the caller frees, and `*tag` to its
 * tag, unless `tag` is NULL. A miss is not an error: it gives NULL and 0. This allocates nothing.
 */
LT_API lt_status lt_graph_cache_find(lt_graph_cache *cache, lt_tensor *const *inputs,
				     size_t input_count, const void *key, size_t key_bytes,
				     lt_graph **graph, uint64_t *tag);

typedef struct lt_graph_cache_info {
	size_t size; /* set by the caller, to sizeof(lt_graph_cache_info) */
	size_t entries, bytes;
} lt_graph_cache_info;

LT_API lt_status lt_graph_cache_get_info(lt_graph_cache *cache, lt_graph_cache_info *info);

LT_END_DECLS

#endif
