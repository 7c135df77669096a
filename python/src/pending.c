/* SPDX-License-Identifier: MIT */
/* What these calls mean while every device's memory is the host's. */
#include "module.h"

__attribute__((weak)) bool lt_is_lazy(const lt_tensor *x)
{
	return false;
}

__attribute__((weak)) lt_status lt_realize(const lt_tensor *x)
{
	return LT_OK;
}

__attribute__((weak)) lt_status lt_stream_synchronize(lt_stream *stream)
{
	return stream ? LT_OK : lt_error_status();
}
