// Preparing padded token arrays: checking lengths, dropping tokens, and numbering words.
//
// Mapping: `measure` has a thread for each row. The others have a warp for each row or pair, which
// reads 32 tokens at a time and keeps their order. Output goes to the same offsets as its input.
//
// Limits: rows of under 2^31 tokens. Sets of marked tokens are searched linearly.

#include "warp.cuh"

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

// Spans for rows of `width` tokens. `longest` starts at 0, and ends above `limit` if any length
// is negative or above it.
template <typename Length>
__global__ void measure(const Length* given, long long rows, long long width, int limit,
                        long long* starts, int* lengths, int* longest) {
    const long long row = 1LL * blockIdx.x * blockDim.x + threadIdx.x;
    int length = 0;
    if (row < rows) {
        const unsigned long long value = given[row];  // a negative one becomes huge
        length = lengths[row] = value > limit ? limit + 1 : int(value);
        starts[row] = row * width;
    }
    length = warp_max(length);
    if (threadIdx.x % WARP == 0) atomicMax(longest, length);
}

// Copies each row without the tokens that `rule` drops, and pads it to `width`, which may be 0.
template <typename Token>
__global__ void compact(const Token* __restrict__ values, const long long* starts,
                        const int* lengths, long long rows, int rule, const Token* marked_tokens,
                        int marked_count, long long width, Token padding, Token* kept_values,
                        int* kept_lengths) {
    const long long row = (1LL * blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    if (row >= rows) return;
    const TokenSet<Token> marked{marked_tokens, marked_count};
    const int lane = threadIdx.x % WARP;
    const Token* tokens = values + starts[row];
    Token* kept = kept_values + starts[row];
    int length = lengths[row], count = 0;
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
    TokenSet<Token> separators;

    __device__ bool in_word(int i) const { return i < length && !separators.has(tokens[i]); }

    // The whole warp lists the words, and counts them.
    __device__ int list_words(int* words) const {
        int count = 0;
        for (int base = 0; base < length; base += WARP) {
            const int i = base + threadIdx.x % WARP;
            const bool begins = in_word(i) && (i == 0 || !in_word(i - 1));
            const int slot = append_slot(begins, count);
            if (begins) words[slot] = i;
        }
        return count;
    }

    __device__ unsigned hash(int word) const {
        constexpr unsigned long long GOLDEN_RATIO = 0x9e3779b97f4a7c15ull;
        unsigned long long state = 0;
        for (int i = word; in_word(i); ++i) {
            state = (state + tokens[i] + 1) * GOLDEN_RATIO;
            state ^= state >> 32;
        }
        return unsigned(state);
    }

    __device__ bool same_word(int word, const Sentence& other, int other_word) const {
        for (; in_word(word); ++word, ++other_word) {
            if (other_word == other.length || tokens[word] != other.tokens[other_word]) return false;
        }
        return !other.in_word(other_word);
    }
};

// Replaces each word by the position of an equal word of the reference, or by NO_WORD. A hash only
// picks where to look in the pair's table, which has a slot for each reference token.
template <typename Token>
__global__ void number_words(
    const Token* __restrict__ references, const long long* reference_starts,
    const int* reference_lengths, const Token* __restrict__ hypotheses,
    const long long* hypothesis_starts, const int* hypothesis_lengths, long long pairs,
    const Token* separator_tokens, int separator_count, int* tables, int* reference_words,
    int* reference_counts, int* hypothesis_words, int* hypothesis_counts) {
    const long long pair = (1LL * blockIdx.x * blockDim.x + threadIdx.x) / WARP;
    if (pair >= pairs) return;
    const int lane = threadIdx.x % WARP;
    const TokenSet<Token> separators{separator_tokens, separator_count};
    const long long start = reference_starts[pair], hypothesis_start = hypothesis_starts[pair];
    const Sentence<Token> reference{references + start, reference_lengths[pair], separators};
    const Sentence<Token> hypothesis{hypotheses + hypothesis_start, hypothesis_lengths[pair],
                                     separators};
    int* table = tables + start;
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
    auto number_all = [&](const Sentence<Token>& sentence, int* words, int* total, bool enter) {
        const int count = sentence.list_words(words);
        __syncwarp();
        for (int i = lane; i < count; i += WARP) words[i] = number(sentence, words[i], enter);
        if (lane == 0) *total = count;
    };
    number_all(reference, reference_words + start, reference_counts + pair, true);
    number_all(hypothesis, hypothesis_words + hypothesis_start, hypothesis_counts + pair, false);
}
