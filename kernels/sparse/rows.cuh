// What every kernel of this folder shares. The launcher defines RANGE, and Real as float or double.

#include "../warp.cuh"

// As in metrics.py.
enum Values { AS_GIVEN, ROOTS, PRESENCE, PEAKS };
enum Scaling { NONE, UNIT, CENTRED };
enum Product { MULTIPLY, OVERLAP, POWER, RELATIVE, EQUAL, ENTROPY };
enum Walk { NEVER, LARGEST, DIVERGENCE };
constexpr Real FAINT = 0x1p-40;

// As in layouts.py. Structs that the launcher fills hold only eight-byte fields.
struct Rows {
    const long long* offsets;
    const int* columns;
    const Real* values;
    Real* weights;
    int* owners;
    Real* sizes;
    Real* shifts;
    double* means;
    double* scales;
    long long height;
    long long width;
};

struct alignas(16) Segment {
    int column, range, start, stop;
};

constexpr int PAST_THE_END = 0x7fffffff;  // of the columns

struct alignas(16) Quad {
    Real at[4];
};

__device__ inline Real infinity() { return __int_as_float(0x7f800000); }

// A cast would turn subnormals into 0, and probabilities often are subnormal.
__device__ inline double widened(double value) { return value; }
__device__ inline double widened(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}

__device__ inline double transformed(Real value, int values) {
    return values == PRESENCE ? 1.0 : values == ROOTS ? sqrt(widened(value)) : widened(value);
}
