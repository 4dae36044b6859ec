// Choosing which pieces meet in each of the next steps.
//
// A piece that has no partner yet takes a random stop of its own, and asks the piece that holds a
// stop near it, or one in the same direction from the depot. A request that outranks all others to
// and from both pieces is granted, and those that are left ask again.
//
// A block makes one step's pairs, and a thread asks for a piece. Ranks are random, and ties go to
// the higher piece. The pairs are the same in every run; only their order in the list is not.

#include "pieces.cuh"

struct Extent {
    long long stops, neighbours, pieces, reach;
};

__device__ int acquaintance(const Ground& ground, const Pieces& pieces, const Extent& extent,
                            int piece, bool by_bearing, Bits bits) {
    const int size = pieces.sizes[piece] - 2, stops = extent.stops;
    if (size == 0 || extent.pieces <= FEW_PIECES) return any_below(bits, extent.pieces);
    const int stop = pieces.stops[pieces.starts[piece] + 1 + below(bits, 0, size)];
    if (!by_bearing) {
        const int rank = any_below(bits, extent.neighbours);
        return pieces.owners[ground.near[stop * extent.neighbours + rank]];
    }
    const int offset = any_below(bits, 2 * extent.reach + 1) - extent.reach;
    return pieces.owners[ground.by_bearing[(ground.bearing_ranks[stop] + offset + stops) % stops]];
}

// Each array has a row for each step. `askers` gets one piece of each pair, and then NOBODY.
__global__ void __launch_bounds__(1024)
    match(Ground ground, Pieces pieces, Extent extent, Bits seed, int first_step, int* partners,
          int* askers, int* asked, Bits* claims) {
    __shared__ int pairs;
    const int count = extent.pieces;
    const long long row = blockIdx.x * extent.pieces;
    partners += row, asked += row, claims += row, askers += blockIdx.x * (extent.pieces / 2);
    for (int piece = threadIdx.x; piece < count; piece += blockDim.x) {
        partners[piece] = NOBODY, claims[piece] = 0;
        if (piece < count / 2) askers[piece] = NOBODY;
    }
    if (threadIdx.x == 0) pairs = 0;
    for (int call = 0; call < CALLS; ++call) {
        const Bits key = random_bits(seed, Bits(first_step + blockIdx.x) * CALLS + call);
        // A later call's claims outrank all that are left from earlier ones.
        const auto claim_of = [&](int piece) {
            return Bits(call + 1) << 56 | random_bits(key, piece) >> 40 << 32 | piece;
        };
        __syncthreads();
        for (int piece = threadIdx.x; piece < count; piece += blockDim.x) {
            asked[piece] = NOBODY;
            const bool by_bearing = below(random_bits(key, piece), 0, 16) < BY_BEARING;
            for (int search = 0; search < SEARCHES && partners[piece] == NOBODY; ++search) {
                const Bits bits = random_bits(random_bits(key, piece), search);
                const int other = acquaintance(ground, pieces, extent, piece, by_bearing, bits);
                if (other == NOBODY || other == piece || partners[other] != NOBODY) continue;
                asked[piece] = other;
                atomicMax(&claims[piece], claim_of(piece));
                atomicMax(&claims[other], claim_of(piece));
                break;
            }
        }
        __syncthreads();
        for (int piece = threadIdx.x; piece < count; piece += blockDim.x) {
            const int other = asked[piece];
            const Bits claim = claim_of(piece);
            if (other != NOBODY && claims[piece] == claim && claims[other] == claim) {
                partners[piece] = other, partners[other] = piece;
                askers[atomicAdd(&pairs, 1)] = piece;
            }
        }
    }
}
