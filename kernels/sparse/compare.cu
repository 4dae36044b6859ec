// Compares queries with all targets, and reduces the distances as they are made.
//
//     product[target] += query[column] ⊗ target[column], over shared columns in ascending order
//     key = closing formula(product, the two rows' sizes)
//
// A block is one warp and takes one query through the targets, RANGE at a time. For each range it
// sums the products (products.cuh), and offers the keys that pass a screen (screening.cuh) to the
// reduction (reductions.cuh).
//
// Limits: fewer than 2^31 queries, targets and postings. Ties go to the lower target.

#include "products.cuh"
#include "reductions.cuh"
#include "screening.cuh"

// Query i leaves out target i + own.
template <typename Products, typename Reduction>
__global__ void __launch_bounds__(WARP)
    compare(Rows queries, Rows targets, int first_query, long long own, Products products,
            typename Reduction::Output output) {
    const Query query(queries, targets, first_query + blockIdx.x);
    Reduction reduction(output, query.row);

    for (int range = 0, first = 0; first < targets.height; ++range, first += RANGE) {
        if (unbeatable(reduction.limit)) break;
        const Real* sums = products.sum_range(queries, query.row, range);
        offer_range(query, sums, first, query.row + own, reduction, NoInboxes{});
    }
    reduction.finish();
}
