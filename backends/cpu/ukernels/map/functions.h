/* SPDX-License-Identifier: MIT */
/* The functions that the formulas in ops.def use, beyond C's operators and vector.h. */
#ifndef LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_H
#define LT_BACKENDS_CPU_UKERNELS_MAP_FUNCTIONS_H

#include "cpu/ukernels/map/functions_f32.h"
#include "cpu/ukernels/map/functions_f64.h"
#include "cpu/ukernels/map/functions_integer.h"
#include "cpu/ukernels/map/functions_pow.h"

/* These select the version of a function for the type of `a`, the formula's first operand. */
/* clang-format off */
#define OF_FLOATS(name) _Generic(a, vf32: name##_f32, vf64: name##_f64)
#define OF_INTEGERS(name) \
	_Generic(a, vi8: name##_i8, vi16: name##_i16, vi32: name##_i32, vi64: name##_i64, \
		 vu8: name##_u8, vu16: name##_u16, vu32: name##_u32, vu64: name##_u64)
#define fn_abs(x) \
	_Generic(a, vf32: abs_f32((vf32)(x)), vf64: abs_f64((vf64)(x)), \
		 default: pick((x) < lit(0), -(x), x))
/* clang-format on */

#define both(x, y) ((x) & (y))
#define either(x, y) ((x) | (y))

#define fn_quotient OF_INTEGERS(quotient)
#define fn_modulo(x, y) pick((y) == lit(0), lit(0), (x)-fn_quotient(x, y) * (y))
#define fn_power OF_INTEGERS(power)

#define fn_div(x, y) ((x) / (y))
#define fn_fma OF_FLOATS(fused)
#define fn_sqrt OF_FLOATS(sqrt)
#define fn_exp OF_FLOATS(exp)
#define fn_exp2 OF_FLOATS(exp2)
#define fn_expm1 OF_FLOATS(expm1)
#define fn_log OF_FLOATS(log)
#define fn_log2 OF_FLOATS(log2)
#define fn_log10 OF_FLOATS(log10)
#define fn_log1p OF_FLOATS(log1p)
#define fn_sin OF_FLOATS(sin)
#define fn_cos OF_FLOATS(cos)
#define fn_tan OF_FLOATS(tan)
#define fn_asin OF_FLOATS(asin)
#define fn_acos OF_FLOATS(acos)
#define fn_atan OF_FLOATS(atan)
#define fn_atan2 OF_FLOATS(atan2)
#define fn_sinh OF_FLOATS(sinh)
#define fn_cosh OF_FLOATS(cosh)
#define fn_tanh OF_FLOATS(tanh)
#define fn_asinh OF_FLOATS(asinh)
#define fn_acosh OF_FLOATS(acosh)
#define fn_atanh OF_FLOATS(atanh)
#define fn_erf OF_FLOATS(erf)
#define fn_gelu OF_FLOATS(gelu)
#define fn_gelu_gate OF_FLOATS(gelu_gate)
#define fn_sigmoid OF_FLOATS(sigmoid)
#define fn_pow OF_FLOATS(pow)
#define fn_hypot OF_FLOATS(hypot)
#define fn_fmod OF_FLOATS(fmod)
#define fn_nextafter OF_FLOATS(nextafter)
#define fn_copysign OF_FLOATS(copysign)
#define fn_trunc OF_FLOATS(trunc)
#define fn_floor OF_FLOATS(floor)
#define fn_ceil OF_FLOATS(ceil)
#define fn_rint OF_FLOATS(rint)

#endif
