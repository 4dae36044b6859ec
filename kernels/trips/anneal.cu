// Simulated annealing of trips, two pieces at a time. pair.cuh has the prices.
//
// A block takes the next meeting of two pieces from a list, waits until their earlier meetings are
// over, and loads them into shared memory. Then:
//
//  1. Each thread takes a stop, and finds one near it: in the other piece, or for the last few
//     threads in its own.
//  2. It prices TRIES random moves that bring the two together, and keeps the first that fits
//     and passes, or else the most promising.
//  3. A full vehicle blocks nearly every move, so a thread whose move does not fit looks through
//     the others' for the cheapest that makes room. That tries some thousands of double moves, all
//     made of cheap halves, for the price of a few single ones.
//  4. The offers that pass Metropolis' test are taken one by one, as long as they still fit, pass
//     and share no leg. They are applied together, as the pieces are stored.
//
// A piece holds at most ROOM stops. Ties go to the earlier try and the lower thread, and offers are
// taken in turn from a random thread. Random bits depend only on the seed and on the meeting's
// number, so the result does not depend on which block runs what, or when.

#include "pair.cuh"
#include "pieces.cuh"

// The anchors of a piece.
struct Ends {
    int first, last;
    __device__ Ends(bool second, int split, int size)
        : first(second ? split : 0), last((second ? size : split) - 1) {}
};

// What the first piece may gain, or if negative lose, in weight and in stops.
struct Slack {
    double least, most;
    int fewest, most_stops;

    __device__ bool allows(double weight, int stops) const {
        return least <= weight && weight <= most && fewest <= stops && stops <= most_stops;
    }
};

struct Board {
    Pair pair;
    int stops[2 * ROOM];
    Move moves[LANES];
    alignas(16) float2 briefs[LANES];  // each move's price, and the weight that it shifts
    short own[LANES], near[LANES], partners[LANES], taken[LANES];
    int next[MOST_TAKINGS];  // for each taking, the first thread in turn that has an offer
    int entry;
};

// Among every `stride`-th position, which lets the second nearest have its turn. In the stop's own
// piece, it and those beside it do not count.
__device__ int nearest(const Pair& pair, int stop, Ends among, int stride, Bits bits) {
    const unsigned beside = among.first < stop && stop < among.last ? 3 : 0;
    const Spot own = pair.spots[stop];
    int found = among.first;
    float least = NEVER;
#pragma unroll 4
    for (int at = among.first + below(bits, 0, stride); at <= among.last; at += stride) {
        const float chord = squared_chord(own, pair.spots[at]);
        if (chord < least & unsigned(at - stop + 1) >= beside) least = chord, found = at;
    }
    return found;
}

__device__ bool run_opposite_ways(const Pair& pair, int stop, int near, Ends there) {
    const float4 a = pair.spots[stop - 1], b = pair.spots[stop + 1];
    const float4 c = pair.spots[max(near - 1, there.first)];
    const float4 d = pair.spots[min(near + 1, there.last)];
    return (b.x - a.x) * (d.x - c.x) + (b.y - a.y) * (d.y - c.y) + (b.z - a.z) * (d.z - c.z) < 0;
}

