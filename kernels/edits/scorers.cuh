// The scores of one query and one target, by one thread. Each scorer states its recurrence.
//
// All hold a column of the matrix as bit vectors over the query, 32 rows to a word, and advance it
// by one target symbol at a time. `score` is given the worst score that still matters. Where it can
// tell that the pair is worse than that, it returns some other score that is worse too.
//
// Mapping: a warp's lanes share the query. Targets are sorted by length and interleaved in groups
// of 32, so the lanes read together and finish together.
//
// Limits: symbols are below `alphabet`, which is 256 if they are bytes. A query of more than
// STRIPE_WORDS words goes in stripes, which pass on a border of one byte for each target symbol.

#include "../warp.cuh"

constexpr int WORD_BITS = 32, BYTE_ALPHABET = 256, STRIPE_ROWS = STRIPE_WORDS * WORD_BITS;
constexpr unsigned TOP_BIT = 1u << (WORD_BITS - 1);

// The query from row `top` down, and the whole target.
template <typename Symbol>
struct Stripe {
    const unsigned* masks;  // [word][symbol]: where the symbol occurs in that word of the query
    int alphabet;
    int rows;
    const Symbol* target;
    int columns;
    unsigned char* border;
    int top;

    __device__ unsigned equal(int word, int column) const {
        // A constant turns the address of each word's mask into an immediate offset.
        const int stride = sizeof(Symbol) == 1 ? BYTE_ALPHABET : alphabet;
        return __ldg(masks + __ldg(target + column * WARP) + word * stride);
    }
};

// A sweep with as few words as hold the stripe, so that they stay in registers.
template <bool BORDERED, int WORDS = 1, typename Sweep, typename Symbol>
__device__ __forceinline__ int fitted(Sweep& sweep, const Stripe<Symbol>& stripe) {
    if constexpr (WORDS < STRIPE_WORDS) {
        if (stripe.rows > WORDS * WORD_BITS) return fitted<BORDERED, WORDS + 1>(sweep, stripe);
    }
    return sweep.template over<WORDS, BORDERED>(stripe);
}

template <typename Sweep, typename Symbol>
__device__ __forceinline__ int sum_of_stripes(Sweep sweep, Stripe<Symbol> stripe) {
    if (stripe.rows <= STRIPE_ROWS) return stripe.rows ? fitted<false>(sweep, stripe) : 0;
    int sum = 0;
    for (; stripe.rows > 0; stripe.rows -= STRIPE_ROWS, stripe.top += STRIPE_ROWS) {
        sum += fitted<true>(sweep, stripe);
        stripe.masks += STRIPE_WORDS * stripe.alphabet;
    }
    return sum;
}

// Myers's method. `up` and `down` mark where a cell is one more or one less than the cell above.
// The distance is the target's length plus the last column's ups minus its downs.
struct Levenshtein {
    static constexpr bool IS_SIMILARITY = false;
    static constexpr float WORST = 3e38f;

    template <typename Symbol>
    __device__ static float score(const Stripe<Symbol>& pair, float limit) {
        const float least = abs(pair.rows - pair.columns);
        return least > limit ? least : pair.columns + sum_of_stripes(Levenshtein{}, pair);
    }

    template <int WORDS, bool BORDERED, typename Symbol>
    __device__ __forceinline__ int over(const Stripe<Symbol>& stripe) {
        unsigned up[WORDS], down[WORDS];
#pragma unroll
        for (int w = 0; w < WORDS; ++w) up[w] = ~0u, down[w] = 0;

#pragma unroll(WORDS <= 4 ? 4 : 2)
        for (int column = 0; column < stripe.columns; ++column) {
            // The top bits say whether the row above rises or falls at this column.
            unsigned rose = TOP_BIT, fell = 0;
            if (BORDERED && stripe.top) {
                const unsigned step = stripe.border[column * WARP];
                rose = step << 31, fell = step << 30;
            }
#pragma unroll
            for (int w = 0; w < WORDS; ++w) {
                const unsigned equal = stripe.equal(w, column);
                const unsigned level = (((equal & up[w]) + up[w] + (fell >> 31)) ^ up[w]) | equal;
                const unsigned rises = down[w] | ~(level | up[w]), falls = up[w] & level;
                const unsigned rises_above = __funnelshift_l(rose, rises, 1);
                const unsigned falls_above = __funnelshift_l(fell, falls, 1);
                const unsigned reached = equal | down[w];
                up[w] = falls_above | ~(reached | rises_above);
                down[w] = rises_above & reached;
                rose = rises, fell = falls;
            }
            if (BORDERED && WORDS == STRIPE_WORDS) {
                stripe.border[column * WARP] = rose >> 31 | fell >> 31 << 1;
            }
        }

        int change = 0;
#pragma unroll
        for (int w = 0; w < WORDS; ++w) {
            const int unused = max((w + 1) * WORD_BITS - stripe.rows, 0);
            change += __popc(up[w] << unused) - __popc(down[w] << unused);
        }
        return change;
    }
};

