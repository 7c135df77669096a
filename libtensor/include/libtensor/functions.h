/* SPDX-License-Identifier: MIT */
/* C's mathematical functions, elementwise. elementwise.h describes the three forms. */
#ifndef LIBTENSOR_FUNCTIONS_H
#define LIBTENSOR_FUNCTIONS_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/* Integers become f32. Special values give what C99's functions give. rsqrt is 1 / sqrt(a). */
LT_API lt_tensor *lt_sqrt(const lt_tensor *a);
LT_API lt_status lt_sqrt_(lt_tensor *a);
LT_API lt_status lt_sqrt_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_rsqrt(const lt_tensor *a);
LT_API lt_status lt_rsqrt_(lt_tensor *a);
LT_API lt_status lt_rsqrt_into(lt_tensor *out, const lt_tensor *a);

LT_API lt_tensor *lt_exp(const lt_tensor *a);
LT_API lt_status lt_exp_(lt_tensor *a);
LT_API lt_status lt_exp_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_exp2(const lt_tensor *a);
LT_API lt_status lt_exp2_(lt_tensor *a);
LT_API lt_status lt_exp2_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_expm1(const lt_tensor *a);
LT_API lt_status lt_expm1_(lt_tensor *a);
LT_API lt_status lt_expm1_into(lt_tensor *out, const lt_tensor *a);

LT_API lt_tensor *lt_log(const lt_tensor *a);
LT_API lt_status lt_log_(lt_tensor *a);
LT_API lt_status lt_log_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_log2(const lt_tensor *a);
LT_API lt_status lt_log2_(lt_tensor *a);
LT_API lt_status lt_log2_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_log10(const lt_tensor *a);
LT_API lt_status lt_log10_(lt_tensor *a);
LT_API lt_status lt_log10_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_log1p(const lt_tensor *a);
LT_API lt_status lt_log1p_(lt_tensor *a);
LT_API lt_status lt_log1p_into(lt_tensor *out, const lt_tensor *a);

LT_API lt_tensor *lt_sin(const lt_tensor *a);
LT_API lt_status lt_sin_(lt_tensor *a);
LT_API lt_status lt_sin_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_cos(const lt_tensor *a);
LT_API lt_status lt_cos_(lt_tensor *a);
LT_API lt_status lt_cos_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_tan(const lt_tensor *a);
LT_API lt_status lt_tan_(lt_tensor *a);
LT_API lt_status lt_tan_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_asin(const lt_tensor *a);
LT_API lt_status lt_asin_(lt_tensor *a);
LT_API lt_status lt_asin_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_acos(const lt_tensor *a);
LT_API lt_status lt_acos_(lt_tensor *a);
LT_API lt_status lt_acos_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_atan(const lt_tensor *a);
LT_API lt_status lt_atan_(lt_tensor *a);
LT_API lt_status lt_atan_into(lt_tensor *out, const lt_tensor *a);

/* Gives the angle of the point with y = a and x = b. */
LT_API lt_tensor *lt_atan2(const lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_atan2_(lt_tensor *a, const lt_tensor *b);
LT_API lt_status lt_atan2_into(lt_tensor *out, const lt_tensor *a, const lt_tensor *b);

LT_API lt_tensor *lt_sinh(const lt_tensor *a);
LT_API lt_status lt_sinh_(lt_tensor *a);
LT_API lt_status lt_sinh_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_cosh(const lt_tensor *a);
LT_API lt_status lt_cosh_(lt_tensor *a);
LT_API lt_status lt_cosh_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_tanh(const lt_tensor *a);
LT_API lt_status lt_tanh_(lt_tensor *a);
LT_API lt_status lt_tanh_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_asinh(const lt_tensor *a);
LT_API lt_status lt_asinh_(lt_tensor *a);
LT_API lt_status lt_asinh_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_acosh(const lt_tensor *a);
LT_API lt_status lt_acosh_(lt_tensor *a);
LT_API lt_status lt_acosh_into(lt_tensor *out, const lt_tensor *a);
LT_API lt_tensor *lt_atanh(const lt_tensor *a);
LT_API lt_status lt_atanh_(lt_tensor *a);
LT_API lt_status lt_atanh_into(lt_tensor *out, const lt_tensor *a);

LT_API lt_tensor *lt_erf(const lt_tensor *a);
LT_API lt_status lt_erf_(lt_tensor *a);
LT_API lt_status lt_erf_into(lt_tensor *out, const lt_tensor *a);

LT_END_DECLS

#endif
