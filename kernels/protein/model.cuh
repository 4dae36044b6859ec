// The constants of model.py, and how a set of sequences lies on the card.

#include "../warp.cuh"

constexpr int PADDING = 27;
constexpr int BOUNDARY = 28;
constexpr int TABLE_WIDTH = 32;
constexpr long long MATRIX_ENTRIES = PADDING * TABLE_WIDTH;
constexpr int LENGTH_CLASSES = 32;

enum Mode { LOCAL, GLOBAL, SEMI_GLOBAL };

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

// A copy of a `score_row`, made in the widest loads. Constant codes keep it in registers.
template <typename Entry>
struct __align__(16) ScoreRow {
    static constexpr int PER_WORD = 4 / sizeof(Entry);
    unsigned words[TABLE_WIDTH / PER_WORD];

    __device__ __forceinline__ Entry of(int code) const {
        return words[code / PER_WORD] >> code % PER_WORD * 8 * sizeof(Entry);
    }
};

// A set of queries, and what they score against every code.
template <typename Entry>
struct Table {
    const Entry* entries;
    bool by_position;
    const Code* query_codes;

    // Zeros for a row before or after the query.
    __device__ __forceinline__ ScoreRow<Entry> row(Span query, int row) const {
        if ((unsigned)row >= (unsigned)query.length) return {};
        return *(const ScoreRow<Entry>*)score_row(entries, by_position, query_codes,
                                                  query.start + row);
    }
};

// The first place in `sorted` that has `value` or more; `count` if there is none.
__device__ int first_from(const int* sorted, int count, int value) {
    int low = 0, high = count;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (sorted[middle] < value) low = middle + 1;
        else high = middle;
    }
    return low;
}
