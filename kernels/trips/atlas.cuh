// Finding stops and measuring between them. layout.py describes the arrays.

using Index = long long;

constexpr int DEPOT = 0;
constexpr double PI = 3.14159265358979323846;

struct alignas(32) Place {
    double x, y, z, weight;
};

struct Atlas {
    const Place* __restrict__ places;
    const long long* __restrict__ keys;
    int slots, key_count;

    // Always a valid slot: the last one stands for every unknown id.
    __device__ int slot_of(long long id) const {
        if (key_count == 0) return min((unsigned long long)id, (unsigned long long)(slots - 1));
        if (id == DEPOT) return DEPOT;
        for (unsigned at = scramble(id);; ++at) {
            at &= key_count - 1;
            const long long key = keys[at];
            if (key == id) return at + 1;
            if (key == 0) return slots - 1;
        }
    }

    __device__ static unsigned scramble(unsigned long long bits) {
        constexpr unsigned long long MIXER = 0x9E3779B97F4A7C15ULL;
        const unsigned long long mixed = (bits ^ (bits >> 32)) * MIXER;
        return ((mixed ^ (mixed >> 32)) * MIXER) >> 32;
    }
};

// The angle between two places, from their chord. A chord says little about an angle near pi, so
// beyond a right angle it is drawn to b's antipode instead.
__device__ double arc(const Place& a, const Place& b) {
    const bool far = a.x * b.x + a.y * b.y + a.z * b.z < 0;
    const double sign = far ? 1 : -1;
    const double x = a.x + sign * b.x, y = a.y + sign * b.y, z = a.z + sign * b.z;
    const double angle = 2 * asin(0.5 * sqrt(x * x + y * y + z * z));
    return far ? PI - angle : angle;
}

__device__ Index thread_number() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }
