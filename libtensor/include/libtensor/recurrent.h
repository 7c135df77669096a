/* SPDX-License-Identifier: MIT */
/* The steps of recurrent layers. */
#ifndef LIBTENSOR_RECURRENT_H
#define LIBTENSOR_RECURRENT_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * These return the next hidden state, from hidden [batch, width]. `inputs` [batch, gates * width]
 * is the step's input after its own lt_linear(), which is fastest as one call for the whole
 * sequence. `weight` [gates * width, width] and `bias` are the recurrent ones, as lt_linear() takes
 * them.
 *
 * The gates are in PyTorch's order. An LSTM's are input, forget, cell and output, and it sets
 * *next_cell to a new tensor, or to NULL on failure. A GRU's are reset, update and new.
 */
LT_API lt_tensor *lt_lstm_cell(const lt_tensor *inputs, const lt_tensor *hidden,
			       const lt_tensor *cell, const lt_tensor *weight,
			       const lt_tensor *bias, lt_tensor **next_cell);
LT_API lt_tensor *lt_gru_cell(const lt_tensor *inputs, const lt_tensor *hidden,
			      const lt_tensor *weight, const lt_tensor *bias);

/*
 * Runs lt_lstm_cell() over `inputs` [steps, batch, 4 * width], which include any bias. Returns the
 * hidden state after each step, and stores the last cell. There must be a step. Training is much
 * faster than with a loop of cells, since the weight's gradient is one product.
 */
LT_API lt_tensor *lt_lstm(const lt_tensor *inputs, const lt_tensor *hidden, const lt_tensor *cell,
			  const lt_tensor *weight, lt_tensor **last_cell);

LT_END_DECLS

#endif
