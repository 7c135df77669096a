/* SPDX-License-Identifier: MIT */
/* The linear command: sharing its rows and strips among threads. */
#include <string.h>

#include "core/error.h"
#include "cpu/gemm/gemm_plan.h"
#include "cpu/linear/alone.h"
#include "cpu/linear/layer.h"
#include "cpu/map/tile.h"
#include "cpu/runtime/commands.h"
#include "cpu/runtime/team.h"

enum {
	/* A piece's rows share the cost of reading the weight, and their sums should stay in L2. */
	MIN_PIECE_ROWS = 36,
	ROW_UNIT = 24, /* a multiple of every tile's height */
	MAX_FLOAT_PIECE_ROWS = 3 * GEMM_ROW_BLOCK,
	MAX_INTEGER_PIECE_ROWS = 128,
	BATCH_ELEMENTS = 1 << 21,

	/* Reading a weight costs about as much as multiplying this many rows by it. */
	READING_ROWS = 4,
	MIN_TASK_WORK = 1 << 18,
	TASKS_PER_THREAD = 8,
};

/* The offsets that the f32 product's kernel needs. They are the same for every slice. */
struct panel_offsets {
	int64_t steps[SLICE_DEPTH], left_rows[GEMM_ROW_BLOCK], sum_rows[GEMM_ROW_BLOCK];
};

/* One task's rows, and the strips that it is working on. */
struct piece {
	const struct layer *layer;
	int64_t row, rows, strip, strips;
	struct weight_reader *reader;
	const struct panel_offsets *offsets;
	char *panels;
	char *sums; /* [rows][sum_columns(layer)] */
	bool writes_result;
};

static const struct gemm_kernel *panel_kernel(void)
{
	return gemm_kernels()->of[LT_F32];
}

/* The strips must fill whole panels. A panel that is three vectors wide needs three strips. */
static int64_t strips_at_once(const struct layer *layer)
{
	if (layer->method != FLOATS_IN_PANELS || PACKED_ROWS % panel_kernel()->tile_columns == 0)
		return 1;
	return 3;
}

static int64_t sum_stride(const struct layer *layer)
{
	return strips_at_once(layer) * WORD_ROW;
}

static lt_dtype sum_dtype(const struct layer *layer)
{
	return compute_dtype(layer->command->out[0]->dtype);
}

static int64_t piece_columns(const struct piece *piece)
{
	return min64(piece->strips * PACKED_ROWS,
		     piece->layer->columns - piece->strip * PACKED_ROWS);
}

static int64_t panel_stride(void)
{
	return SLICE_DEPTH * sizeof(float) * panel_kernel()->tile_columns + CACHE_LINE;
}

static const struct view *bias_of(const struct command *command)
{
	return command->in[command->input_count - 1];
}

/* Converts a run of numbers, or copies it if the dtypes are the same. */
static void convert(void *to, lt_dtype to_dtype, const void *from, lt_dtype dtype, int64_t count)
{
	if (to_dtype == dtype)
		memcpy(to, from, count * dtypes[dtype].size);
	else
		cast_kernels()->convert(to, to_dtype, from, dtype, count);
}

/*
 * Returns true if the kernel itself adds the bias to the first slice, and stores the last in the
 * result. The sums then need neither starting nor storing.
 */
static bool writes_result(const struct layer *layer)
{
	return layer->method == WORDS_IN_REGISTERS && !layer->few_rows && layer->slices &&
	       layer->columns % PACKED_ROWS == 0 &&
	       (layer->command->out[0]->dtype == sum_dtype(layer) ||
		layer->form == WORDS_BF16_PAIRS);
}

static void start_sums(const struct piece *piece)
{
	const struct layer *layer = piece->layer;
	const struct command *command = layer->command;
	const struct view *bias = bias_of(command);
	int64_t stride = sum_stride(layer);

	memset(piece->sums, 0, piece->rows * stride);
	if (!command->linear.has_bias)
		return;
	convert(piece->sums, sum_dtype(layer),
		view_data(bias) + piece->strip * PACKED_ROWS * dtypes[bias->dtype].size,
		bias->dtype, piece_columns(piece));
	for (int64_t row = 1; row < piece->rows; row++)
		memcpy(piece->sums + row * stride, piece->sums, stride);
}

static char *result_at(const struct layer *layer, int64_t row, int64_t strip)
{
	const struct view *out = layer->command->out[0];

	return view_data(out) + ((layer->first_row + row) * layer->columns + strip * PACKED_ROWS) *
					dtypes[out->dtype].size;
}

static void store_sums(const struct piece *piece)
{
	const struct layer *layer = piece->layer;

	for (int64_t row = 0; row < piece->rows; row++)
		convert(result_at(layer, piece->row + row, piece->strip),
			layer->command->out[0]->dtype, piece->sums + row * sum_stride(layer),
			sum_dtype(layer), piece_columns(piece));
}

