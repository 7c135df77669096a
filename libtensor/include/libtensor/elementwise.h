/* SPDX-License-Identifier: MIT */
/* Ops that work on each element alone. docs/ops.md lists them, with their error bounds. */
#ifndef LIBTENSOR_ELEMENTWISE_H
#define LIBTENSOR_ELEMENTWISE_H

/*
 * Operands broadcast from the last axis and promote as lt_promote() says. Each op has three forms:
 *
 *   lt_add(a, b)            makes the result
 *   lt_add_(a, b)           overwrites `a`, whose shape and dtype stay
 *   lt_add_into(out, a, b)  overwrites `out`, which has the result's shape
 *
 * The last two convert the result within its kind or upwards, never from float to integer or to
 * bool. Operands that overlap the target are read as if they had been copied first.
 */
#include <libtensor/activation.h>
#include <libtensor/arithmetic.h>
#include <libtensor/functions.h>
#include <libtensor/logic.h>

#endif
