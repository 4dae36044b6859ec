// Turns the scan's events into verdicts, and the verdicts into a list of pairs to align.

#include "filter_judge.cuh"

// A warp takes events far apart, so that even a short list is spread over the whole card.
template <int = 0>
__global__ void judge_events(Judge judge, Events events) {
    const int warps = gridDim.x * blockDim.x / WARP;
    const int count = min((long long)*events.count, events.capacity);
    for (int first = (blockIdx.x * blockDim.x + threadIdx.x) / WARP; first < count;
         first += warps * WARP) {
        const int own = first + threadIdx.x % WARP * warps;
        judge(own < count, own < count ? events.list[own] : Event{});
    }
}

// One thread block to `span` columns of one row. Columns from `first_short` on pass untried. Each
// pair advances its row's cursor, and is written there unless `queries` is null.
template <int = 0>
__global__ void list_passed(const int* verdicts, const int* order, int first_row, int columns,
                            int first_short, int span, int self_shift, int* cursors, int* queries,
                            int* targets, int* cells) {
    const int row = first_row + blockIdx.x, end = min(columns, int(blockIdx.y + 1) * span);
    for (int column = blockIdx.y * span + threadIdx.x; column < end; column += blockDim.x) {
        const int cell = row * columns + column;
        if (column < first_short && verdicts[cell] != PASSED) continue;
        if (order[column] == row + self_shift) continue;
        const int place = atomicAdd(&cursors[blockIdx.x], 1);
        if (queries) queries[place] = row, targets[place] = order[column], cells[place] = cell;
    }
}
