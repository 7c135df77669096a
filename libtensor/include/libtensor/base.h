/* SPDX-License-Identifier: MIT */
/* The version, and what every other header needs. */
#ifndef LIBTENSOR_BASE_H
#define LIBTENSOR_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LT_VERSION_MAJOR 0
#define LT_VERSION_MINOR 2
#define LT_VERSION_PATCH 0

/*
 * These rules hold in every header, unless a function says otherwise.
 *
 * An object from *_new(), or from a loader or an optimizer's maker, has one owner, who calls its
 * *_free(). One with a *_release() is counted. One from *_open() is closed. All three ignore NULL.
 * A string that a call returns belongs to the library, and lasts as long as what it describes. A
 * call copies what it needs from the strings, arrays and options that it is given.
 *
 * Any thread may call. An object may be read by many threads at once; a call that changes it needs
 * it alone, and nothing may be using it when it is freed.
 *
 * A later release may add functions, values to an enum, and fields to a struct that has a `size`.
 * Everything else stays as it is.
 */

#define LT_API __attribute__((visibility("default")))
#define LT_USE_RESULT __attribute__((warn_unused_result))

/*
 * Options travel in structs that begin with their own size, so that a later release can add fields.
 * Each has a macro that fills the size in: LT_CONV(.padding = { 1, 1 }). NULL, or a field left at
 * zero, asks for the default. In C++ the pointer is good until the end of the statement.
 */
/* clang-format off */
#ifdef __cplusplus
#define LT_BEGIN_DECLS extern "C" {
#define LT_END_DECLS }
#define LT_LITERAL(type) type
extern "C++" {
template <typename T> inline const T *lt_address_of(const T &options) { return &options; }
}
#define LT_OPTIONS(type, ...) lt_address_of(type{ .size = sizeof(type), __VA_ARGS__ })
#else
#define LT_BEGIN_DECLS
#define LT_END_DECLS
#define LT_LITERAL(type) (type)
#define LT_OPTIONS(type, ...) (&(const type){ .size = sizeof(type), __VA_ARGS__ })
#endif
/* clang-format on */

LT_BEGIN_DECLS

/* A typed, strided window on counted storage. scope.h says who releases it. */
typedef struct lt_tensor lt_tensor;

/* An operand that is left out on purpose, such as a bias. NULL means "an earlier call failed". */
#define LT_NONE ((lt_tensor *)1)

/* The version of the library that is running, as "major.minor.patch". */
LT_API const char *lt_version(void);

LT_END_DECLS

#endif
