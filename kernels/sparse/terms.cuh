// What one column adds to the product of two rows, and to their gap. metrics.py has the formulas.
// The launcher defines PRODUCT_KIND, and EXPONENT as the metric's power.

#include "rows.cuh"

constexpr double LN2 = 0.6931471805599453;

template <typename T>
__device__ inline T raised(T base) {
    if (EXPONENT != int(EXPONENT)) return pow(base, T(EXPONENT));
    T power = 1;
#pragma unroll
    for (int bit = 6; bit >= 0; --bit) {
        power *= power;
        if (int(EXPONENT) >> bit & 1) power *= base;
    }
    return power;
}

// Of weights that are not zero. They come in order, so either row may be the query.
__device__ inline Real costly_product(Real low, Real high) {
    if (PRODUCT_KIND == POWER)
        return (raised(fabs(low)) + raised(fabs(high)) - raised(high - low)) / 2;
    if (PRODUCT_KIND == RELATIVE) return 1 - (high - low) / (fabs(low) + fabs(high)) / 2;
    if (PRODUCT_KIND == EQUAL) return low == high ? Real(1) : Real(0.5);
    const Real ratio = (low / high) * (low / high);
    if (ratio == 0) return 0;
    return high * high * ((1 + ratio) * log1p(ratio) - ratio * log(ratio)) * Real(0.5 / LN2);
}

// Adding a column in which either weight is zero leaves the sum as it was, to the last bit.
__device__ inline Real add_product(Real sum, Real u, Real v) {
    if (PRODUCT_KIND == MULTIPLY) return fma(u, v, sum);
    if (PRODUCT_KIND == OVERLAP) return sum + fmax(Real(0), fmin(fabs(u), u < 0 ? -v : v));
    return u == 0 || v == 0 ? sum : sum + costly_product(fmin(u, v), fmax(u, v));
}

// For 0 <= low < high. Near equality the two logarithms of the definition would cancel.
__device__ inline double entropy_term(double low, double high) {
    const double ratio = low / high, u = ratio * ratio;
    const double tilt = (high - low) / high * (1 + ratio) / (1 + u);
    const double nats = tilt < 0.5
                            ? (1 + u) * (log1p(-tilt * tilt) / 2 + tilt * atanh(tilt))
                            : (u > 0 ? u * log(u) : 0) - (1 + u) * log((1 + u) / 2);
    return high * high * nats / LN2;
}

__device__ inline double term(double u, double v) {
    // A fused multiply-add would round one side only, and equal rows would differ.
    const double difference = fabs(__dsub_rn(u, v));
    if (PRODUCT_KIND == MULTIPLY) return __dmul_rn(difference, difference);
    if (PRODUCT_KIND == OVERLAP || difference == 0) return difference;
    if (PRODUCT_KIND == POWER) return raised(difference);
    if (PRODUCT_KIND == RELATIVE) return difference / (fabs(u) + fabs(v));
    return PRODUCT_KIND == EQUAL ? 1 : entropy_term(fmin(u, v), fmax(u, v));
}
