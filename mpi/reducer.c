/* SPDX-License-Identifier: MIT */
/*
 * Averaging gradients during the backward pass. The buckets are fixed, and every pass sends all of
 * them in the same order, whichever leaves it reaches. So ranks that differ fail, and never wait.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "call.h"
#include "hash.h"
#include "runtime.h"

#define DEFAULT_BUCKET_BYTES ((size_t)25 << 20)

static const char op[] = "mpi_reducer";

struct member {
	lt_mpi_reducer *reducer;
	lt_tensor *leaf;
	bool ends_bucket;

	/* The rest is the state of one pass. */
	bool is_complete;
	bool was_missing; /* This rank has sent zeros in place of a gradient. */
	lt_tensor *sent;  /* the gradient, or its copy in host memory */
};

struct lt_mpi_reducer {
	lt_mpi_comm *comm;
	bool finds_unused, is_enabled, expects_pass;
	bool is_in_pass, is_freed; /* The end of a pass frees a reducer that was freed during it. */
	pthread_t expecting_thread;
	LIST_ENTRY(lt_mpi_reducer) link;
	/* The members are in reverse, which is about the order in which a pass completes them. */
	struct member *unsent, *end, members[];
};

static LIST_HEAD(, lt_mpi_reducer) reducers;
static pthread_mutex_t reducers_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool pass_was_seen; /* This thread's pass has reached some reducer. */

#define FOR_EACH_MEMBER(member, reducer) \
	for (struct member *member = (reducer)->members; member < (reducer)->end; member++)

static struct member *end_of_bucket(struct member *member)
{
	while (!member->ends_bucket)
		member++;
	return member + 1;
}

static bool is_bucket_complete(struct member *first)
{
	for (struct member *member = first, *end = end_of_bucket(first); member < end; member++)
		if (!member->is_complete && lt_requires_grad(member->leaf))
			return false;
	return true;
}

/* Sets `sent`, unless the member has no gradient to send. */
static lt_status take_gradient(struct member *member)
{
	lt_tensor *leaf = member->leaf, *grad;

	if (!lt_requires_grad(leaf) || (!lt_has_grad(leaf) && !member->reducer->finds_unused))
		return LT_OK;
	member->was_missing = !lt_has_grad(leaf);
	/* The gradient of an earlier pass is copied, since the program may hold a view of it. */
	if (!member->is_complete)
		TRY(lt_set_grad(leaf, member->was_missing ? lt_zeros_like(leaf, LT_NO_DTYPE, NULL) :
							    lt_grad(leaf)));
	grad = lt_grad(leaf);
	member->sent = lt_retain(grad && !is_on_host(grad) ? lt_to_device(grad, "cpu") : grad);
	return member->sent ? LT_OK : failed();
}

/* Gradients are dense, and move as they lie in memory, so the ranks' strides must match too. */
static uint64_t hash_with_layout(uint64_t hash, const lt_tensor *x)
{
	for (int i = 0; i < lt_ndim(x); i++) {
		int64_t extent = lt_dim(x, i);

		hash = hash_with(hash_with(hash, extent), extent > 1 ? lt_strides(x)[i] : 0);
	}
	return hash;
}

static lt_status send_bucket(lt_mpi_reducer *reducer, struct member *first, struct member *end)
{
	struct call call = { { op, reducer->comm, lt_dtype_of(first->leaf), .fold = LT_MPI_MEAN },
			     exchange_bucket,
			     ALL_RANKS };
	uint64_t hash = call.exchange.dtype;
	lt_tensor *grads[BUCKET_TENSORS];
	char missing[BUCKET_TENSORS * 12] = "", *text = missing;
	int count = 0;

	for (struct member *member = end; member-- > first;) {
		if (take_gradient(member))
			return call_submit_failure(&call);
		if (!member->sent) {
			text += sprintf(text, " %d", (int)(reducer->end - member - 1));
			continue;
		}
		hash = hash_with_layout(hash, member->sent);
		call.exchange.sizes[count] = lt_nbytes(member->sent);
		call.exchange.bytes += call.exchange.sizes[count];
		grads[count++] = member->sent;
	}
	snprintf(call.signature.text, sizeof(call.signature.text),
		 "the gradients of parameters %d to %d (layout %08x)%s%s%s",
		 (int)(reducer->end - end), (int)(reducer->end - first - 1), (unsigned)(hash >> 32),
		 *missing ? " but for" : "", missing,
		 *missing ? ", which are unused (see `find_unused_parameters`)" : "");
	return call_submit_bucket(&call, grads, count);
}

static lt_status send_next_bucket(lt_mpi_reducer *reducer)
{
	struct member *first = reducer->unsent;

	reducer->unsent = end_of_bucket(first);
	return send_bucket(reducer, first, reducer->unsent);
}