static void find_panel_offsets(struct panel_offsets *offsets, const struct layer *layer)
{
	for (int64_t p = 0; p < SLICE_DEPTH; p++)
		offsets->steps[p] = p * sizeof(float);
	for (int64_t i = 0; i < GEMM_ROW_BLOCK; i++) {
		offsets->left_rows[i] = i * layer->left_stride;
		offsets->sum_rows[i] = i * sum_stride(layer);
	}
}

static void multiply_panels(const struct piece *piece, int64_t slice, const char *left)
{
	const struct layer *layer = piece->layer;
	const struct gemm_kernel *kernel = panel_kernel();
	const struct panel_offsets *offsets = piece->offsets;
	struct gemm_block block = { .columns = piece->strips * PACKED_ROWS,
				    .depth = slice_depth(layer, slice),
				    .a_depth = offsets->steps,
				    .b = piece->panels,
				    .b_step = kernel->tile_columns * sizeof(float),
				    .b_panel = panel_stride(),
				    .a_is_dense = true };

	for (int i = 0; i < piece->strips; i++)
		float_strip_kernels()->expand[layer->form](
			&piece->reader->slice, piece->panels, panel_stride(), kernel->tile_columns,
			i * PACKED_ROWS, read_slice(layer, piece->reader, piece->strip + i, slice));
	for (int64_t row = 0; row < piece->rows; row += GEMM_ROW_BLOCK) {
		block.rows = min64(GEMM_ROW_BLOCK, piece->rows - row);
		block.a = (struct gemm_rows){ (char *)left + row * layer->left_stride,
					      offsets->left_rows };
		block.c = (struct gemm_rows){ piece->sums + row * sum_stride(layer),
					      offsets->sum_rows };
		block.addend = block.c;
		kernel->multiply(&block);
	}
}

static void multiply_words(const struct piece *piece, int64_t slice, const char *left,
			   struct read_ahead ahead)
{
	static const float zeros[PACKED_ROWS];
	const struct layer *layer = piece->layer;
	const struct view *bias = bias_of(layer->command);
	const lt_dtype dtype = layer->command->out[0]->dtype;
	float widened[PACKED_ROWS];
	struct float_rows rows = { left,     piece->sums, piece->sums, layer->left_stride,
				   WORD_ROW, WORD_ROW,	  piece->rows };

	if (piece->writes_result && slice == 0) {
		rows.addend = (const char *)zeros;
		if (layer->command->linear.has_bias)
			rows.addend =
				view_data(bias) + piece->strip * PACKED_ROWS * dtypes[dtype].size;
		if (layer->command->linear.has_bias && dtype == LT_BF16) {
			convert(widened, LT_F32, rows.addend, dtype, PACKED_ROWS);
			rows.addend = (const char *)widened;
		}
		rows.addend_stride = 0;
	}
	if (piece->writes_result && slice == layer->slices - 1) {
		rows.result = result_at(layer, piece->row, piece->strip);
		rows.result_stride = layer->columns * dtypes[dtype].size;
		rows.stores_bf16 = dtype == LT_BF16;
		rows.finish = finish_of(layer->epilogue);
	}
	float_strip_kernels()->multiply[layer->form](&piece->reader->slice, &rows, ahead);
}

static void multiply_slice(const struct piece *piece, int64_t slice)
{
	const struct layer *layer = piece->layer;
	const char *left = layer->left + slice * layer->slice_stride;
	struct strip_rows rows = { left + piece->row * layer->left_stride, layer->left_stride,
				   piece->rows, piece->sums };
	const struct slice *weight = &piece->reader->slice;
	struct read_ahead ahead;

	if (layer->method == FLOATS_IN_PANELS) {
		multiply_panels(piece, slice, rows.left);
		return;
	}
	ahead = read_slice(layer, piece->reader, piece->strip, slice);
	if (layer->few_rows)
		layer->few_rows(weight, rows, ahead);
	else if (layer->method == WORDS_IN_REGISTERS)
		multiply_words(piece, slice, rows.left, ahead);
	else
		layer->integer_kernel->multiply(weight, rows, layer->total, ahead);
}

static int64_t panel_bytes(const struct layer *layer)
{
	if (layer->method != FLOATS_IN_PANELS)
		return 0;
	return strips_at_once(layer) * PACKED_ROWS / panel_kernel()->tile_columns * panel_stride();
}

