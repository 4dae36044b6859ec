// A batch of token sequences, as on_card.py describes it to a kernel.
//
// The lengths may be a user's, unchecked: checking them first would cost a small batch more than
// its whole computation. A row whose length is out of bounds reads as empty, and raises the alarm.

template <typename Token>
struct Rows {
    const Token* values;
    const long long* starts;  // null: the rows are `width` apart
    const void* lengths;      // of 4 or 8 bytes each; null: every row is full
    int* alarm;               // in the host's memory
    long long count, width, length_bytes, longest;

    __device__ long long start(long long row) const { return starts ? starts[row] : row * width; }

    __device__ const Token* tokens(long long row) const { return values + start(row); }

    __device__ int length(long long row) const {
        const long long given = !lengths            ? width
                                : length_bytes == 4 ? static_cast<const int*>(lengths)[row]
                                                    : static_cast<const long long*>(lengths)[row];
        if (0 <= given && given <= longest) return given;
        *alarm = 1;
        return 0;
    }
};