/* Takes the zeros away again from each parameter that no rank has used. */
static lt_status drop_unused(lt_mpi_reducer *reducer)
{
	size_t count = reducer->end - reducer->members;
	lt_tensor *flags = lt_empty(LT_SHAPE(count), LT_BOOL, LT_PLACE(.device = "cpu"));
	bool *missing = malloc(count);
	lt_status status;

	if (!missing)
		return lt_error_set_in(LT_ERR_MEMORY, op, "out of memory");
	for (size_t i = 0; i < count; i++)
		missing[i] = reducer->members[i].was_missing;
	status = lt_copy_in(flags, LT_BOOL, missing, count)		      ?:
			 lt_mpi_all_reduce_(reducer->comm, flags, LT_MPI_MIN) ?:
			 lt_copy_out(flags, LT_BOOL, missing, &count);
	for (size_t i = 0; !status && i < count; i++)
		if (missing[i])
			status = lt_set_grad(reducer->members[i].leaf, LT_NONE);
	free(missing);
	return status;
}

/* After a failure the other ranks still wait for each bucket, and get the error in its place. */
static lt_status finish(lt_mpi_reducer *reducer, lt_status status)
{
	while (!status && reducer->unsent < reducer->end)
		status = send_next_bucket(reducer);
	for (; reducer->unsent < reducer->end; reducer->unsent = end_of_bucket(reducer->unsent))
		call_submit_failure(&(struct call){ { op, reducer->comm }, NULL, ALL_RANKS });
	if (!reducer->comm->is_freed && reducer->comm->background && !lt_is_capturing()) {
		lt_status queued = lt_stream_synchronize(reducer->comm->background);

		status = queued ?: status;
	}
	FOR_EACH_MEMBER(member, reducer)
		if (!status && member->sent && !is_on_host(member->leaf))
			status = lt_copy_(lt_grad(member->leaf), member->sent);
	return status || !reducer->finds_unused ? status : drop_unused(reducer);
}

static lt_status end_pass(lt_status status, void *context)
{
	lt_mpi_reducer *reducer = context;

	status = finish(reducer, status);
	FOR_EACH_MEMBER(member, reducer) {
		lt_release(member->sent);
		*member = (struct member){ reducer, member->leaf, member->ends_bucket };
	}
	reducer->is_in_pass = false;
	if (reducer->is_freed)
		lt_mpi_reducer_free(reducer);
	return status;
}

static lt_status check_can_send(const lt_mpi_reducer *reducer)
{
	TRY(check_usable(op, reducer->comm));
	if (reducer->finds_unused && lt_is_capturing())
		return lt_error_set_in(LT_ERR_STATE, op,
				       "a graph cannot do what `find_unused_parameters` asks");
	return LT_OK;
}

static void begin_pass(lt_mpi_reducer *reducer)
{
	reducer->expects_pass = false;
	reducer->is_in_pass = true;
	reducer->unsent = reducer->members;
}

static lt_status note_complete(lt_tensor *grad, void *context)
{
	struct member *member = context;
	lt_mpi_reducer *reducer = member->reducer;

	/* A frozen leaf keeps its hook, and an older tape may still reach it. */
	if (!reducer->is_enabled || !lt_requires_grad(member->leaf))
		return LT_OK;
	/*
	 * Setting the gradient anew makes the leaf forget that a hook has seen it. So the next pass
	 * adds to it before it calls this hook, which always gets the whole.
	 */
	TRY(lt_set_grad(member->leaf, LT_NONE) ?: lt_share_grad(member->leaf, grad));
	pass_was_seen = true;
	if (!reducer->is_in_pass) {
		TRY(check_can_send(reducer) ?: lt_at_backward_end(end_pass, reducer));
		begin_pass(reducer);
	}
	member->is_complete = true;
	while (reducer->unsent < reducer->end && is_bucket_complete(reducer->unsent))
		TRY(send_next_bucket(reducer));
	return LT_OK;
}

lt_status lt_mpi_reducer_expect_pass(lt_mpi_reducer *reducer)
{
	if (INVALID_ARG("mpi_reducer_expect_pass", reducer))
		return failed();
	/* A pass that recomputes the model's output is the one that was expected. */
	if (!reducer->is_in_pass) {
		reducer->expects_pass = reducer->is_enabled;
		reducer->expecting_thread = pthread_self();
		pass_was_seen = false;
	}
	return LT_OK;
}

/* Begins the pass of a reducer that still expects one, and returns it, or NULL. */
static lt_mpi_reducer *begin_expected_pass(void)
{
	lt_mpi_reducer *reducer;

	pthread_mutex_lock(&reducers_lock);
	LIST_FOREACH(reducer, &reducers, link)
		if (reducer->expects_pass && reducer->is_enabled &&
		    pthread_equal(reducer->expecting_thread, pthread_self()))
			break;
	if (reducer)
		begin_pass(reducer);
	pthread_mutex_unlock(&reducers_lock);
	return reducer;
}

