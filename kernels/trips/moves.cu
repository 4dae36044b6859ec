// What a move changes in a tour's cost, in constant time.
//
// Recurrence  A move cuts the tour into spans and joins them in another order or direction. A
//             span's own cost stays the same unless it is reversed, so only the joints are priced,
//             before and after, from running sums along each trip (layout.py, `Trace`).
// Mapping     find_slots: a thread to a position. trace_trips: a thread to a trip, out and back.
//             price_moves: a thread to a move.
// Limits      The tour starts and ends at the depot, and a move touches neither end. The caller
//             checks the positions.

#include "atlas.cuh"

enum Move { RELOCATE, SWAP, TWO_OPT };

struct Mark {
    double from_depot, to_depot, delivered, aboard, turn;
};

template <typename Id>
__global__ void find_slots(const Place* places, const long long* keys, int slots, int key_count,
                           const Id* ids, Index count, int* found) {
    const Atlas atlas{places, keys, slots, key_count};
    const Index at = thread_number();
    if (at < count + 2) found[at] = at == 0 || at > count ? DEPOT : atlas.slot_of(ids[at - 1]);
}

// `marks` starts as zeros. Trip t runs between positions depots[t] and depots[t + 1].
__global__ void trace_trips(const Place* __restrict__ places, const int* __restrict__ slots,
                            const Index* depots, Index trips, double vehicle, double radius,
                            Mark* marks, double* costs, double* loads, double* turns) {
    const Index trip = thread_number();
    if (trip >= trips) return;
    const Index start = depots[trip], end = depots[trip + 1];
    double distance = 0, load = 0, cost = 0, turn = 0;
    for (Index at = start + 1; at <= end; ++at) {
        const Place to = places[slots[at]];
        distance += arc(places[slots[at - 1]], to);
        load += to.weight;
        cost += to.weight * distance;
        if (at < end) marks[at].from_depot = distance, marks[at].delivered = load;
    }
    for (Index at = start + 1; at < end; ++at) {
        Mark& mark = marks[at];
        const double weight = places[slots[at]].weight;
        mark.to_depot = distance - mark.from_depot;
        mark.aboard = load - mark.delivered + weight;
        mark.turn = turn += weight * (mark.to_depot - mark.from_depot);
    }
    costs[trip] = radius * (cost + vehicle * distance);
    loads[trip] = load;
    turns[trip] = turn;
}

// Positions first to last, seen from outside. It is empty if first > last.
struct Span {
    Index first, last;
    bool reversed = false;
};

struct Joints {
    double cost, heaviest;
};

struct Tour {
    const Place* __restrict__ places;
    const int* __restrict__ slots;
    const Mark* __restrict__ marks;
    const Index* __restrict__ trip_of;
    const double* __restrict__ turns_before;
    double vehicle;

    __device__ bool visits_depot(const Span& span) const {
        return trip_of[span.first - 1] != trip_of[span.last];
    }

    __device__ double weight_within(const Span& span) const {
        return marks[span.last].delivered - marks[span.first - 1].delivered;
    }

    // The weight delivered before the span's first visit to the depot, and after its last.
    __device__ double head(const Span& span) const {
        return visits_depot(span) ? marks[span.first].aboard : weight_within(span);
    }

    __device__ double tail(const Span& span) const {
        return visits_depot(span) ? marks[span.last].delivered : weight_within(span);
    }

    // What driving a span backwards adds to its own cost.
    __device__ double reversal(const Span& span) const {
        double turn = marks[span.last].turn - marks[span.first - 1].turn;
        turn += turns_before[trip_of[span.last]] - turns_before[trip_of[span.first - 1]];
        return turn + head(span) * marks[span.first].from_depot -
               tail(span) * marks[span.last].to_depot;
    }

    // Drives from position `before` through the spans to position `after`, and on to the depot.
    __device__ Joints drive(Index before, const Span (&spans)[3], Index after) const {
        Joints joints{0, 0};
        Index at = before;
        double distance = marks[before].from_depot, load = marks[before].delivered;
        const auto enter = [&](Index position, double weight) {
            const double leg = arc(places[slots[at]], places[slots[position]]);
            distance += leg;
            load += weight;
            joints.cost += vehicle * leg + weight * distance;
            joints.heaviest = max(joints.heaviest, load);
        };
#pragma unroll
        for (int number = 0; number < 3; ++number) {
            const Span& span = spans[number];
            if (span.first > span.last) continue;
            const bool back = span.reversed;
            enter(back ? span.last : span.first, back ? tail(span) : head(span));
            at = back ? span.first : span.last;
            if (visits_depot(span)) {
                distance = back ? marks[at].to_depot : marks[at].from_depot;
                load = back ? head(span) : tail(span);
            } else {
                distance += marks[span.last].from_depot - marks[span.first].from_depot;
            }
        }
        enter(after, marks[after].aboard);
        return joints;
    }
};

// A move that leaves a trip it cuts or joins heavier than `capacity` costs infinity.
__global__ void price_moves(const Place* places, const int* slots, const Mark* marks,
                            const Index* trip_of, const double* turns_before, double vehicle,
                            double radius, double capacity, int move, const Index* sources,
                            const Index* targets, Index count, double* changes) {
    const Index number = thread_number();
    if (number >= count) return;
    const Tour tour{places, slots, marks, trip_of, turns_before, vehicle};
    const Index source = sources[number] + 1, target = targets[number] + 1;
    const Index low = min(source, target), high = max(source, target);
    const bool moves_low = move == SWAP ? low < high : move == RELOCATE && source < target;
    const bool moves_high = move == SWAP ? low < high : move == RELOCATE && source > target;
    const Span left{low, low - 1 + moves_low}, right{high + 1 - moves_high, high};
    const Span middle{left.last + 1, right.first - 1};
    const bool reverses = move == TWO_OPT && low < high;

    const Span old_order[3] = {left, middle, right};
    const Span new_order[3] = {right, {middle.first, middle.last, reverses}, left};
    const Joints before = tour.drive(low - 1, old_order, high + 1);
    const Joints after = tour.drive(low - 1, new_order, high + 1);
    const double change = after.cost - before.cost + (reverses ? tour.reversal(middle) : 0);
    const double infinity = __longlong_as_double(0x7ff0000000000000LL);
    changes[number] = after.heaviest > capacity ? infinity : low < high ? radius * change : 0;
}
