/* SPDX-License-Identifier: MIT */
/* The whole of libtensor. It includes the header of each topic; base.h has the rules they share. */
#ifndef LIBTENSOR_TENSOR_H
#define LIBTENSOR_TENSOR_H

#include <libtensor/access.h>
#include <libtensor/autograd.h>
#include <libtensor/base.h>
#include <libtensor/buffer.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/device.h>
#include <libtensor/dict.h>
#include <libtensor/disk.h>
#include <libtensor/dlpack.h>
#include <libtensor/drm.h>
#include <libtensor/dtype.h>
#include <libtensor/elementwise.h>
#include <libtensor/error.h>
#include <libtensor/extension.h>
#include <libtensor/factorize.h>
#include <libtensor/fft.h>
#include <libtensor/graph.h>
#include <libtensor/index.h>
#include <libtensor/io.h>
#include <libtensor/join.h>
#include <libtensor/linalg.h>
#include <libtensor/memory.h>
#include <libtensor/model.h>
#include <libtensor/nn.h>
#include <libtensor/numa.h>
#include <libtensor/optim.h>
#include <libtensor/pci.h>
#include <libtensor/quantize.h>
#include <libtensor/query.h>
#include <libtensor/random.h>
#include <libtensor/recurrent.h>
#include <libtensor/reduce.h>
#include <libtensor/resample.h>
#include <libtensor/scope.h>
#include <libtensor/shape.h>
#include <libtensor/state.h>
#include <libtensor/statistics.h>
#include <libtensor/stream.h>
#include <libtensor/view.h>

#endif