// The percentage of both strings that their longest common subsequence covers, by Hyyrö's method.
// `level` marks the rows at which the subsequence does not grow. The border is the sum's carry.
struct Ratio {
    static constexpr bool IS_SIMILARITY = true;
    static constexpr float WORST = 0;

    template <typename Symbol>
    __device__ static float score(const Stripe<Symbol>& pair, float limit) {
        const float both = pair.rows + pair.columns;
        if (both == 0) return 100;
        const float most = 200.f * min(pair.rows, pair.columns) / both;
        return most < limit ? most : 200.f * sum_of_stripes(Ratio{}, pair) / both;
    }

    template <int WORDS, bool BORDERED, typename Symbol>
    __device__ __forceinline__ int over(const Stripe<Symbol>& stripe) {
        unsigned level[WORDS];
#pragma unroll
        for (int w = 0; w < WORDS; ++w) level[w] = ~0u;

#pragma unroll(WORDS <= 2 ? 8 : 2)
        for (int column = 0; column < stripe.columns; ++column) {
            unsigned long long sum = BORDERED && stripe.top ? stripe.border[column * WARP] : 0;
#pragma unroll
            for (int w = 0; w < WORDS; ++w) {
                const unsigned equal = stripe.equal(w, column);
                sum = sum + level[w] + (level[w] & equal);
                level[w] = unsigned(sum) | (level[w] & ~equal);
                sum >>= WORD_BITS;
            }
            if (BORDERED && WORDS == STRIPE_WORDS) stripe.border[column * WARP] = sum;
        }

        int common = 0;
#pragma unroll
        for (int w = 0; w < WORDS; ++w) common += __popc(~level[w]);
        return common;
    }
};

// Each column takes the first free row that has its symbol and lies within `reach` of it. One pass
// counts those matches. If they could suffice, a second finds them again, and counts the places
// where the n-th matched row and the n-th matched column differ. It needs a border for any query.
struct JaroWinkler {
    static constexpr bool IS_SIMILARITY = true;
    static constexpr float WORST = 0;
    static constexpr int LONGEST_PREFIX = 4;
    static constexpr double PREFIX_WEIGHT = 0.1, BOOSTED_ABOVE = 0.7;
    static constexpr float ROUNDING = 1e-5f;  // covers that of `ceiling`

    template <typename Symbol>
    __device__ static float score(const Stripe<Symbol>& pair, float limit) {
        const int rows = pair.rows, columns = pair.columns, shorter = min(rows, columns);
        if (!shorter) return rows == columns;
        int prefix = 0;
        while (prefix < min(shorter, LONGEST_PREFIX) && pair.equal(0, prefix) >> prefix & 1) {
            ++prefix;
        }
        const float shares = __fdividef(rows + columns, 1.f * rows * columns);
        auto ceiling = [&](int matches) {
            const float jaro = (matches * shares + 1) * (1.f / 3);
            return jaro + prefix * float(PREFIX_WEIGHT) * (1 - jaro) + ROUNDING;
        };
        if (ceiling(shorter) < limit) return WORST;
        const int reach = max(max(rows, columns) / 2 - 1, 0);
        const int matches = sum_of_stripes(Pass<COUNTING>{reach, 0}, pair);
        if (!matches || ceiling(matches) < limit) return WORST;

        // In RapidFuzz's order and precision, which decide the pairs that lie right at the boost.
        const int in_order = matches - sum_of_stripes(Pass<COMPARING>{reach, 0}, pair) / 2;
        const double found = matches;
        const double jaro = (found / rows + found / columns + in_order / found) / 3;
        return jaro > BOOSTED_ABOVE ? jaro + __dmul_rn(prefix * PREFIX_WEIGHT, 1 - jaro) : jaro;
    }