// One run leads away from the thread's stop, and the other from the stop near it or from the next.
// They are short, or reach the ends of their pieces, or reach another thread's two stops.
__device__ Move propose(const Board& board, Ends here, Ends there, int traders, bool opposite,
                        Bits bits) {
    const int lane = threadIdx.x, stop = board.own[lane], near = board.near[lane];
    const unsigned low = bits;
    const bool forward = low & 1, is_within = here.first == there.first;
    bool turned = opposite != ((low >> 1 & 15) < TURNS);
    const bool near_forward = forward != turned;
    const int kind = low >> 5 & 15;
    const int edge = min(max(near + (near_forward != ((low >> 9 & 7) < SHIFTS)), there.first + 1), there.last);
    int length = OWN_LENGTHS >> 4 * (low >> 12 & 7) & 15;
    int other_length = OTHER_LENGTHS >> 4 * (low >> 15 & 7) & 15;
    if (kind < TAILS) {
        length = other_length = ROOM;
    } else if (kind < TAILS + STRETCHES && !is_within) {
        const int step = 1 + below(bits, 32, low >> 18 & 1 ? 6 : traders / 4);
        const int guide = min(max(lane + (forward ? step : -step), 0), traders - 1);
        const int reach = board.near[guide] + (low >> 19 & 1) - edge;
        length = abs(board.own[guide] - stop) + 1;
        other_length = max(near_forward ? reach : -reach, 0);
    }
    int x = forward ? stop : max(stop + 1 - length, here.first + 1);
    int x_end = forward ? min(stop + length, here.last) : stop + 1;
    int y = near_forward ? edge : max(edge - other_length, there.first + 1);
    int y_end = near_forward ? min(edge + other_length, there.last) : edge;
    // To trade most of the stops is to trade the rest and change names, which would mislead the
    // meetings that are already agreed.
    const int count = here.last - here.first + there.last - there.first - 2;
    bool is_idle = x_end - x + y_end - y >= min(count, count / 2 + LEEWAY);
    if (is_within && (kind < TAILS + STRETCHES || (x <= y_end && y <= x_end))) {
        x = y = max(min(stop, near) + forward, here.first + 1);
        x_end = y_end = max(x + 1, min(max(stop, near) + forward, here.last));
        turned = true, is_idle = x_end - x < 2;
        if (is_idle) x = y = stop, x_end = y_end = stop + 1;
    }
    Move move = board.pair.priced(x, x_end, y, y_end, turned);
    if (is_idle) move.change = NEVER;
    return move;
}

// The lane whose move best makes room for this one's, and in `price` what both cost together.
__device__ int find_partner(const Board& board, const Move& move, float least, float most,
                            float& price) {
    const float middle = (least + most) / 2, reach = (most - least) / 2;
    int partner = NOBODY;
#pragma unroll 1
    for (int base = 0; base < LANES; base += WARP) {
        // First without a branch, which nearly every lane would make all take: a sign bit for each.
        const float bound = price - move.change;
        unsigned hopeful = 0;
#pragma unroll
        for (int lane = WARP - 1; lane >= 0; --lane) {
            const float2 brief = board.briefs[base + lane];
            const float miss = fmaxf(brief.x - bound, fabsf(brief.y - middle) - reach);
            hopeful = __funnelshift_l(__float_as_uint(miss), hopeful, 1);
        }
        for (; hopeful; hopeful &= hopeful - 1) {
            const int lane = base + __ffs(hopeful) - 1;
            float both = move.change + board.briefs[lane].x;
            if (both < price) both += board.pair.interplay(move, board.moves[lane]);
            if (both < price) price = both, partner = lane;
        }
    }
    return partner;
}