lt_status lt_mpi_after_backward(lt_status status)
{
	lt_mpi_reducer *reducer;

	while (!pass_was_seen && (reducer = begin_expected_pass())) {
		lt_scope scope = lt_scope_open();
		lt_status refusal = check_can_send(reducer);

		if (refusal)
			reducer->unsent = reducer->end;
		status = end_pass(status ?: refusal, reducer);
		lt_scope_close(scope);
	}
	pass_was_seen = false;
	return status;
}

lt_status lt_mpi_reducer_enable(lt_mpi_reducer *reducer, bool enabled)
{
	if (INVALID_ARG("mpi_reducer_enable", reducer))
		return failed();
	reducer->is_enabled = enabled;
	FOR_EACH_MEMBER(member, reducer)
		if (lt_requires_grad(member->leaf))
			TRY(lt_set_grad_hook(member->leaf, enabled ? note_complete : NULL, member));
	return LT_OK;
}

static void cut_into_buckets(lt_mpi_reducer *reducer, size_t bucket_bytes)
{
	size_t bytes = 0, count = 0;

	FOR_EACH_MEMBER(member, reducer) {
		bytes += lt_nbytes(member->leaf);
		member->ends_bucket = ++count == BUCKET_TENSORS || bytes >= bucket_bytes ||
				      member + 1 == reducer->end ||
				      lt_dtype_of(member[1].leaf) != lt_dtype_of(member->leaf);
		if (member->ends_bucket)
			bytes = count = 0;
	}
}

static lt_status check_arguments(const char *caller, lt_mpi_comm *comm,
				 lt_tensor *const *parameters, size_t count,
				 const lt_mpi_reducer_options *options)
{
	if (check_usable(caller, comm) || (count && INVALID_ARG(caller, parameters)))
		return failed();
	if (options && options->size != sizeof(*options))
		return lt_error_set_in(LT_ERR_ARGUMENT, caller,
				       "`options` has the size %zu, not %zu (use LT_MPI_REDUCER())",
				       options->size, sizeof(*options));
	if (count > INT32_MAX)
		return lt_error_set_in(LT_ERR_LIMIT, caller, "`count` is %zu, over the limit",
				       count);
	for (size_t i = 0; i < count; i++) {
		if (is_invalid_arg(caller, "parameters", parameters[i]))
			return failed();
		if (!lt_is_leaf(parameters[i]))
			return lt_error_set_in(LT_ERR_STATE, caller,
					       "number %zu of `parameters` is not a leaf", i);
	}
	return LT_OK;
}

lt_mpi_reducer *lt_mpi_reducer_new(lt_mpi_comm *comm, lt_tensor *const *parameters, size_t count,
				   const lt_mpi_reducer_options *options)
{
	static const lt_mpi_reducer_options defaults;
	const char *caller = "mpi_reducer_new";
	lt_mpi_reducer *reducer;

	if (check_arguments(caller, comm, parameters, count, options))
		return NULL;
	options = options ?: &defaults;
	reducer = calloc(1, sizeof(*reducer) + count * sizeof(struct member));
	if (!reducer) {
		lt_error_set_in(LT_ERR_MEMORY, caller, "out of memory");
		return NULL;
	}
	reducer->comm = comm_retain(comm);
	reducer->finds_unused = options->find_unused_parameters;
	reducer->end = reducer->members + count;
	FOR_EACH_MEMBER(member, reducer)
		*member = (struct member){ reducer, lt_retain(parameters[--count]) };
	cut_into_buckets(reducer, options->bucket_bytes ?: DEFAULT_BUCKET_BYTES);
	pthread_mutex_lock(&reducers_lock);
	LIST_INSERT_HEAD(&reducers, reducer, link);
	pthread_mutex_unlock(&reducers_lock);
	lt_mpi_reducer_enable(reducer, true);
	return reducer;
}

/* A frozen leaf keeps its hook for later, and must be thawed to lose it. */
static void remove_hook(lt_tensor *leaf)
{
	bool is_frozen = !lt_requires_grad(leaf);

	if (!is_float(lt_dtype_of(leaf)) || lt_is_quantized(leaf) || !lt_is_leaf(leaf) ||
	    lt_set_requires_grad(leaf, true))
		return;
	lt_set_grad_hook(leaf, NULL, NULL);
	lt_set_requires_grad(leaf, !is_frozen);
}

void lt_mpi_reducer_free(lt_mpi_reducer *reducer)
{
	lt_mpi_reducer *other;

	if (!reducer)
		return;
	reducer->is_freed = true;
	if (reducer->is_in_pass)
		return;
	FOR_EACH_MEMBER(member, reducer) {
		remove_hook(member->leaf);
		lt_release(member->leaf);
	}
	/* Another reducer may have taken over some of the leaves, and must keep its hooks. */
	pthread_mutex_lock(&reducers_lock);
	LIST_REMOVE(reducer, link);
	LIST_FOREACH(other, &reducers, link)
		if (other->is_enabled)
			lt_mpi_reducer_enable(other, true);
	pthread_mutex_unlock(&reducers_lock);
	comm_release(reducer->comm);
	free(reducer);
}
