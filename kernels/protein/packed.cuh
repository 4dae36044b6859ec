// Gotoh's local recurrence on two 16-bit cells at once. With FIRST = open + extend:
//
//   H(i, j)     = max(H(i-1, j-1) + s(i, j), E(i, j), F(i, j))
//   E(i, j + 1) = max(E(i, j) - EXTEND, H(i, j) - FIRST, 0)
//   F(i + 1, j) = max(F(i, j) - EXTEND, H(i, j) - FIRST, 0)
//
// The fp16 bit patterns 0 to 2,048 are evenly spaced, so they add as integers, and a negative sum
// is negative as an int16 too. The two plain adds therefore go to the floating-point pipe, and
// leave the integer pipe, which bounds the speed, only 3.5 instructions for two cells.
//
// Limit: a best score below 2,047 is exact. Any other means "at least 2,047": redo it in wide.cu.
//
// Defines: the gap costs FIRST and EXTEND (at most 2,047), which are faster as immediates than in
// registers; and ARITHMETIC, to override the architecture's.

#include "model.cuh"

#define DPX 0         // sm_90 and later
#define HALF_MAX 1    // sm_80 and later
#define SATURATING 2  // sm_75, which has no packed maximum
#ifndef ARITHMETIC
#define ARITHMETIC (__CUDA_ARCH__ >= 900 ? DPX : __CUDA_ARCH__ >= 800 ? HALF_MAX : SATURATING)
#endif

using Twin = unsigned;  // two cells

constexpr int LARGEST_TERM = 2047;
constexpr Twin BOTH = 0x00010001u;
constexpr unsigned HALF_SIGN = 0x8000u, HALF_ONE = 0x3c00u;

// An integer as the fp16 pattern that adds it.
__device__ __forceinline__ unsigned as_term(int value) {
    return value < 0 ? HALF_SIGN | min(-value, LARGEST_TERM) : min(value, LARGEST_TERM);
}

__device__ __forceinline__ Twin add(Twin a, Twin b) {
    Twin sum;
    asm("add.f16x2 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    return sum;
}

__device__ __forceinline__ Twin subtract(Twin a, int amount) {
    return add(a, (HALF_SIGN | amount) * BOTH);
}

__device__ __forceinline__ Twin multiply_add(Twin a, Twin b, Twin c) {
    Twin sum;
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(b), "r"(c));
    return sum;
}

// Adds the low half of `scores` and the high half of `previous`, for a high half a column behind.
__device__ __forceinline__ Twin add_skewed(Twin h, Twin scores, Twin previous) {
    return multiply_add(scores, HALF_ONE, multiply_add(previous, HALF_ONE << 16, h));
}

// Each nibble of `selector` picks a byte of (b, a); with 8 added, it spreads that byte's sign.
__device__ __forceinline__ unsigned permute(unsigned a, unsigned b, unsigned selector) {
    unsigned picked;
    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(a), "r"(b), "r"(selector));
    return picked;
}

// Selectors of `permute` for one half. Cells are never negative, so a spread sign is zero.
constexpr unsigned A_LOW = 0x10, A_HIGH = 0x32, B_LOW = 0x54, B_HIGH = 0x76, ZERO = 0x99;

constexpr int BIAS = 64;  // leaves a byte's sign clear, so `permute` can widen it with zeros

// Adds BIAS to four scores from -64 to 63.
__device__ __forceinline__ unsigned with_bias(unsigned bytes) {
    return (bytes & 0x7f7f7f7f) ^ BIAS * 0x01010101;
}

// The terms that add two rows' scores for `code`, a constant, to the two halves.
template <typename Entry>
__device__ __forceinline__ Twin as_terms(const ScoreRow<Entry>& low, const ScoreRow<Entry>& high,
                                         int code) {
    if (sizeof(Entry) > 1) return as_term(low.of(code)) | as_term(high.of(code)) << 16;
    const unsigned selector = 0xc480 + code % 4 * 0x1111;
    const unsigned a = with_bias(low.words[code / 4]), b = with_bias(high.words[code / 4]);
    return subtract(permute(a, b, selector), BIAS);
}

#if ARITHMETIC == DPX

__device__ __forceinline__ Twin largest(Twin any, Twin b, Twin c) {
    return __vimax3_s16x2(any, b, c);
}

__device__ __forceinline__ Twin next_gap(Twin gap, Twin opened) {
    return __viaddmax_s16x2_relu(gap, (-EXTEND & 0xffff) * BOTH, opened);
}

#else

__device__ __forceinline__ Twin excess(Twin a, Twin b) {  // max(a - b, 0)
    Twin difference;
    asm("sub.sat.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    return difference;
}

__device__ __forceinline__ Twin larger(Twin any, Twin cell) {
#if ARITHMETIC == HALF_MAX
    Twin result;
    asm("max.f16x2 %0, %1, %2;" : "=r"(result) : "r"(any), "r"(cell));
    return result;
#else
    return add(cell, excess(any, cell));
#endif
}

__device__ __forceinline__ Twin largest(Twin any, Twin b, Twin c) {
    return larger(larger(any, b), c);
}

__device__ __forceinline__ Twin next_gap(Twin gap, Twin opened) {
    return larger(opened, excess(gap, EXTEND * BOTH));
}

#endif

// One lane's HEIGHT consecutive rows, in registers. It keeps H(i-1, j-1) + s(i, j) rather than H:
// each register is then read before it is written, and the compiler needs no moves.
template <int HEIGHT>
struct Column {
    Twin paired[HEIGHT], E[HEIGHT], best;

    __device__ __forceinline__ void clear() {
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row) paired[row] = E[row] = 0;
        best = 0;
    }

    // Finishes this column and begins the next. H and F come in from the row above, and go out to
    // the row below. `add_score(h, row)` adds the row's score in the next column.
    template <typename AddScore>
    __device__ __forceinline__ void advance(Twin& H, Twin& F, AddScore add_score) {
#pragma unroll
        for (int row = 0; row < HEIGHT; ++row) {
            const Twin above = H;
            H = largest(paired[row], E[row], F);
            paired[row] = add_score(above, row);
            const Twin opened = subtract(H, FIRST);
            E[row] = next_gap(E[row], opened);
            F = next_gap(F, opened);
            if (row % 2 == 1) best = largest(above, H, best);
            else if (row == HEIGHT - 1) best = largest(H, H, best);
        }
    }
};
