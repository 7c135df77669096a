/* SPDX-License-Identifier: MIT */
/* What the losses share. */
#ifndef LT_OPS_NN_LOSS_H
#define LT_OPS_NN_LOSS_H

#include <libtensor/dtype.h>
#include <libtensor/loss.h>

lt_status read_loss_options(const char *op, const lt_loss_options *given, lt_loss_options *options);
lt_tensor *reduce_losses(lt_tensor *losses, lt_reduction reduction);

/* Casts a loss to its operands' dtype. In mixed precision it stays in their compute dtype. */
lt_tensor *finish_loss(const lt_tensor *loss, lt_dtype dtype);

#endif
