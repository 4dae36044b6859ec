// Sharing out work of very unequal sizes among blocks of one warp. The host's side: queues.py.
//
// The work waits in queues, heaviest first. A warp has scratch enough for its first queue and all
// later ones, and empties them in turn. So a few giants neither run last nor starve the rest.

#include "../warp.cuh"

struct Post {
    long long first_queue, scratch_offset;
};

// The next place in a queue, for the whole warp. `taken` starts at zero.
__device__ __forceinline__ int take_ticket(int* taken) {
    int ticket = 0;
    if (threadIdx.x == 0) ticket = atomicAdd(taken, 1);
    return __shfl_sync(ALL_LANES, ticket, 0);
}
