// What every kernel of this folder shares. The launcher defines RANGE, and Real as float or double.

#include "../warp.cuh"

// As in metrics.py.
enum Values { AS_GIVEN, ROOTS, PRESENCE };
enum Scaling { NONE, UNIT, CENTRED };
enum Product { MULTIPLY, OVERLAP };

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

__device__ inline double transformed(Real value, int values) {
    return values == PRESENCE ? 1.0 : values == ROOTS ? sqrt(double(value)) : double(value);
}

// Adding a column in which either weight is zero leaves the sum as it was, to the last bit.
template <int PRODUCT>
__device__ inline Real add_product(Real sum, Real u, Real v) {
    if (PRODUCT == MULTIPLY) return fma(u, v, sum);
    return sum + fmax(Real(0), fmin(fabs(u), u < 0 ? -v : v));
}
