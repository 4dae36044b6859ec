// Compares queries with all targets, and reduces the distances as they are made.
//
//     product[target] += query[column] ⊗ target[column], over shared columns in ascending order
//     key = closing formula(product, the two rows' sizes)
//
// A block is one warp and takes one query through the targets, RANGE at a time. For each range it
// sums the products (products.cuh), screens them all against the reduction's limit, four to a lane,
// and works out the key (metric.cuh) only for groups of 32 in which one may beat it.
//
// Limits: fewer than 2^31 queries, targets and postings. Ties go to the lower target.

#include "products.cuh"
#include "reductions.cuh"

constexpr int CHUNK = 4 * WARP;  // targets screened by one load
static_assert(RANGE % CHUNK == 0 && RANGE / CHUNK <= 32, "a range's chunks are bits of one word");

// Bit c is set if any of this lane's four targets in chunk c may beat the limit.
__device__ inline unsigned screen(const Query& query, Real limit, const Real* sums, int first) {
    const Quad* products = reinterpret_cast<const Quad*>(sums) + threadIdx.x;
    const Quad* sizes = reinterpret_cast<const Quad*>(query.targets.sizes + first) + threadIdx.x;
    const Quad* shifts = reinterpret_cast<const Quad*>(query.targets.shifts + first) + threadIdx.x;
    const int chunks = (min(RANGE, int(query.targets.height) - first) + CHUNK - 1) / CHUNK;
    unsigned hopeful = 0;
#pragma unroll 4
    for (int chunk = 0; chunk < chunks; ++chunk) {
        const int at = chunk * WARP;
        const Quad product = products[at], size = sizes[at], shift = shifts[at];
        const Real* p = product.at;
        bool any = false;
        if (SCALING == UNIT) {  // the product alone decides, so the largest speaks for all four
            const Real largest = fmax(fmax(p[0], p[1]), fmax(p[2], p[3]));
            any = query.may_beat(limit, query.estimate(largest, 1, 0));
        } else {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                any |= query.may_beat(limit, query.estimate(p[i], size.at[i], shift.at[i]));
        }
        hopeful |= unsigned(any) << chunk;
    }
    return hopeful;
}

__device__ inline unsigned warp_or(unsigned bits) {
    for (int step = WARP / 2; step; step /= 2) bits |= __shfl_xor_sync(ALL_LANES, bits, step);
    return bits;
}

// Query i leaves out target i + own.
template <typename Products, typename Reduction>
__global__ void __launch_bounds__(WARP)
    compare(Rows queries, Rows targets, int first_query, long long own, Products products,
            typename Reduction::Output output) {
    const Query query(queries, targets, first_query + blockIdx.x);
    Reduction reduction(output, query.row);

    for (int range = 0, first = 0; first < targets.height; ++range, first += RANGE) {
        if (CANCELS && SIGN > 0 && reduction.limit <= 0) break;  // nothing displaces k duplicates
        const Real* sums = products.sum_range(queries, query.row, range);
        const unsigned hopeful = screen(query, reduction.limit, sums, first);

        for (unsigned chunks = warp_or(hopeful); chunks; chunks &= chunks - 1) {
            const int chunk = __ffs(chunks) - 1;
            // Eight lanes screened each group of 32 targets.
            for (unsigned lanes = __ballot_sync(ALL_LANES, hopeful >> chunk & 1); lanes;) {
                const int group = (__ffs(lanes) - 1) / 8;
                lanes &= ~(0xffu << 8 * group);
                const int place = chunk * CHUNK + group * WARP + threadIdx.x;
                const int target = first + place;
                Real key = infinity();
                if (target < targets.height && target != query.row + own)
                    key = query.key(reduction.limit, sums[place], target);
                reduction.offer(key, target);
            }
        }
    }
    reduction.finish();
}
