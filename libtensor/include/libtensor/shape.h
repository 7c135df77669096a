/* SPDX-License-Identifier: MIT */
/* Shapes and lists of axes: plain values that need no freeing. */
#ifndef LIBTENSOR_SHAPE_H
#define LIBTENSOR_SHAPE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

#define LT_MAX_RANK 16

typedef struct lt_shape {
	int ndim;
	int64_t dims[LT_MAX_RANK];
} lt_shape;

/* A negative axis counts from the last. */
typedef struct lt_axes {
	int count; /* -1: all of them */
	int axes[LT_MAX_RANK];
} lt_axes;

/* clang-format off */
#ifdef __cplusplus
extern "C++" {
template <typename... T> inline lt_shape lt_make_shape(T... dims)
{
	return lt_shape{ int(sizeof...(dims)), { static_cast<int64_t>(dims)... } };
}
template <typename... T> inline lt_axes lt_make_axes(T... axes)
{
	return lt_axes{ int(sizeof...(axes)), { static_cast<int>(axes)... } };
}
}
#define LT_SHAPE(...) lt_make_shape(__VA_ARGS__)
#define LT_AXES(...) lt_make_axes(__VA_ARGS__)
#else
#define LT_COUNT(...) ((int)(sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t)))
#define LT_SHAPE(...) ((lt_shape){ LT_COUNT(__VA_ARGS__), { __VA_ARGS__ } })
#define LT_AXES(...) ((lt_axes){ LT_COUNT(__VA_ARGS__), { __VA_ARGS__ } })
#endif
#define LT_SHAPE_0D (LT_LITERAL(lt_shape){ 0, { 0 } })
#define LT_ALL_AXES (LT_LITERAL(lt_axes){ -1, { 0 } })
/* clang-format on */

/* Fails on a rank past the limit, a negative extent, or an element count that overflows. */
LT_API lt_status lt_shape_validate(lt_shape shape);
LT_API bool lt_shape_equal(lt_shape a, lt_shape b);

/* Returns the number of elements, or -1 if the shape is not valid. */
LT_API int64_t lt_shape_numel(lt_shape shape);

/* Writes the row-major strides, in elements. `strides` must have room for shape.ndim of them. */
LT_API lt_status lt_shape_strides(lt_shape shape, int64_t *strides);

/* These compute the shape of the result of an elementwise op, and of lt_matmul(). */
LT_API lt_status lt_shape_broadcast(lt_shape a, lt_shape b, lt_shape *result);
LT_API lt_status lt_shape_matmul(lt_shape a, lt_shape b, lt_shape *result);

LT_END_DECLS

#endif
