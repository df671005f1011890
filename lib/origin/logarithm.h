/*
 * Logarithms to base 2, good to about four digits. The controller needs no more than that, and a
 * program that links the static library should not have to add libm for it.
 */
#ifndef OF_ORIGIN_LOGARITHM_H
#define OF_ORIGIN_LOGARITHM_H

#include <stdint.h>
#include <string.h>

#define OF_LN2 0.6931471805599453

static inline double of_least(double a, double b)
{
    return a < b ? a : b;
}

static inline double of_most(double a, double b)
{
    return a > b ? a : b;
}

static inline double of_clamp(double x, double low, double high)
{
    return of_least(of_most(x, low), high);
}

/* `x` must not be negative, and 0 gives -1023. */
static inline double of_log2(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int exponent = (int)(bits >> 52) - 1023;
    bits = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1023) << 52;
    double mantissa;
    memcpy(&mantissa, &bits, sizeof mantissa);
    double t = (mantissa - 1) / (mantissa + 1), t2 = t * t;
    return exponent + 2 / OF_LN2 * t * (1 + t2 * (1.0 / 3 + t2 * (1.0 / 5 + t2 / 7)));
}

static inline double of_exp2(double x)
{
    x = of_clamp(x, -1000, 1000);
    int biased = (int)(x + 1023.5);
    uint64_t bits = (uint64_t)biased << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    double t = (x - (biased - 1023)) * OF_LN2;
    return power * (1 + t * (1 + t / 2 * (1 + t / 3 * (1 + t / 4))));
}

static inline double of_square_root(double x)
{
    return of_exp2(of_log2(x) / 2);
}

#endif
