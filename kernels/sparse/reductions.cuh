// What becomes of one query's keys. A warp offers them 32 at a time, in the order of the targets,
// and only keys below `limit` count. A later target therefore never displaces an equal one.

#include "metric.cuh"

// Every distance.
struct Everything {
    struct Output {
        Real* distances;
        long long stride;
    };

    Real* const line;
    const Real limit = infinity();

    __device__ Everything(const Output& out, int row) : line(out.distances + row * out.stride) {}
    __device__ void offer(Real key, int target) {
        if (key < limit) line[target] = distance_of(key);
    }
    __device__ void finish() {}
};

// The pairs below a fixed limit, in no order. Those beyond the capacity are only counted.
struct Within {
    struct Output {
        int* rows;
        int* indices;
        Real* distances;
        unsigned long long* count;
        long long capacity;
        double limit;
    };

    const Output& out;
    const int row;
    const Real limit;

    __device__ Within(const Output& out, int row) : out(out), row(row), limit(out.limit) {}
    __device__ void offer(Real key, int target) {
        const unsigned takers = __ballot_sync(ALL_LANES, key < limit);
        if (!takers) return;
        long long slot = 0;
        if (threadIdx.x == 0) slot = atomicAdd(out.count, (unsigned long long)__popc(takers));
        slot = __shfl_sync(ALL_LANES, slot, 0) + __popc(takers & ((1u << threadIdx.x) - 1));
        if (key < limit && slot < out.capacity) {
            out.rows[slot] = row;
            out.indices[slot] = target;
            out.distances[slot] = distance_of(key);
        }
    }
    __device__ void finish() {}
};

__device__ inline bool precedes(Real key, int target, Real other_key, int other_target) {
    return (key < other_key) | ((key == other_key) & (target < other_target));
}

// Where there are fewer than k targets, the rest get an infinite key and the index -1.
struct Neighbours {
    Real* distances;
    long long* indices;
    long long k;

    __device__ void write(int row, int rank, Real key, int target) const {
        distances[row * k + rank] = distance_of(key);
        indices[row * k + rank] = target;
    }
};

// The nearest k <= 32, kept sorted with one in each lane.
struct FewNearest {
    using Output = Neighbours;

    const Output& out;
    const int row;
    Real limit = infinity(), held_key = infinity();
    int held_target = -1;

    __device__ FewNearest(const Output& out, int row) : out(out), row(row) {}
    __device__ void offer(Real key, int target) {
        while (const unsigned takers = __ballot_sync(ALL_LANES, key < limit)) {
            const int taker = __ffs(takers) - 1;
            insert(__shfl_sync(ALL_LANES, key, taker), target - int(threadIdx.x) + taker);
            if (threadIdx.x == taker) key = infinity();
        }
    }
    // All lanes bring the same pair. These may come in any order.
    __device__ void insert(Real key, int target) {
        const Real key_before = __shfl_up_sync(ALL_LANES, held_key, 1);
        const int target_before = __shfl_up_sync(ALL_LANES, held_target, 1);
        if (precedes(key, target, held_key, held_target)) {
            const bool moves_up =
                threadIdx.x > 0 && precedes(key, target, key_before, target_before);
            held_key = moves_up ? key_before : key;
            held_target = moves_up ? target_before : target;
        }
        limit = __shfl_sync(ALL_LANES, held_key, int(out.k) - 1);
    }
    // Takes up what `finish` wrote.
    __device__ void resume() {
        if (threadIdx.x >= out.k) return;
        held_key = SIGN * out.distances[row * out.k + threadIdx.x];
        held_target = out.indices[row * out.k + threadIdx.x];
    }
    __device__ void finish() {
        if (threadIdx.x < out.k) out.write(row, threadIdx.x, held_key, held_target);
    }
};

// The nearest k of any size. Candidates pile up in global memory; a full pile is sorted and cut to
// k, which lowers the limit.
struct ManyNearest {
    struct alignas(2 * sizeof(Real)) Candidate {
        Real key;
        int target;
    };
    struct Output {
        Neighbours neighbours;
        Candidate* piles;    // one for each block of this launch
        long long capacity;  // a power of two, at least k + 32
    };

    const Output& out;
    const int row;
    Candidate* const pile;
    Real limit = infinity();
    int count = 0;

    __device__ ManyNearest(const Output& out, int row)
        : out(out), row(row), pile(out.piles + blockIdx.x * out.capacity) {}

    __device__ void offer(Real key, int target) {
        const int slot = append_slot(key < limit, count);
        if (key < limit) pile[slot] = {key, target};
        if (count + WARP > out.capacity) {
            sort();
            count = out.neighbours.k;
            limit = pile[count - 1].key;
        }
    }

    __device__ void finish() {
        sort();
        for (unsigned rank = threadIdx.x; rank < out.neighbours.k; rank += WARP) {
            const Candidate found = rank < count ? pile[rank] : Candidate{infinity(), -1};
            out.neighbours.write(row, rank, found.key, found.target);
        }
    }

    // The bitonic network in which every comparison points one way, so that any count will do.
    __device__ void sort() {
        __syncwarp();
        for (unsigned half = 1; half < count; half *= 2)
            for (unsigned reach = half; reach; reach /= 2) {
                for (unsigned pair = threadIdx.x;; pair += WARP) {
                    const unsigned low = 2 * pair - (pair & (reach - 1));
                    const unsigned high = low ^ (reach == half ? 2 * half - 1 : reach);
                    if (low >= count) break;
                    if (high >= count) continue;
                    const Candidate a = pile[low], b = pile[high];
                    if (precedes(b.key, b.target, a.key, a.target)) {
                        pile[low] = b;
                        pile[high] = a;
                    }
                }
                __syncwarp();
            }
    }
};
