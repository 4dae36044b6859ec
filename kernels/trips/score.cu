// The cost of tours: each leg's length times the weight carried along it.
//
// Recurrence  Counted by stop instead of by leg, a weight costs its distance from the depot. A
//             stretch of legs then needs only four numbers, and stretches join associatively
//             (`join`), so the segmented sum of loads is a reduction and nothing is scanned.
// Mapping     score_chunks: a warp to CHUNK legs of one tour, a lane to a run of them.
//             join_chunks: a warp to a tour. A tour of n ids has n + 1 legs.
// Rounding    The order of the sums depends only on the tour's own length, so a score repeats
//             bit for bit in any batch.
// Limits      An unknown id makes its tour's score NaN, and reads nothing out of bounds.
//
// Defined by the launcher: THREADS, the size of a block; RUN, the most legs for a lane.

#include "../warp.cuh"
#include "atlas.cuh"

constexpr int CHUNK = WARP * RUN;

struct Stretch {
    double cost = 0;    // as if the vehicle had left the depot where the stretch begins
    double head = 0;    // the weight delivered before its first visit to the depot
    double tail = 0;    // the distance after its last
    Index closed = 0;   // whether it visits the depot at all
};

__device__ Stretch join(const Stretch& a, const Stretch& b) {
    return {a.cost + b.cost + a.tail * b.head, a.closed ? a.head : a.head + b.head,
            b.closed ? b.tail : a.tail + b.tail, a.closed | b.closed};
}

// Lane 0 gets the whole.
__device__ Stretch join_lanes(Stretch own) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        own = join(own, {__shfl_down_sync(ALL_LANES, own.cost, distance),
                         __shfl_down_sync(ALL_LANES, own.head, distance),
                         __shfl_down_sync(ALL_LANES, own.tail, distance),
                         __shfl_down_sync(ALL_LANES, int(own.closed), distance)});
    }
    return own;
}

// Tours that start at `offsets`, or, without those, every `width` ids.
struct Batch {
    const Index* offsets;
    Index tours, width;

    __device__ Index start(Index tour) const { return offsets ? offsets[tour] : tour * width; }
    __device__ Index length(Index tour) const { return start(tour + 1) - start(tour); }

    // A ragged batch leaves some numbers unused, and so needs no prefix sum of its own.
    __device__ Index first_chunk(Index tour) const {
        return offsets ? offsets[tour] / CHUNK + tour : tour * (width / CHUNK + 1);
    }

    __device__ Index tour_of(Index chunk) const {
        if (!offsets) return chunk / (width / CHUNK + 1);
        Index low = 0, high = tours;
        while (high - low > 1) {
            const Index middle = (low + high) / 2;
            (first_chunk(middle) <= chunk ? low : high) = middle;
        }
        return low;
    }
};

template <typename Id>
__global__ void __launch_bounds__(THREADS)
score_chunks(const Place* __restrict__ places, const long long* keys, int slots, int key_count,
             const Id* __restrict__ ids, const Index* offsets, Index tours, Index width,
             double vehicle, Stretch* stretches) {
    const Atlas atlas{places, keys, slots, key_count};
    const Batch batch{offsets, tours, width};
    const Index chunk = thread_number() / WARP;
    const int lane = threadIdx.x % WARP;
    if (chunk >= batch.first_chunk(tours)) return;
    const Index tour = batch.tour_of(chunk), length = batch.length(tour);
    const Index begin = (chunk - batch.first_chunk(tour)) * CHUNK;
    if (begin > length) return;
    const int run = min(Index(RUN), (length - begin) / WARP + 1);

    // Ids are read side by side and visited in runs. Past either end of the tour is the depot.
    __shared__ int staged[THREADS / WARP][CHUNK + 1];
    int* route = staged[threadIdx.x / WARP];
    const Id* tour_ids = ids + batch.start(tour);
    long long read[RUN];
#pragma unroll
    for (int step = 0; step < RUN; ++step) {
        const Index at = begin + step * WARP + lane;
        read[step] = at < length ? tour_ids[at] : DEPOT;
    }
    if (lane == 0) route[0] = begin > 0 ? atlas.slot_of(tour_ids[begin - 1]) : DEPOT;
#pragma unroll
    for (int step = 0; step < RUN; ++step) {
        if (step < run) route[1 + step * WARP + lane] = atlas.slot_of(read[step]);
    }
    __syncwarp();

    route += lane * run;
    Stretch own;
    Place from = places[route[0]];
    for (int step = 1; step <= run; ++step) {
        const Place to = places[route[step]];
        const double leg = arc(from, to);
        own.tail += leg;
        own.cost += vehicle * leg + to.weight * own.tail;
        if (!own.closed) own.head += to.weight;
        if (route[step] == DEPOT) own.tail = 0, own.closed = true;
        from = to;
    }
    own = join_lanes(own);
    if (lane == 0) stretches[chunk] = own;
}

__global__ void __launch_bounds__(THREADS)
join_chunks(const Stretch* __restrict__ stretches, const Index* offsets, Index tours, Index width,
            double radius, double* scores) {
    const Batch batch{offsets, tours, width};
    const Index tour = thread_number() / WARP;
    if (tour >= tours) return;
    const int lane = threadIdx.x % WARP;
    const Index count = batch.length(tour) / CHUNK + 1, run = (count + WARP - 1) / WARP;
    stretches += batch.first_chunk(tour);
    Stretch own;
    for (Index at = lane * run; at < min(count, (lane + 1) * run); ++at) {
        own = join(own, stretches[at]);
    }
    if (count > 1) own = join_lanes(own);
    if (lane == 0) scores[tour] = radius * own.cost;
}