// Steps 1 to 4. Gives the number of moves in `board.taken`.
__device__ int choose(Board& board, const float* heats, int size, Slack slack, float temperature,
                      float toll, Bits key) {
    const Pair& pair = board.pair;
    const int lane = threadIdx.x, split = pair.split, count = size - 4;
    const Bits shared = random_bits(key, LANES), own_key = random_bits(key, lane);
    const int most_traders = size > ROOM ? LONG_TRADERS : TRADERS;
    const bool trades = lane < most_traders;
    const int traders = min(count, most_traders);
    const int peers = trades ? traders : min(count, LANES - most_traders);
    const int rank = trades ? lane : lane - most_traders;
    const bool works = rank < peers;

    int stop = works ? 1 + (rank * count + below(shared, 0, count)) / peers : 1;
    if (stop >= split - 1) stop += 2;
    const float heat = __ldg(&heats[board.stops[stop]]);
    const Ends here(stop >= split, split, size), there((stop >= split) != trades, split, size);
    const int stride = below(shared, 16, STRIDE_ODDS) ? 1 : 2;
    const Bits bits = random_bits(own_key, TRIES);
    const int near = works && below(shared, 48, STRAY_ODDS)
                         ? nearest(pair, stop, there, stride, bits)
                         : there.first + below(bits, 0, there.last - there.first + 1);
    board.own[lane] = stop, board.near[lane] = near;
    if (lane < MOST_TAKINGS) board.next[lane] = LANES;
    __syncthreads();

    const float chance = (float(unsigned(own_key) >> 8) + 1) * 0x1p-24f;
    const float threshold = -temperature * heat * __logf(chance);
    const float margin = ROUNDING * (pair.loads[split - 1].x + pair.loads[size - 1].x);
    const float least = float(slack.least) - margin, most = float(slack.most) + margin;
    Move move = {1, 1, 1, 1, 0, 0, NEVER, 0, 0};
    if (works) {
        const bool opposite = run_opposite_ways(pair, stop, near, there);
        float best = NEVER;
#pragma unroll 1
        for (int attempt = 0; attempt < TRIES; ++attempt) {
            const Bits bits = random_bits(own_key, attempt);
            const Move tried = propose(board, here, there, traders, opposite, bits);
            const float shift = pair.side(tried) * tried.gain;
            const float excess = fmaxf(fmaxf(shift - most, least - shift), 0);
            const bool passes = excess == 0 && tried.change < threshold;
            const float merit = passes ? -NEVER : tried.change + toll * heat * excess;
            if (merit < best) best = merit, move = tried;
        }
    }
    const float shift = pair.side(move) * move.gain;
    board.moves[lane] = move;
    board.briefs[lane] = make_float2(move.change, shift);
    __syncthreads();

    int partner = NOBODY, stops = pair.size_shift(move);
    double weight = pair.weight_shift(move);
    float price = move.change;
    if (!slack.allows(weight, stops)) {
        price = threshold;
        partner = find_partner(board, move, least - shift, most - shift, price);
        if (partner == NOBODY) {
            price = NEVER;
        } else {
            weight += pair.weight_shift(board.moves[partner]);
            stops += pair.size_shift(board.moves[partner]);
        }
    }
    board.partners[lane] = partner;

    const int opener = below(shared, 32, LANES);
    int taken = 0;
    for (int taking = 0; taking < MOST_TAKINGS; ++taking) {
        const bool offers = price < threshold && slack.allows(weight, stops);
        if (offers) atomicMin(&board.next[taking], (lane + LANES - opener) % LANES);
        if (!__syncthreads_or(offers)) break;
        const int winner = (board.next[taking] + opener) % LANES;
        for (int from = winner; from != NOBODY;) {
            if (lane == 0) board.taken[taken] = from;
            ++taken;
            if (price < threshold) {
                const Move other = board.moves[from];
                price += pair.interplay(move, other);
                if (partner != NOBODY) price += pair.interplay(board.moves[partner], other);
                weight += pair.weight_shift(other), stops += pair.size_shift(other);
            }
            from = from == winner ? board.partners[winner] : NOBODY;
        }
    }
    __syncthreads();
    return taken;
}

// Where the moves that were taken send the stop at `at`.
__device__ int destination(const Board& board, int taken, int at) {
    int place = at, ends_by = at, offset = 0;
    for (int number = 0; number < taken; ++number) {
        const Move& m = board.moves[board.taken[number]];
        const bool in_x = m.x <= at && at < m.x_end, in_y = m.y <= at && at < m.y_end;
        if (in_x || in_y) {
            place = in_x ? m.y : m.x, ends_by = place - 1;
            offset = m.turned ? (in_x ? m.x_end : m.y_end) - 1 - at : at - (in_x ? m.x : m.y);
        }
    }
    for (int number = 0; number < taken; ++number) {
        const Move& m = board.moves[board.taken[number]];
        offset += Pair::growth(m) * ((m.x_end <= ends_by) - (m.y_end <= ends_by));
    }
    return place + offset;
}

