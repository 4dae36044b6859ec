// From the product of two rows to their key. The launcher defines the metric's fields.

#include "walks.cuh"

constexpr Real ROUNDING = sizeof(Real) == 4 ? 0x1p-24 : 0x1p-53;
constexpr Real POWER_SLACK = 1.001;  // more than any power and root lose to rounding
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
    const T value = below == 0 ? 0 : above / below;
    return FACTOR == 1 ? value : T(FACTOR) * value;
}

template <typename T>
__device__ inline Real key_of(T gap, T product, T width) {
    const T value = ratio(gap, product, width);
    if (EXPONENT != 2) return pow(double(value), 1 / EXPONENT);
    return SIGN * (ROOT ? sqrt(value) : value);
}

__device__ inline Real distance_of(Real key) {
    if (WALK == DIVERGENCE && key == BEYOND) return infinity();
    return SIGN > 0 ? key : 0 - key;
}

// Nothing displaces k duplicates.
__device__ inline bool unbeatable(Real limit) { return CANCELS && SIGN > 0 && limit <= 0; }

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
        if (WALK != NEVER) return {product, least_walked(product, size, other_size), 0};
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
        if (EXPONENT != 2) return value <= raised(limit) * POWER_SLACK;
        return ROOT ? SIGN < 0 || value <= limit * limit : SIGN * value < limit;
    }

    // The quick test that every pair gets. It never refuses a key below `limit`.
    __device__ bool may_beat(Real limit, Estimate pair) const {
        return seems_below(limit, pair) | pair.doubtful(roundoff);
    }

    // The pair's key, or any key not below `limit` if it is not below it.
    __device__ Real key(Real limit, Real product, int target) const {
        const Estimate pair = estimate(product, targets.sizes[target], targets.shifts[target]);
        if (WALK != NEVER) {
            if (product == 0 || pair.gap >= fmin(limit, BEYOND)) return pair.gap;
            return WALK == LARGEST ? largest_difference(queries, row, targets, target, limit)
                                   : divergence(queries, row, targets, target);
        }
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