    // The bits of a column's border: which passes have matched it.
    static constexpr unsigned COUNTING = 1, COMPARING = 2;

    template <unsigned PASS>
    struct Pass {
        int reach;
        int compared;  // the columns before this have met their rows

        template <int WORDS, bool BORDERED, typename Symbol>
        __device__ __forceinline__ int over(const Stripe<Symbol>& stripe) {
            unsigned taken[WORDS];
            match<WORDS, BORDERED>(stripe, taken);
            int count = 0;
#pragma unroll
            for (int w = 0; w < WORDS; ++w) {
                count += PASS == COUNTING ? __popc(taken[w]) : differences(stripe, w, taken[w]);
            }
            return count;
        }

        template <int WORDS, bool BORDERED, typename Symbol>
        __device__ __forceinline__ void match(const Stripe<Symbol>& stripe, unsigned* taken) {
            unsigned window[WORDS];
#pragma unroll
            for (int w = 0; w < WORDS; ++w) {
                const int near = max(reach + 1 - stripe.top - w * WORD_BITS, 0);
                window[w] = near < WORD_BITS ? (1u << near) - 1 : ~0u, taken[w] = 0;
            }

#pragma unroll(WORDS <= 2 ? 4 : 1)
            for (int column = 0; column < stripe.columns; ++column) {
                const bool known = BORDERED && (stripe.top || PASS == COMPARING);
                const unsigned passes = known ? stripe.border[column * WARP] : 0;
                bool matched = passes & PASS;
                // The window moves down a row, and gains the row that was above the stripe.
                const int away = BORDERED ? abs(column + 1 - stripe.top) : column + 1;
                unsigned above = away <= reach ? TOP_BIT : 0;
#pragma unroll
                for (int w = 0; w < WORDS; ++w) {
                    const unsigned rows = window[w];
                    const unsigned free = stripe.equal(w, column) & rows & ~taken[w];
                    if (!matched) taken[w] |= free & -free;
                    matched |= free != 0;
                    window[w] = __funnelshift_l(above, rows, 1), above = rows;
                }
                if (BORDERED) {
                    stripe.border[column * WARP] = passes | matched * PASS;
                } else if (PASS == COMPARING) {
                    stripe.border[column * WARP] = matched * COUNTING;
                }
            }
        }

        template <typename Symbol>
        __device__ int differences(const Stripe<Symbol>& stripe, int word, unsigned rows) {
            int count = 0;
            for (; rows; ++compared) {
                if (!(stripe.border[compared * WARP] & COUNTING)) continue;
                count += !(stripe.equal(word, compared) & rows & -rows);
                rows &= rows - 1;
            }
            return count;
        }
    };
};

// Both sides, as gpu.py lays them out. Targets go by rank, from the longest down.
template <typename Symbol>
struct Strings {
    const long long* query_offsets;
    const long long* first_words;  // of each query, in `masks`
    const unsigned* masks;
    const Symbol* interleaved;
    const long long* group_starts;
    const int* order;  // the target of each rank
    const int* sorted_lengths;
    long long alphabet, targets;

    __device__ long long start(int rank) const { return group_starts[rank / WARP] + rank % WARP; }

    // The query's side of a pair.
    __device__ Stripe<Symbol> against_nothing(int query) const {
        const int rows = query_offsets[query + 1] - query_offsets[query];
        const unsigned* own = masks + first_words[query] * alphabet;
        asm("" : "+l"(own));  // or the compiler takes that sum apart, and redoes it for each symbol
        return {own, int(alphabet), rows};
    }

    __device__ void aim(Stripe<Symbol>& pair, int rank) const {
        pair.target = interleaved + start(rank), pair.columns = sorted_lengths[rank];
    }
};