// `partners` and `askers` are match.cu's. `over` holds for each piece the step after the last in
// which it has met another, and `begun` counts the list's entries that blocks have taken.
__global__ void __launch_bounds__(LANES, BLOCKS)
    anneal(Ground ground, Pieces pieces, int count, const int* __restrict__ partners,
           const int* __restrict__ askers, int first_step, int steps,
           const float* __restrict__ temperatures, float toll, Bits seed, int* over, int* begun) {
    __shared__ Board board;
    Pair& pair = board.pair;
    const int lane = threadIdx.x, half = lane / (LANES / 2), helper = lane % (LANES / 2);
    const int entries = steps * (count / 2);
    while (true) {
        if (lane == 0) {
            do board.entry = atomicAdd(begun, 1);
            while (board.entry < entries && askers[board.entry] == NOBODY);
        }
        __syncthreads();
        if (board.entry >= entries) return;
        const int step = board.entry / (count / 2), a = askers[board.entry];
        const int b = partners[step * count + a], piece = half ? b : a;
        if (helper == 0) {  // the blocks that have the earlier meetings are running, so this ends
            int turn = step;
            while (turn > 0 && partners[(turn - 1) * count + piece] == NOBODY) --turn;
            while (*(volatile int*)&over[piece] != turn) __nanosleep(100);
            __threadfence();
        }
        __syncthreads();

        const int split = __ldcg(&pieces.sizes[a]), size = split + __ldcg(&pieces.sizes[b]);
        const double limits[] = {__ldcg(&pieces.limits[a]), __ldcg(&pieces.limits[b])};
        int* const rows[] = {pieces.stops + pieces.starts[a], pieces.stops + pieces.starts[b]};
        const int rooms[] = {int(pieces.starts[a + 1] - pieces.starts[a]),
                             int(pieces.starts[b + 1] - pieces.starts[b])};
        const bool share_a_trip = pieces.trips[a] == pieces.trips[b];
        for (int at = lane; at < size; at += LANES) {
            const int stop = __ldcg(at < split ? &rows[0][at] : &rows[1][at - split]);
            board.stops[at] = stop;
            pair.spots[at] = __ldg(&ground.spots[stop]);
            pair.delivered[at] = __ldg(&ground.weights[stop]);
        }
        if (lane == 0) pair.split = split;
        __syncthreads();
        if (helper < WARP) {
            const Ends ends(half, split, size);
            add_up(pair, ends.first, ends.last + 1, pieces.leads[piece], pieces.beyonds[piece]);
        }
        __syncthreads();

        const Slack slack = {share_a_trip ? -NEVER : fmin(pair.delivered[size - 1] - limits[1], 0.),
                             share_a_trip ? NEVER : fmax(limits[0] - pair.delivered[split - 1], 0.),
                             size - split - rooms[1], rooms[0] - split};
        const Bits key = random_bits(seed, Bits(first_step + step) * count + a);
        const float temperature = temperatures[first_step + step];
        const int taken =
            size > 4 ? choose(board, ground.heats, size, slack, temperature, toll, key) : 0;
        if (taken) {
            int border = split;
            double shifted = 0;
            for (int number = 0; number < taken; ++number) {
                const Move& move = board.moves[board.taken[number]];
                border += pair.size_shift(move);
                if (share_a_trip) shifted += pair.weight_shift(move);
            }
            for (int at = lane; at < size; at += LANES) {
                const int to = destination(board, taken, at), stop = board.stops[at];
                *(to < border ? &rows[0][to] : &rows[1][to - border]) = stop;
                if ((to < border) != (at < split)) pieces.owners[stop] = to < border ? a : b;
            }
            if (lane == 0) {
                pieces.sizes[a] = border, pieces.sizes[b] = size - border;
                pieces.limits[a] = limits[0] + shifted, pieces.limits[b] = limits[1] - shifted;
            }
        }
        __threadfence();
        __syncthreads();
        if (helper == 0) atomicExch(&over[piece], step + 1);
    }
}
