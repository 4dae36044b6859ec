// The constants of model.py, and how a set of sequences lies on the card.

#include "../warp.cuh"

constexpr int PADDING = 27;
constexpr int BOUNDARY = 28;
constexpr int TABLE_WIDTH = 32;
constexpr int LENGTH_CLASSES = 32;

using Code = unsigned char;

// Where a sequence lies in its set's array of codes.
struct __align__(8) Span {
    int start, length;
};

// The scores of the query residue at `position` against every code.
template <typename Entry>
__device__ __forceinline__ const Entry* score_row(const Entry* table, bool by_position,
                                                  const Code* query_codes, int position) {
    return table + (long long)(by_position ? position : query_codes[position]) * TABLE_WIDTH;
}
