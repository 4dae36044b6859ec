// From one range's products to the few keys that matter. Every product is screened against a limit,
// four to a lane. Keys (metric.cuh) are worked out only for groups of 32 in which one may beat it.

#include "metric.cuh"

constexpr int CHUNK = 4 * WARP;  // targets screened by one load
static_assert(RANGE % CHUNK == 0 && RANGE / CHUNK <= 32, "a range's chunks are bits of one word");

// For targets that want no keys of their own. mirror.cu has the other kind.
struct NoInboxes {
    static constexpr bool LISTEN = false;
};

__device__ inline const Quad* lane_quads(const Real* values) {
    return reinterpret_cast<const Quad*>(values) + threadIdx.x;
}

// Bit c is set if any of this lane's four targets in chunk c may beat the limit, or the target's.
template <typename Inboxes>
__device__ inline unsigned screen(const Query& query, Real limit, const Inboxes& inboxes,
                                  const Real* sums, int first) {
    const Quad* products = lane_quads(sums);
    const Quad* sizes = lane_quads(query.targets.sizes + first);
    const Quad* shifts = lane_quads(query.targets.shifts + first);
    const int count = Inboxes::LISTEN ? RANGE : min(RANGE, int(query.targets.height) - first);
    const int chunks = (count + CHUNK - 1) / CHUNK;
    unsigned hopeful = 0;
#pragma unroll 4
    for (int chunk = 0; chunk < chunks; ++chunk) {
        const int at = chunk * WARP;
        const Quad product = products[at], size = sizes[at], shift = shifts[at];
        const Real* p = product.at;
        auto estimate = [&](int i) { return query.estimate(p[i], size.at[i], shift.at[i]); };
        bool any = false;
        if (SCALING == UNIT) {  // the product alone decides, so the largest speaks for all four
            const Real largest = fmax(fmax(p[0], p[1]), fmax(p[2], p[3]));
            any = query.may_beat(limit, query.estimate(largest, 1, 0));
        } else {
#pragma unroll
            for (int i = 0; i < 4; ++i) any |= query.may_beat(limit, estimate(i));
        }
        if constexpr (Inboxes::LISTEN) {
            const Quad theirs = lane_quads(inboxes.limits + first)[at];
#pragma unroll
            for (int i = 0; i < 4; ++i)  // doubtful pairs have passed already
                any |= query.seems_below(theirs.at[i], estimate(i));
        }
        hopeful |= unsigned(any) << chunk;
    }
    return hopeful;
}

__device__ inline unsigned warp_or(unsigned bits) {
    for (int step = WARP / 2; step; step /= 2) bits |= __shfl_xor_sync(ALL_LANES, bits, step);
    return bits;
}

// Offers the keys of the targets from `first` on, whose products are `sums`, but for `left_out`.
template <typename Reduction, typename Inboxes>
__device__ inline void offer_range(const Query& query, const Real* sums, int first,
                                   long long left_out, Reduction& reduction,
                                   const Inboxes& inboxes) {
    const unsigned hopeful = screen(query, reduction.limit, inboxes, sums, first);
    for (unsigned chunks = warp_or(hopeful); chunks; chunks &= chunks - 1) {
        const int chunk = __ffs(chunks) - 1;
        // Eight lanes screened each group of 32 targets.
        for (unsigned lanes = __ballot_sync(ALL_LANES, hopeful >> chunk & 1); lanes;) {
            const int group = (__ffs(lanes) - 1) / 8;
            lanes &= ~(0xffu << 8 * group);
            const int place = chunk * CHUNK + group * WARP + threadIdx.x;
            const int target = first + place;
            Real key = infinity();
            if (target < query.targets.height && target != left_out) {
                if constexpr (Inboxes::LISTEN) {
                    const Real theirs = inboxes.limit_of(target);
                    key = query.key(fmax(reduction.limit, theirs), sums[place], target);
                    if (key < theirs) inboxes.post(target, key, query.row);
                } else {
                    key = query.key(reduction.limit, sums[place], target);
                }
            }
            reduction.offer(key, target);
        }
    }
}
