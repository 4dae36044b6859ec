// From the product of two rows to their key. The launcher defines the metric's fields.

#include "rows.cuh"

constexpr Real ROUNDING = sizeof(Real) == 4 ? 0x1p-24 : 0x1p-53;
constexpr Real UNDERFLOW_LOSS = sizeof(Real) == 4 ? 0x1p-126 : 0x1p-1022;

// Zero weights are skipped by hand: the compiler may not assume that 0 × x is 0.
template <int GAP, int SHARED, int COLUMNS, int ONE, typename T>
__device__ inline T form(T gap, T product, T width) {
    T sum = -T(0);
    if (ONE) sum += T(ONE);
    if (COLUMNS) sum = fma(T(COLUMNS), width, sum);
    if (SHARED) sum = fma(T(SHARED), product, sum);
    if (GAP) sum = GAP == 1 ? sum + gap : fma(T(GAP), gap, sum);
    return sum;
}

template <typename T>
__device__ inline T ratio(T gap, T product, T width) {
    const T above = form<ABOVE_GAP, ABOVE_PRODUCT, ABOVE_COLUMNS, ABOVE_ONE>(gap, product, width);
    const T below = form<BELOW_GAP, BELOW_PRODUCT, BELOW_COLUMNS, BELOW_ONE>(gap, product, width);
    return below == 0 ? 0 : above / below;
}

template <typename T>
__device__ inline Real key_of(T gap, T product, T width) {
    const T value = ratio(gap, product, width);
    return SIGN * (ROOT ? sqrt(value) : value);
}

__device__ inline Real distance_of(Real key) { return SIGN > 0 ? key : 0 - key; }

// Nothing displaces k duplicates.
__device__ inline bool unbeatable(Real limit) { return CANCELS && SIGN > 0 && limit <= 0; }

// The gap by its definition, from the values as given. One thread walks both rows.
__device__ inline double direct_gap(const Rows& a, int row_a, const Rows& b, int row_b) {
    const double scale_a = a.scales[row_a], mean_a = a.means[row_a];
    const double scale_b = b.scales[row_b], mean_b = b.means[row_b];
    if (scale_a == 0 || scale_b == 0) return scale_a == scale_b ? 0 : 2;
    auto term = [&](double x, double y) {
        // A fused multiply-add would round one side only, and equal rows would differ.
        const double difference = __dmul_rn(x - mean_a, scale_a) - __dmul_rn(y - mean_b, scale_b);
        return PRODUCT_KIND == MULTIPLY ? __dmul_rn(difference, difference) : fabs(difference);
    };

    long long i = a.offsets[row_a], j = b.offsets[row_b], both_zero = a.width;
    const long long stop_a = a.offsets[row_a + 1], stop_b = b.offsets[row_b + 1];
    double gap = 0;
    for (; i < stop_a || j < stop_b; --both_zero) {
        const int column_a = i < stop_a ? a.columns[i] : PAST_THE_END;
        const int column_b = j < stop_b ? b.columns[j] : PAST_THE_END;
        const double x = column_a <= column_b ? transformed(a.values[i++], VALUES) : 0;
        const double y = column_b <= column_a ? transformed(b.values[j++], VALUES) : 0;
        gap += term(x, y);
    }
    return SCALING == CENTRED ? gap + both_zero * term(0, 0) : gap;
}

// A gap from the expanded form, and the magnitude of the numbers that were subtracted for it.
struct Estimate {
    Real product, gap, magnitude;

    __device__ Real error(Real roundoff) const { return fma(roundoff, magnitude, UNDERFLOW_LOSS); }
    __device__ bool doubtful(Real roundoff) const {
        return CANCELS && gap <= Real(TRUST) * error(roundoff);
    }
};

struct Query {
    const Rows &queries, &targets;
    const int row;
    const Real size, shift, width;
    const bool blank;
    const Real roundoff;  // infinite for a blank row, all of whose gaps `direct_gap` decides

    __device__ Query(const Rows& queries, const Rows& targets, int row)
        : queries(queries), targets(targets), row(row), size(queries.sizes[row]),
          shift(queries.shifts[row]), width(queries.width), blank(queries.scales[row] == 0),
          roundoff(blank ? infinity() : roundoff_of(queries, row)) {}

    __device__ static Real roundoff_of(const Rows& rows, int row) {
        return (rows.offsets[row + 1] - rows.offsets[row] + EXTRA_ROUNDINGS) * ROUNDING;
    }

    __device__ Estimate estimate(Real product, Real other_size, Real other_shift) const {
        const Real sizes = SCALING == NONE ? size + other_size : 2;
        Real magnitude = sizes;
        if (SCALING == CENTRED) {
            const Real shifts = fabs(shift) + fabs(other_shift);
            magnitude = fma(shifts, shifts, sizes);
            product = fma(-shift, other_shift, product);
        }
        const Real gap = fma(Real(-2), product, sizes);
        return {product, SCALING == NONE ? gap : fmin(gap, Real(4)), magnitude};
    }

    __device__ bool seems_below(Real limit, Estimate pair) const {
        const Real value = ratio(pair.gap, pair.product, width);
        return ROOT ? SIGN < 0 || value <= limit * limit : SIGN * value < limit;
    }

    // The quick test that every pair gets. It never refuses a key below `limit`.
    __device__ bool may_beat(Real limit, Estimate pair) const {
        return seems_below(limit, pair) | pair.doubtful(roundoff);
    }

    // The pair's key, or any key not below `limit` if it is not below it.
    __device__ Real key(Real limit, Real product, int target) const {
        const Estimate pair = estimate(product, targets.sizes[target], targets.shifts[target]);
        if (pair.doubtful(roundoff)) {
            // By the shorter row, so that the choice is the same from either side.
            const Real shared = blank ? roundoff : fmin(roundoff, roundoff_of(targets, target));
            if (pair.doubtful(shared)) {
                const Real least_gap = fmax(Real(0), pair.gap - pair.error(shared));
                if (SIGN > 0 && key_of(least_gap, pair.product, width) >= limit) return limit;
                const double gap = direct_gap(queries, row, targets, target);
                return key_of<double>(gap, pair.product, queries.width);
            }
        }
        return key_of(pair.gap, pair.product, width);
    }
};
