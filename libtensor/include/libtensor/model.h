/* SPDX-License-Identifier: MIT */
/* Loading and running ONNX models. */
#ifndef LIBTENSOR_MODEL_H
#define LIBTENSOR_MODEL_H

#include <libtensor/dtype.h>
#include <libtensor/shape.h>

LT_BEGIN_DECLS

/* A model owns its weights, and any number of threads may run it at once. */
typedef struct lt_model lt_model;

/*
 * An observer is called after each node of a run, on the run's thread. `type` is the node's
 * operator, and `name` is the name of its first output. The tensors are borrowed, and one that the
 * file leaves out is LT_NONE. Nodes that the loader has fused appear as one.
 */
typedef void lt_model_observer(const char *type, const char *name, lt_tensor *const *outputs,
			       size_t count, void *context);

typedef struct lt_model_options {
	size_t size;
	const char *device; /* by default, that of the current stream */
	/*
	 * By default the precision is the file's. LT_BF16 rounds the f32 weights of matrix products
	 * to bf16, which halves their memory.
	 */
	lt_dtype precision;
	const char *folder; /* where the external data is, for lt_model_load_memory() */
	/* With an observer, nodes run one at a time and no graph is captured, which is slower. */
	lt_model_observer *observer;
	void *context;
	/*
	 * Read no weights, and accept a model that needs what the library lacks. Such a model
	 * answers queries, and cannot be run.
	 */
	bool inspect_only;
} lt_model_options;

#define LT_MODEL(...) LT_OPTIONS(lt_model_options, __VA_ARGS__)

/*
 * These load an ONNX model; its file or memory may change afterwards. A malformed model is
 * LT_ERR_FORMAT. One that needs operators, attributes or dtypes that the library lacks is
 * LT_ERR_UNAVAILABLE, with all of them in the message. External data must lie in the model's folder
 * or, if the model is a symbolic link, in the folder of its target.
 */
LT_API lt_model *lt_model_load(const char *path, const lt_model_options *options);
LT_API lt_model *lt_model_load_memory(const void *data, size_t bytes,
				      const lt_model_options *options);

/* Queued runs still finish. */
LT_API void lt_model_free(lt_model *model);

/*
 * Runs the model as an op of the current stream. The inputs and outputs are in the order of
 * lt_model_input() and lt_model_output(). An input that has a default may be LT_NONE, or be left
 * off the end. An input on another device is copied to the model's. The outputs are new row-major
 * tensors with no history, or NULL after a failure.
 *
 * The first run on each set of shapes captures a graph, which later runs replay. If a shape or a
 * branch depends on the values of the inputs, every run walks the nodes and waits for those values;
 * such a model cannot be run during a capture.
 */
LT_API lt_status lt_model_run(lt_model *model, lt_tensor *const *inputs, size_t input_count,
			      lt_tensor **outputs, size_t output_count);

/*
 * Works like lt_model_run(), but writes into the caller's `outputs`, which have the results' shapes
 * and dtypes and do not overlap the inputs. That needs no copy if they are all contiguous and on
 * the model's device.
 */
LT_API lt_status lt_model_run_into(lt_model *model, lt_tensor *const *inputs, size_t input_count,
				   lt_tensor *const *outputs, size_t output_count);

/*
 * Succeeds if a run on this batch would give each row, along the first axis of every input and
 * output, what that row gets alone; on the CPU, the same bits. Otherwise it fails with
 * LT_ERR_UNAVAILABLE, and names the first node that mixes rows or is not known to keep them apart.
 * The answer holds for these shapes only. No values are read, so the inputs may be on "fake". The
 * call costs about as much as capturing the model twice, and cannot be made during a capture.
 */
LT_API lt_status lt_model_check_batch(lt_model *model, lt_tensor *const *inputs,
				      size_t input_count);

/* An input or an output, as the file declares it. A later release may add fields at its end. */
typedef struct lt_model_port {
	const char *name;
	lt_dtype dtype; /* LT_NO_DTYPE if the file does not say, or the library lacks it */
	lt_shape shape; /* an extent that may vary is -1, and so is `ndim` if the rank may */
	const char *dim_names[LT_MAX_RANK]; /* such as "batch"; "" for an extent without a name */
	bool has_default;		    /* the file has a value for this input */
} lt_model_port;

/* These return a borrowed description, which lasts as long as the model. */
LT_API const lt_model_port *lt_model_input(const lt_model *model, size_t position);
LT_API const lt_model_port *lt_model_output(const lt_model *model, size_t position);

/* These return the position of a name. An unknown name is an error, and gives -1. */
LT_API int64_t lt_model_find_input(const lt_model *model, const char *name);
LT_API int64_t lt_model_find_output(const lt_model *model, const char *name);

typedef struct lt_model_info {
	size_t size; /* set by the caller, to sizeof(lt_model_info) */
	size_t input_count, output_count;
	size_t node_count, weight_count, weight_bytes; /* as the file has them */
	size_t graph_count;			       /* the captured graphs that are cached now */
	int64_t opset;				       /* of the default domain; 0 if it has none */
	const char *device, *producer;
	const char *missing; /* what the library lacks, one to a line; "" if the model can run */
} lt_model_info;

LT_API lt_status lt_model_get_info(const lt_model *model, lt_model_info *info);

LT_END_DECLS

#endif