static void multiply_task(void *context, int64_t task, int worker)
{
	const struct layer *layer = context;
	int64_t first = task % layer->strip_pieces * layer->piece_strips;
	int64_t end = min64(first + layer->piece_strips, layer->strips);
	char *scratch = layer->scratch + worker * layer->worker_bytes;
	struct panel_offsets offsets;
	struct piece piece = { layer, task / layer->strip_pieces * layer->piece_rows,
			       .offsets = &offsets, .reader = (struct weight_reader *)scratch,
			       .panels = scratch + sizeof(struct weight_reader) };

	piece.rows = min64(layer->piece_rows, layer->rows - piece.row);
	piece.writes_result = writes_result(layer);
	piece.sums = piece.panels + panel_bytes(layer);
	if (layer->method == FLOATS_IN_PANELS)
		find_panel_offsets(&offsets, layer);
	for (piece.strip = first; piece.strip < end; piece.strip += piece.strips) {
		piece.strips = min64(strips_at_once(layer), end - piece.strip);
		if (!piece.writes_result)
			start_sums(&piece);
		for (int64_t slice = 0; slice < layer->slices; slice++)
			multiply_slice(&piece, slice);
		if (!piece.writes_result)
			store_sums(&piece);
	}
	if (layer->epilogue && !(piece.writes_result && finish_of(layer->epilogue)))
		epilogue_run(layer->epilogue, layer->device, result_at(layer, piece.row, first),
			     piece.rows,
			     min64(end * PACKED_ROWS, layer->columns) - first * PACKED_ROWS);
}

static int64_t longest_piece(const struct layer *layer)
{
	return layer->integer_kernel ? MAX_INTEGER_PIECE_ROWS : MAX_FLOAT_PIECE_ROWS;
}

/* Cuts the strips before the rows, since each piece of the rows reads the weight again. */
static int64_t share_out(struct layer *layer, int threads)
{
	double work =
		(double)(layer->rows + READING_ROWS) * (double)(layer->columns * layer->depth);
	int64_t unit = strips_at_once(layer), units = ceil_div(layer->strips, unit);
	int64_t tasks = threads == 1 ? 1 :
			work >= (double)MIN_TASK_WORK * TASKS_PER_THREAD * threads ?
				       (int64_t)TASKS_PER_THREAD * threads :
				       (int64_t)(work / MIN_TASK_WORK) + 1;
	int64_t row_pieces = max64(ceil_div(layer->rows, longest_piece(layer)),
				   min64(ceil_div(tasks, units), layer->rows / MIN_PIECE_ROWS));

	layer->piece_rows =
		min64(round_up(ceil_div(layer->rows, row_pieces), ROW_UNIT), longest_piece(layer));
	row_pieces = ceil_div(layer->rows, layer->piece_rows);
	layer->piece_strips = unit * max64(units / ceil_div(tasks, row_pieces), 1);
	layer->strip_pieces = ceil_div(layer->strips, layer->piece_strips);
	return row_pieces * layer->strip_pieces;
}

static int64_t batch_rows(const struct layer *layer)
{
	return min64(layer->command->out[0]->shape.dims[0],
		     round_up(ceil_div(BATCH_ELEMENTS / SLICE_DEPTH, layer->slices),
			      longest_piece(layer)));
}

/* Fills in the layer, and returns the bytes of scratch space that it needs. */
static int64_t plan_layer(struct layer *layer, const struct device *device,
			  const struct command *command, int threads)
{
	const lt_shape *shape = &command->out[0]->shape;
	int64_t depth = command->in[0]->shape.dims[1], batch;

	*layer = (struct layer){ device,
				 command,
				 &encodings[command->linear.encoding],
				 NULL,
				 shape->dims[1],
				 depth,
				 ceil_div(shape->dims[1], PACKED_ROWS),
				 ceil_div(depth, SLICE_DEPTH) };
	choose_method(layer, shape->dims[0]);
	batch = batch_rows(layer);
	layer->worker_bytes = (int64_t)sizeof(struct weight_reader) + panel_bytes(layer) +
			      min64(batch, longest_piece(layer)) * sum_stride(layer);
	return saturating_add(threads * layer->worker_bytes, left_bytes(layer, batch));
}

static void run_layer(struct layer *layer, int threads)
{
	int64_t rows = layer->command->out[0]->shape.dims[0], batch = batch_rows(layer), tasks;

	for (; layer->first_row < rows; layer->first_row += batch) {
		layer->rows = min64(batch, rows - layer->first_row);
		prepare_left(layer, layer->scratch + threads * layer->worker_bytes);
		tasks = share_out(layer, threads);
		if (threads > 1)
			team_run(layer->device->node, tasks, multiply_task, layer);
		for (int64_t task = 0; threads == 1 && task < tasks; task++)
			multiply_task(layer, task, 0);
	}
}

int64_t linear_alone_bytes(const struct device *device, const struct command *command)
{
	struct layer layer;

	return plan_layer(&layer, device, command, 1);
}

void linear_alone(const struct device *device, const struct command *command, char *scratch)
{
	struct layer layer;

	plan_layer(&layer, device, command, 1);
	layer.scratch = scratch;
	run_layer(&layer, 1);
}

lt_status cpu_linear(const struct device *device, const struct command *command)
{
	int threads = team_size(device->node);
	struct epilogue epilogue;
	struct layer layer;
	int64_t bytes = plan_layer(&layer, device, command, threads);

	layer.epilogue = epilogue_of(&epilogue, command, 1);
	layer.scratch = pool_allocate(device->pool, bytes);
	if (!layer.scratch)
		return failed();
	run_layer(&layer, threads);
	pool_free(device->pool, layer.scratch, bytes);
	return epilogue_finish(device, command, layer.epilogue);
}
