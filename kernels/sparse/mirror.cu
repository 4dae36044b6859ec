// The nearest k <= 32 among the rows of one matrix, with each pair's product summed once.
//
// A block is one warp and takes one row, as in compare.cu, but stops at the end of the row's own
// range. Later rows make its other keys, and post those below its limit to its inbox. Rows are
// launched in growing waves, and `absorb` empties the inboxes after each, which lowers the limits.
//
// Timing decides which keys are posted, but never the result: whatever limit is read, the row
// already has k keys that are no higher.
//
// Limits: as in compare.cu. Ties go to the lower target, and those k keys are all of lower targets.

#include "products.cuh"
#include "reductions.cuh"
#include "screening.cuh"

// Each inbox is a linked list in one pool. A wave that exhausts the pool is given up.
struct Inboxes {
    static constexpr bool LISTEN = true;
    static constexpr int EMPTY = -1;

    struct alignas(16) Letter {
        Real key;
        int sender, next;
    };

    Real* limits;
    int* latest;
    Letter* letters;
    unsigned long long* used;
    long long capacity;

    __device__ Real limit_of(int row) const { return *(volatile Real*)(limits + row); }
    __device__ void announce(int row, Real limit) const {
        if (threadIdx.x == 0) limits[row] = limit;
    }
    __device__ bool exhausted() const {
        return __any_sync(ALL_LANES, *(volatile long long*)used > capacity);
    }
    __device__ void post(int row, Real key, int sender) const {
        const long long slot = atomicAdd(used, 1ull);
        if (slot < capacity) letters[slot] = {key, sender, atomicExch(latest + row, int(slot))};
    }
};

// The first `square` rows post nothing, and all meet each other instead. Row i leaves out i + own.
// A row with k duplicates uses up `penalty` letters, since compare.cu would stop early for it.
__global__ void __launch_bounds__(WARP)
    mirror(Rows rows, int first_row, int square, long long own, unsigned long long penalty,
           FromPostings products, Inboxes inboxes, Neighbours output) {
    if (inboxes.exhausted()) return;
    const Query query(rows, rows, first_row + blockIdx.x);
    FewNearest nearest(output, query.row);

    const bool posts = query.row >= square;
    const int last = (posts ? query.row : square - 1) / RANGE;
    for (int range = 0, first = 0; range <= last; ++range, first += RANGE) {
        const bool they_listen = posts && range < last;
        // Blank rows are all alike, so the k that this one has met beat it for later targets too.
        if (unbeatable(nearest.limit) && (query.blank || !they_listen)) break;
        const Real* sums = products.sum_range(rows, query.row, range);
        if (they_listen)
            offer_range(query, sums, first, query.row + own, nearest, inboxes);
        else
            offer_range(query, sums, first, query.row + own, nearest, NoInboxes{});
        inboxes.announce(query.row, nearest.limit);
    }
    nearest.finish();
    if (threadIdx.x == 0 && unbeatable(nearest.limit) && !query.blank)
        atomicAdd(inboxes.used, penalty);
}

// A block is one warp, and takes one row's inbox into its neighbours.
__global__ void __launch_bounds__(WARP) absorb(Inboxes inboxes, Neighbours output) {
    const int row = blockIdx.x;
    int slot = inboxes.latest[row];
    if (slot == Inboxes::EMPTY || inboxes.exhausted()) return;
    FewNearest nearest(output, row);
    nearest.resume();
    while (slot != Inboxes::EMPTY) {
        const Inboxes::Letter letter = inboxes.letters[slot];
        nearest.insert(letter.key, letter.sender);
        slot = letter.next;
    }
    nearest.finish();
    inboxes.announce(row, nearest.limit);
    if (threadIdx.x == 0) inboxes.latest[row] = Inboxes::EMPTY;
}
