// Where one query's products come from. `sum_range` gives those of RANGE consecutive targets, and
// must be called for each range in turn.

#include "terms.cuh"

// Steps whose loads are issued together: hides the latency of L2, costs registers.
constexpr int STEPS_IN_FLIGHT = 8;

// Summed in shared memory from an inverted index. A *step* adds up to 32 postings of one column.
// They name different targets, so no atomics are needed, and each sum runs in column order.
struct FromPostings {
    struct alignas(16) Step {
        int first, last;
        Real weight;
    };

    const Segment* segments;
    const unsigned short* places;
    const Real* weights;
    long long* cursors;  // for each entry of the queries, its column's next segment

    __device__ const Real* sum_range(const Rows& queries, int row, int range) const {
        __shared__ Quad sums[RANGE / 4];
        const int lane = threadIdx.x;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < RANGE / 4; i += WARP) sums[i + lane] = Quad{};

        const long long stop = queries.offsets[row + 1];
        for (long long first = queries.offsets[row]; first < stop; first += WARP) {
            Step list{0, -1, 0};
            if (const long long entry = first + lane; entry < stop) {
                const long long cursor = cursors[entry];
                const int column = queries.columns[entry];
                list.weight = queries.weights[entry];
                const Segment next = segments[cursor];
                if ((next.column == column) & (next.range == range)) {
                    list.first = next.start;
                    list.last = next.stop - 1;
                    cursors[entry] = cursor + 1;
                }
            }
            add_lists(list, reinterpret_cast<Real*>(sums));
        }
        __syncwarp();
        return reinterpret_cast<Real*>(sums);
    }

    // Each lane brings one list. Most are a step or two long, so they are laid end to end as one
    // run of steps: loads can then be issued ahead, across the ends of lists.
    __device__ void add_lists(Step list, Real* sums) const {
        __shared__ Step steps[WARP];
        const int lane = threadIdx.x;
        const int own_steps = unsigned(list.last - list.first + WARP) / WARP;
        int steps_so_far = own_steps;
        for (int reach = 1; reach < WARP; reach *= 2) {
            const int below = __shfl_up_sync(ALL_LANES, steps_so_far, reach);
            if (lane >= reach) steps_so_far += below;
        }
        const int total = __shfl_sync(ALL_LANES, steps_so_far, WARP - 1);
        const int origin = list.first - (steps_so_far - own_steps) * WARP;

        for (int first = 0; first < total; first += WARP) {
            const int step = first + lane;
            int owner = 0;
            for (int reach = WARP / 2; reach; reach /= 2)
                if (__shfl_sync(ALL_LANES, steps_so_far, owner + reach - 1) <= step) owner += reach;
            const Step planned{__shfl_sync(ALL_LANES, origin, owner) + step * WARP,
                               __shfl_sync(ALL_LANES, list.last, owner),
                               __shfl_sync(ALL_LANES, list.weight, owner)};
            steps[lane] = step < total ? planned : Step{};  // a weight of 0 adds nothing
            __syncwarp();
            const int count = min(WARP, total - first);
#pragma unroll 1
            for (int done = 0; done < count; done += STEPS_IN_FLIGHT) add_steps(steps + done, sums);
        }
    }

    // Lanes past a list's end repeat its last posting, and so store the same sum in the same place.
    // That needs no branch, and costs no further bank conflict.
    __device__ void add_steps(const Step* steps, Real* sums) const {
        int place[STEPS_IN_FLIGHT];
        Real ours[STEPS_IN_FLIGHT], theirs[STEPS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < STEPS_IN_FLIGHT; ++i) {
            const Step step = steps[i];
            const int posting = min(step.first + int(threadIdx.x), step.last);
            ours[i] = step.weight;
            place[i] = __ldg(places + posting);
            theirs[i] = VALUES == PRESENCE && SCALING == NONE ? 1 : __ldg(weights + posting);
        }
#pragma unroll
        for (int i = 0; i < STEPS_IN_FLIGHT; ++i) {
            const Real sum = add_product(sums[place[i]], ours[i], theirs[i]);
            __syncwarp();
            sums[place[i]] = sum;
            __syncwarp();
        }
    }
};

// Already summed by multiply.cu: one line for each block of this launch.
struct FromPanels {
    const Real* products;
    long long stride;

    __device__ const Real* sum_range(const Rows&, int, int range) const {
        return products + blockIdx.x * stride + (long long)range * RANGE;
    }
};
