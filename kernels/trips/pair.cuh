// Two pieces of trips in shared memory, and the price of a move in them. pieces.py says what a
// piece is.
//
// A piece costs the sum over its stops of weight times distance on arrival, where the last anchor
// stands for all that is still aboard. Putting a run in the place of another changes when that run
// arrives, and delays all that follows; prefix sums give both in constant time. The cost is
// bilinear, so two such edits of one piece add up exactly, but for one term: the earlier one's
// delay times the weight that the later one gains.
//
// Prices are float32, and distances count from each piece's first stop, which keeps them small.
// Only the test of capacity is float64. A chord says little about an angle near pi, so a leg that
// ends within a degree of its start's antipode may be mispriced by some parts in 10^4.

#include "../warp.cuh"

constexpr float NEVER = 1e30f;  // the price of what cannot be done

// The runs [x, x_end) and [y, y_end) change places. The first is never empty. If they are the same
// run, it is reversed where it is.
struct alignas(16) Move {
    short x, x_end, y, y_end;
    float x_delay, y_delay;  // of what follows each place
    float change, gain;      // in cost, and in the weight at x's place
    int turned;              // whether both runs are reversed
};

// A stop in a piece: x, y and z, and in w the distance on arrival.
using Spot = float4;

__device__ float squared_chord(Spot a, Spot b) {
    const float x = a.x - b.x, y = a.y - b.y, z = a.z - b.z;
    return x * x + y * y + z * z;
}

__device__ float root(float square) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(square));
    return square;
}

// An arc over its chord is a smooth function of the cosine of half the angle, here a least-squares
// polynomial that is right to 1.3e-7. It takes a third of the instructions of `asinf`.
__device__ float arc(Spot a, Spot b) {
    constexpr float TERMS[] = {0.0176532939f, -0.0979666412f, 0.253234029f,
                               -0.424561292f, 0.557019055f,   -0.661088407f,
                               0.784896076f,  -0.999982238f,  1.57079625f};
    const float square = squared_chord(a, b), cosine = root(__saturatef(1 - 0.25f * square));
    float ratio = TERMS[0];
#pragma unroll
    for (int term = 1; term < 9; ++term) ratio = ratio * cosine + TERMS[term];
    return ratio * root(square);
}

// All that a price needs of a run, read from shared memory once.
struct Run {
    Spot before, head, tail, after;
    float weight, aboard_after, moment;
    int length;
};

// What it costs to put `run` in the place of `old`, and the delay of what follows.
__device__ float edit(const Run& old, const Run& run, bool turned, float& delay) {
    const auto either = [](bool first, Spot a, Spot b) { return first ? a : b; };
    const Spot entry = either(run.length, either(turned, run.tail, run.head), old.after);
    const float reached = old.before.w + arc(old.before, entry);
    const float onwards = arc(either(turned, run.head, run.tail), old.after);
    delay = reached - old.after.w + (run.length ? run.tail.w - run.head.w + onwards : 0);
    const float own = turned && run.length > 1 ? (reached + run.tail.w) * run.weight - 2 * run.moment
                                               : (reached - run.head.w) * run.weight;
    return own + delay * old.aboard_after;
}

// The pieces lie end to end, each with both its anchors. The second starts at `split`.
struct Pair {
    Spot spots[2 * ROOM];
    float2 loads[2 * ROOM];   // the weight delivered before, and that aboard on arrival
    float moments[2 * ROOM];  // the sum before of weight times distance
    double delivered[2 * ROOM];
    float leads[2];  // the distance at which each piece's first stop is reached
    int split;

    __device__ Run run(int first, int end) const {
        return {spots[first - 1], spots[first], spots[end - 1], spots[end],
                loads[end].x - loads[first].x, loads[end].y, moments[end] - moments[first],
                end - first};
    }

    // 1 if the move's gain is the first piece's, -1 if the second's, and 0 within one piece.
    __device__ int side(const Move& m) const { return (m.y >= split) - (m.x >= split); }

    __device__ Move priced(int x, int x_end, int y, int y_end, bool turned) const {
        Move m = {short(x), short(x_end), short(y), short(y_end), 0, 0, 0, 0, turned};
        const Run xs = run(x, x_end), ys = run(y, y_end);
        m.change = edit(xs, ys, turned, m.x_delay);
        if (x == y) return m;
        m.change += edit(ys, xs, turned, m.y_delay);
        m.gain = ys.weight - xs.weight;
        const float lag = x < y ? -m.x_delay : m.y_delay;
        m.change += m.gain * (side(m) ? side(m) * (leads[0] - leads[1]) : lag);
        return m;
    }

    // What two moves cost together, beyond their own prices.
    __device__ float interplay(const Move& a, const Move& b) const {
        const auto of = [&](int at, int at_end, float delay, float gain) {
            const auto with = [&](int other, int other_end, float other_delay, float other_gain) {
                if (at <= other_end && other <= at_end) return NEVER;  // they share a leg
                if ((at < split) != (other < split)) return 0.f;
                return at < other ? delay * other_gain : other_delay * gain;
            };
            return with(b.x, b.x_end, b.x_delay, b.gain) + with(b.y, b.y_end, b.y_delay, -b.gain);
        };
        return of(a.x, a.x_end, a.x_delay, a.gain) + of(a.y, a.y_end, a.y_delay, -a.gain);
    }

    // The weight and the number of stops that the first piece gains.
    __device__ double weight_shift(const Move& m) const {
        const double taken = delivered[m.y_end] - delivered[m.y];
        return side(m) * (taken - (delivered[m.x_end] - delivered[m.x]));
    }
    __device__ int size_shift(const Move& m) const { return side(m) * growth(m); }
    __device__ static int growth(const Move& m) { return (m.y_end - m.y) - (m.x_end - m.x); }
};

template <typename T>
__device__ T sum_through_lane(T value) {
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T below = __shfl_up_sync(ALL_LANES, value, distance);
        if (threadIdx.x % WARP >= distance) value += below;
    }
    return value;
}

// One warp makes the sums of the piece [first, end). `delivered` comes holding each stop's weight.
__device__ void add_up(Pair& pair, int first, int end, float lead, float beyond) {
    const int lane = threadIdx.x % WARP;
    float distance = 0, moment = 0;
    double load = 0;
    for (int base = first + 1; base < end; base += WARP) {
        const int at = base + lane;
        const double weight = at < end - 1 ? pair.delivered[at] : 0;
        const float leg = at < end && at > first + 1 ? arc(pair.spots[at - 1], pair.spots[at]) : 0;
        distance += sum_through_lane(leg);
        load += sum_through_lane(weight);
        const float own = float(weight) * distance;
        moment += sum_through_lane(own);
        if (at < end) {
            pair.spots[at].w = distance;
            pair.delivered[at] = load - weight;
            pair.moments[at] = moment - own;
        }
        distance = __shfl_sync(ALL_LANES, distance, WARP - 1);
        moment = __shfl_sync(ALL_LANES, moment, WARP - 1);
        load = __shfl_sync(ALL_LANES, load, WARP - 1);
    }
    for (int at = first + 1 + lane; at < end; at += WARP) {
        const double before = pair.delivered[at];
        pair.loads[at] = make_float2(before, float(load - before) + beyond);
    }
    if (lane == 0) {
        const float leg = arc(pair.spots[first], pair.spots[first + 1]);
        pair.spots[first].w = -leg;
        pair.leads[first > 0] = lead + leg;
    }
}
