// Finds the diagonals that may be seeds (step 2 of filter_rule.py), on tensor cores.
//
// A thread block follows 64 × 128 neighbouring diagonals along one segment of the tape. At step s,
// sum (r, c) adds target residue 128 r + s times tape position c + s, so each stays on its
// diagonal, and four steps of them all are one int8 product of 64 × 32 by 32 × 128. A warp has 16
// rows. It looks the targets' coordinates up as it goes, straight into the left operand's
// registers. The right operand is read from shared memory, where its columns overlap.
//
// After each block the sums are floored at 0. One that has reached SEED is listed as an event, and
// starts again. If the list is full the warp judges its events at once: slow, but none is lost.
//
// The product is `wgmma` when compiled for sm_90a, and `mma.sync` otherwise.

#include "filter_judge.cuh"

constexpr int THREADS = 128, ROWS = 64, COLUMNS = 128, SUMS = ROWS * COLUMNS / THREADS;
constexpr int STAGE = 768;  // steps staged at once: as many as leave room for four thread blocks
constexpr int PRODUCTS = BLOCK / 4;
constexpr int ROW_BLOCKS = COLUMNS / BLOCK;
constexpr int STAGED_BLOCKS = (ROWS - 1) * ROW_BLOCKS + STAGE / BLOCK + 1;  // one is read ahead
static_assert(RANK == 8 && BLOCK == 16 && DIAGONALS == ROWS * COLUMNS && (SEED & SEED - 1) == 0);

// A spare block after each row's puts the rows of a warp on different banks.
__device__ constexpr unsigned spaced(unsigned block) { return block + block / ROW_BLOCKS; }

struct Staged {
    int4 tape[2][STAGE + COLUMNS];      // [half of the coordinates][p]: positions p to p + 3
    int letters[PADDING + 1][2][WARP];  // [code][half], once for each bank
    uint4 codes[STAGED_BLOCKS + STAGED_BLOCKS / ROW_BLOCKS];
};

using Sums = int[SUMS];  // sum 4x + 2y + z is row lane / 4 + 8y and column 8x + 2 (lane % 4) + z
using Left = int[PRODUCTS][4];

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr int RESIDENT_BLOCKS = 4;

#define FOUR(at) "+r"(sums[at]), "+r"(sums[at + 1]), "+r"(sums[at + 2]), "+r"(sums[at + 3])
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)
#define ALL_SUMS SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)

__device__ __forceinline__ void publish_stage() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
}

__device__ __forceinline__ void add_block(Sums& sums, const Left& left, const Staged& staged,
                                          int step) {
    // In units of 16 bytes: the start, the way to the other half, and the way to 8 columns on.
    const unsigned start = shared_address(staged.tape) / 16 + step + ((STAGE + COLUMNS) << 16);
    asm volatile("wgmma.fence.sync.aligned;" : ALL_SUMS::"memory");
#pragma unroll
    for (int k = 0; k < PRODUCTS; k++) {
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {"
            " %0,  %1,  %2,  %3,  %4,  %5,  %6,  %7,  %8,  %9, %10, %11, %12, %13, %14, %15,"
            "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31,"
            "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47,"
            "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
            "}, {%64, %65, %66, %67}, %68, 1;"
            : ALL_SUMS
            : "r"(left[k][0]), "r"(left[k][1]), "r"(left[k][2]), "r"(left[k][3]),
              "l"(8ull << 32 | start + 4 * k));
    }
    asm volatile("wgmma.commit_group.sync.aligned;");
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ALL_SUMS::"memory");
}

#else

constexpr int RESIDENT_BLOCKS = 3;  // a fourth would leave too few registers

__device__ __forceinline__ void publish_stage() { __syncthreads(); }

// 16 rows by 8 columns.
__device__ __forceinline__ void add_product(int* sums, const int (&left)[4], const int* right) {
#if HAS_SM_80
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1]));
#else
#pragma unroll
    for (int part = 0; part < 4; part++) {
        asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[part % 2 * 2]), "+r"(sums[part % 2 * 2 + 1])
            : "r"(left[part]), "r"(right[part / 2]));
    }
#endif
}

// Eight columns in the block's second half read what the next eight read in its first.
__device__ __forceinline__ void add_block(Sums& sums, const Left& left, const Staged& staged,
                                          int step) {
    const int lane = threadIdx.x % WARP;
    const int half = lane / 8 % 2, position = step + lane % 8 + lane / 16 * 4;
    const unsigned start = shared_address(&staged.tape[half][position]);
#pragma unroll
    for (int x = 0; x <= COLUMNS / 8; x++) {
        int right[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(right[0]), "=r"(right[1]), "=r"(right[2]), "=r"(right[3])
                     : "r"(start + x * 8 * 16));
#pragma unroll
        for (int k = 0; k < 2; k++) {
            if (x > 0) add_product(sums + 4 * (x - 1), left[k + 2], right + 2 * k);
            if (x < COLUMNS / 8) add_product(sums + 4 * x, left[k], right + 2 * k);
        }
    }
}

#endif

