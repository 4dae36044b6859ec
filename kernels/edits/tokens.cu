// Preparing token arrays: dropping tokens, and numbering words.
//
// Mapping: a warp for each row or pair, which reads 32 tokens at a time and keeps their order.
// Output goes to the same offsets as its input.
//
// Limits: rows of under 2^31 tokens. Sets of marked tokens are searched linearly.

#include "../warp.cuh"
#include "rows.cuh"

enum Rule { REPEATS, BLANKS, SPARE_SEPARATORS };
constexpr int NO_WORD = -1;

template <typename Token>
struct TokenSet {
    const Token* tokens;
    int size;

    __device__ bool has(Token token) const {
        bool found = false;
        for (int i = 0; i < size; ++i) found |= tokens[i] == token;
        return found;
    }
};

// Copies each row without the tokens that `rule` drops, and pads it to `width`, which may be 0.
template <typename Token>
__global__ void compact(Rows<Token> rows, int rule, const Token* marked_tokens, int marked_count,
                        long long width, Token padding, Token* kept_values, int* kept_lengths) {
    const long long row = (1LL * blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    if (row >= rows.count) return;
    const TokenSet<Token> marked{marked_tokens, marked_count};
    const int lane = threadIdx.x % WARP;
    const Token* tokens = rows.tokens(row);
    Token* kept = kept_values + rows.start(row);
    int length = rows.length(row), count = 0;
    while (rule == SPARE_SEPARATORS && length > 0 && marked.has(tokens[length - 1])) --length;

    for (int base = 0; base < length; base += WARP) {
        const int i = base + lane;
        bool keep = i < length;
        if (keep && rule == REPEATS) {
            keep = i == 0 || tokens[i] != tokens[i - 1];
        } else if (keep && marked.has(tokens[i])) {
            keep = rule == SPARE_SEPARATORS && i > 0 && !marked.has(tokens[i - 1]);
        }
        const int slot = append_slot(keep, count);
        if (keep) kept[slot] = tokens[i];
    }
    for (long long i = count + lane; i < width; i += WARP) kept[i] = padding;
    if (lane == 0) kept_lengths[row] = count;
}

// A row of tokens, read as words. A word is known by the position of its first token.
template <typename Token>
struct Sentence {
    const Token* tokens;
    int length;
    TokenSet<Token> blanks, separators;

    // The nearest position in the given direction that holds no blank; it may be off either end.
    __device__ int step(int i, int direction) const {
        do i += direction;
        while (0 <= i && i < length && blanks.has(tokens[i]));
        return i;
    }

    __device__ bool in_word(int i) const {
        return 0 <= i && i < length && !separators.has(tokens[i]);
    }

    // The whole warp lists the words, and counts them.
    __device__ int list_words(int* words) const {
        int count = 0;
        for (int base = 0; base < length; base += WARP) {
            const int i = base + threadIdx.x % WARP;
            const bool begins = in_word(i) && !blanks.has(tokens[i]) && !in_word(step(i, -1));
            const int slot = append_slot(begins, count);
            if (begins) words[slot] = i;
        }
        return count;
    }

    __device__ unsigned hash(int word) const {
        constexpr unsigned long long GOLDEN_RATIO = 0x9e3779b97f4a7c15ull;
        unsigned long long state = 0;
        for (int i = word; in_word(i); i = step(i, 1)) {
            state = (state + tokens[i] + 1) * GOLDEN_RATIO;
            state ^= state >> 32;
        }
        return unsigned(state);
    }

    __device__ bool same_word(int i, const Sentence& other, int j) const {
        for (; in_word(i); i = step(i, 1), j = other.step(j, 1)) {
            if (j == other.length || tokens[i] != other.tokens[j]) return false;
        }
        return !other.in_word(j);
    }
};

// Replaces each word by the position of an equal word of the reference, or by NO_WORD. A hash only
// picks where to look in the pair's table, which has a slot for each reference token.
template <typename Token>
__global__ void number_words(Rows<Token> references, Rows<Token> hypotheses,
                             const Token* blank_tokens, int blank_count,
                             const Token* separator_tokens, int separator_count, int* tables,
                             int* reference_words, int* reference_counts, int* hypothesis_words,
                             int* hypothesis_counts) {
    const long long pair = (1LL * blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    if (pair >= references.count) return;
    const int lane = threadIdx.x % WARP;
    const TokenSet<Token> blanks{blank_tokens, blank_count};
    const TokenSet<Token> separators{separator_tokens, separator_count};
    auto read = [&](const Rows<Token>& rows) {
        return Sentence<Token>{rows.tokens(pair), rows.length(pair), blanks, separators};
    };
    const Sentence<Token> reference = read(references);
    int* table = tables + references.start(pair);
    const int slots = reference.length;
    for (int slot = lane; slot < slots; slot += WARP) table[slot] = NO_WORD;

    auto number = [&](const Sentence<Token>& sentence, int word, bool enter) {
        const unsigned home = sentence.hash(word);
        for (int probe = 0; probe < slots; ++probe) {
            int* slot = table + (home % slots + probe) % slots;
            const int held = enter ? atomicCAS(slot, NO_WORD, word) : *(volatile int*)slot;
            if (held == NO_WORD) break;
            if (sentence.same_word(word, reference, held)) return held;
        }
        return enter ? word : NO_WORD;
    };
    auto number_all = [&](const Rows<Token>& rows, int* all_words, int* counts, bool enter) {
        const Sentence<Token> sentence = read(rows);
        int* words = all_words + rows.start(pair);
        const int count = sentence.list_words(words);
        __syncwarp();
        for (int i = lane; i < count; i += WARP) words[i] = number(sentence, words[i], enter);
        if (lane == 0) counts[pair] = count;
    };
    number_all(references, reference_words, reference_counts, true);
    number_all(hypotheses, hypothesis_words, hypothesis_counts, false);
}
