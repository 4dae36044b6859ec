// What match.cu and anneal.cu share. Random bits are a function of a key and a counter, so that no
// thread keeps the state of a generator.

using Bits = unsigned long long;

constexpr int NOBODY = -1;

// SplitMix64.
__device__ Bits random_bits(Bits key, Bits number) {
    Bits bits = key + (number + 1) * 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
    return bits ^ bits >> 31;
}

// Below a small `count`, from the 16 bits at `shift`.
__device__ int below(Bits bits, int shift, int count) {
    return (int(bits >> shift) & 0xffff) * count >> 16;
}

// Below any `count`, from the highest bits.
__device__ int any_below(Bits bits, int count) { return (bits >> 33) * count >> 31; }

// pieces.py describes these.
struct Ground {
    const float4* spots;
    const double* weights;
    const int *near, *by_bearing, *bearing_ranks;
    const float* heats;
};

struct Pieces {
    int* stops;
    const long long* starts;
    int *sizes, *owners;
    double* limits;
    const float *leads, *beyonds;
    const int* trips;
};