// In product k, a lane has residue 4k + lane % 4 of the block, for each of its two rows.
__device__ __forceinline__ void look_up(Left& left, const Staged& staged, int row, unsigned step) {
    static_assert(sizeof staged.letters[0] == 256, "so that a code is one byte of its address");
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int y = 0; y < 2; y++) {
        const unsigned block = spaced(ROW_BLOCKS) * (row + 8 * y) + spaced(step / BLOCK);
        const unsigned codes = ((const unsigned*)&staged.codes[block])[lane % 4];
#pragma unroll
        for (int k = 0; k < PRODUCTS; k++) {
            const unsigned offset = __byte_perm(codes, 4 * lane, 0x5504 + 16 * k);
            const int* halves = (const int*)((const char*)staged.letters + offset);
            left[k][y] = halves[0], left[k][y + 2] = halves[WARP];
        }
    }
}

__device__ __forceinline__ void stage(Staged& staged, const Judge& judge, Event first, int steps,
                                      int block_count) {
    constexpr unsigned WORD = PADDING * 0x01010101u;
    const uint4 blank = {WORD, WORD, WORD, WORD};
    __syncthreads();
#pragma unroll 5
    for (int b = threadIdx.x; b <= (ROWS - 1) * ROW_BLOCKS + steps / BLOCK; b += THREADS) {
        const bool exists = unsigned(first.block + b) < block_count;
        staged.codes[spaced(b)] = exists ? __ldg(judge.blocks.codes + first.block + b) : blank;
    }
#pragma unroll 2
    for (int p = threadIdx.x; p < steps + COLUMNS; p += THREADS) {
        const int2* from = judge.tape.vectors + first.position + p;
        const int2 a = __ldg(from), b = __ldg(from + 1), c = __ldg(from + 2), d = __ldg(from + 3);
        staged.tape[0][p] = {a.x, b.x, c.x, d.x};
        staged.tape[1][p] = {a.y, b.y, c.y, d.y};
    }
    publish_stage();
}

// max(sum, 0) on the idle pipe for floats. Read as one, a negative sum is NaN or negative, and
// saturates to 0. Any other is subnormal, and stays.
__device__ __forceinline__ int floored(int sum) {
    float value = __int_as_float(sum);
    asm("add.sat.f32 %0, %0, 0f00000000;" : "+f"(value));
    return __float_as_int(value);
}

// Adds blocks until one of the warp's sums has reached SEED (true), or the stage is used up.
__device__ __forceinline__ bool advance(Sums& sums, const Staged& staged, int row, int& step,
                                        int steps) {
    Left left;
    look_up(left, staged, row, step);
#pragma unroll 1
    while (step < steps) {
        add_block(sums, left, staged, step);
        step += BLOCK;
        look_up(left, staged, row, step);
        int any = 0;
#pragma unroll
        for (int& sum : sums) any |= sum = floored(sum);
        if (__any_sync(ALL_LANES, any >= SEED)) return true;
    }
    return false;
}

// `corner` is the event that the lane's first sum would be.
__device__ __forceinline__ void report(Sums& sums, Event corner, const Events& events,
                                       const Judge& judge) {
    unsigned long long reached = 0;
#pragma unroll
    for (int at = 0; at < SUMS; at++)
        if (sums[at] >= SEED) reached |= 1ull << at, sums[at] = 0;
    long long place = reached ? atomicAdd(events.count, __popcll(reached)) : 0;
    do {
        const int at = __ffsll(reached) - 1;
        const Event event = {corner.position + at / 4 * 8 + at % 2,
                             corner.block + at / 2 % 2 * 8 * ROW_BLOCKS};
        const bool fits = place < events.capacity;
        if (reached && fits) events.list[place++] = event;
        if (__any_sync(ALL_LANES, reached && !fits)) judge(reached && !fits, event);
        reached &= reached - 1;
    } while (__any_sync(ALL_LANES, reached != 0));
}

// The grid is runs of diagonals by segments. A segment is whole queries, from `segments[y]` on.
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    find_seeds(Judge judge, const int* segments, Events events) {
    __shared__ Staged staged;
    const int lane = threadIdx.x % WARP, row = threadIdx.x / WARP * 16 + lane / 4;
    const int block_count = *judge.blocks.count;

    // The last column starts just before the segment, and the first runs until it has left it.
    const int start = segments[blockIdx.y] - COLUMNS;
    const int length = (segments[blockIdx.y + 1] - start) / BLOCK * BLOCK;
    const int origin = int(blockIdx.x) * (DIAGONALS / BLOCK) - length / BLOCK;
    const int begin = max(0, -origin - DIAGONALS / BLOCK) * BLOCK;
    const int end = min(length / BLOCK, block_count - origin) * BLOCK;

    for (int at = threadIdx.x / WARP; at < 2 * (PADDING + 1); at += THREADS / WARP)
        staged.letters[at / 2][at % 2][lane] = ((const int*)judge.embedding->letters)[at];

    Sums sums = {};
    for (int done = begin; done < end; done += STAGE) {
        const int steps = min(STAGE, end - done);
        const Event first = {start + done, origin + done / BLOCK};
        stage(staged, judge, first, steps, block_count);
        for (int step = 0; advance(sums, staged, row, step, steps);) {
            const Event corner = {first.position + step - 1 + lane % 4 * 2,
                                  first.block + step / BLOCK - 1 + row * ROW_BLOCKS};
            report(sums, corner, events, judge);
        }
    }
}
