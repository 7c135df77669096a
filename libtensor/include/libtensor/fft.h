/* SPDX-License-Identifier: MIT */
/* Discrete Fourier transforms. */
#ifndef LIBTENSOR_FFT_H
#define LIBTENSOR_FFT_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/* Says which direction is divided by the length. LT_FFT_ORTHO divides both by its square root. */
typedef enum lt_fft_norm { LT_FFT_BACKWARD = 0, LT_FFT_ORTHO = 1, LT_FFT_FORWARD = 2 } lt_fft_norm;

/*
 * Complex numbers are pairs along a last axis of extent 2: the real part, and then the imaginary.
 * `axis` does not count that one. The result is f64 for f64, and otherwise f32.
 *
 * `length` is that of the signal, from 1 to 2^29, or 0 for the one that the input implies. The
 * input is cut, or padded with zeros, to fit. Every length takes O(n log n) time.
 */
LT_API lt_tensor *lt_fft(const lt_tensor *z, int axis, int64_t length, lt_fft_norm norm);
LT_API lt_tensor *lt_ifft(const lt_tensor *z, int axis, int64_t length, lt_fft_norm norm);

/*
 * lt_rfft() gives the first length / 2 + 1 terms of a real signal's transform, and lt_irfft() the
 * signal from those. The length that n terms imply is 2 * (n - 1).
 */
LT_API lt_tensor *lt_rfft(const lt_tensor *x, int axis, int64_t length, lt_fft_norm norm);
LT_API lt_tensor *lt_irfft(const lt_tensor *z, int axis, int64_t length, lt_fft_norm norm);

LT_END_DECLS

#endif
