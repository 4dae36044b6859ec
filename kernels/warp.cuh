// What the kernels of every domain share.

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// The largest value among lanes that are `stride` apart, within each group of `group` lanes. Both
// are powers of two. All lanes call it.
__device__ __forceinline__ int warp_max(int value, int stride = 1, int group = WARP) {
    for (int distance = stride; distance < group; distance *= 2) {
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// Where a lane's item goes when a warp appends its lanes' items to a list, in lane order.
// All lanes call it; `count` is the length of the list, and grows.
__device__ __forceinline__ int append_slot(bool has_item, int& count) {
    const unsigned holders = __ballot_sync(ALL_LANES, has_item);
    const int slot = count + __popc(holders & ((1u << threadIdx.x % WARP) - 1));
    count += __popc(holders);
    return slot;
}
