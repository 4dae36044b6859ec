// Gaps by their definitions, from the values as given and in float64. One thread walks both rows.

#include "terms.cuh"

// The key of an infinite distance. An infinite key means that there is no target.
constexpr Real BEYOND = sizeof(Real) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;

// Gives `visit` both values of each column that either row has, for as long as it returns true.
template <typename Visit>
__device__ inline void walk(const Rows& a, int row_a, const Rows& b, int row_b, int values,
                            Visit visit) {
    long long i = a.offsets[row_a], j = b.offsets[row_b];
    const long long stop_a = a.offsets[row_a + 1], stop_b = b.offsets[row_b + 1];
    while (i < stop_a || j < stop_b) {
        const int column_a = i < stop_a ? a.columns[i] : PAST_THE_END;
        const int column_b = j < stop_b ? b.columns[j] : PAST_THE_END;
        const double x = column_a <= column_b ? transformed(a.values[i++], values) : 0;
        const double y = column_b <= column_a ? transformed(b.values[j++], values) : 0;
        if (!visit(x, y)) return;
    }
}

__device__ inline double direct_gap(const Rows& a, int row_a, const Rows& b, int row_b) {
    const double scale_a = a.scales[row_a], mean_a = a.means[row_a];
    const double scale_b = b.scales[row_b], mean_b = b.means[row_b];
    if (scale_a == 0 || scale_b == 0) return scale_a == scale_b ? 0 : 2;
    auto scaled_term = [&](double x, double y) {
        return term(__dmul_rn(x - mean_a, scale_a), __dmul_rn(y - mean_b, scale_b));
    };
    double gap = 0;
    long long both_zero = a.width;
    walk(a, row_a, b, row_b, VALUES, [&](double x, double y) {
        gap += scaled_term(x, y);
        --both_zero;
        return true;
    });
    return SCALING == CENTRED ? gap + both_zero * scaled_term(0, 0) : gap;
}

// The least that a walk can find, given the product and the sizes. `Walk` in metrics.py says why.
__device__ inline Real least_walked(Real product, Real size, Real other_size) {
    if (WALK == DIVERGENCE) return (size == 0 ? other_size > 0 : product < size) ? BEYOND : 0;
    return product < FAINT ? fmax(size, other_size) : fabs(size - other_size);
}

// Stops early with any value that is not below `limit`.
__device__ inline Real largest_difference(const Rows& a, int row_a, const Rows& b, int row_b,
                                          Real limit) {
    double largest = 0;
    walk(a, row_a, b, row_b, AS_GIVEN, [&](double x, double y) {
        largest = fmax(largest, fabs(x - y));
        return largest < limit;
    });
    return largest;
}

// Of rows that are not empty.
__device__ inline Real divergence(const Rows& a, int row_a, const Rows& b, int row_b) {
    double sum = 0, total_a = 0, total_b = 0;
    walk(a, row_a, b, row_b, AS_GIVEN, [&](double x, double y) {
        if (x > 0) sum += x * __dsub_rn(log(x), log(y));
        total_a += x;
        total_b += y;
        return true;
    });
    const double nats = sum / total_a + __dsub_rn(log(total_b), log(total_a));
    return nats > BEYOND ? BEYOND : fmax(0.0, nats);
}
