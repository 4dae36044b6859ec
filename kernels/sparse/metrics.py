"""The metrics, declared once for both back ends and every reduction."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple


class Values(IntEnum):
    """What each stored value becomes first."""

    AS_GIVEN = 0
    ROOTS = 1
    PRESENCE = 2
    PEAKS = 3  # 1 where the row has its largest magnitude, and `FAINT` elsewhere


class Scaling(IntEnum):
    """What is then done to the row.

    A row that cannot be scaled to length 1 is *blank*: it counts as equal to other blank rows, and
    as at right angles to the rest.
    """

    NONE = 0
    UNIT = 1
    CENTRED = 2  # less its mean, then to length 1


class Product(IntEnum):
    """What a shared column adds to the product of prepared rows u and v.

    Where the gap is a sum of terms t(u, v), that is (t(u, 0) + t(0, v) − t(u, v)) / 2.
    """

    MULTIPLY = 0  # uv, which makes the gap Σ(u − v)²
    OVERLAP = 1  # min(|u|, |v|) if the signs agree, which makes the gap Σ|u − v|
    POWER = 2  # makes the gap Σ|u − v|ᵖ
    RELATIVE = 3  # makes the gap Σ|u − v| / (|u| + |v|)
    EQUAL = 4  # makes the gap the number of columns that differ
    ENTROPY = 5  # makes the gap twice the Jensen-Shannon divergence of u² and v², in bits


class Walk(IntEnum):
    """A gap that no sum over shared columns gives. The product settles most pairs of sparse rows,
    and for the rest both rows are walked.
    """

    NEVER = 0
    # max|u − v|. Unless a peak's column is shared, that is at least the higher of the two peaks.
    LARGEST = 1
    # Σ u ln(u / v), of rows scaled to sum to 1. It is infinite unless all u's columns are shared.
    DIVERGENCE = 2


class Form(NamedTuple):
    """A weighted sum. The gap is product(u, u) + product(v, v) − 2 product(u, v)."""

    gap: int = 0
    product: int = 0
    columns: int = 0
    one: int = 0


_GAP, _ONE, _TWO = Form(gap=1), Form(one=1), Form(one=2)


@dataclass(frozen=True)
class Metric:
    """`factor × numerator / denominator`, or its `power`-th root. It is 0 where that divides by 0.

    A pair must come no nearer as its gap grows, and go no further as its product grows.
    """

    numerator: Form
    denominator: Form = _ONE
    root: bool = False
    values: Values = Values.AS_GIVEN
    scaling: Scaling = Scaling.NONE
    product: Product = Product.MULTIPLY
    largest_first: bool = False
    factor: float = 1
    power: float = 2
    walk: Walk = Walk.NEVER
    takes_negatives: bool = True

    @property
    def cancels(self) -> bool:
        """Whether rounding can spoil a small gap. Counts of columns are exact."""
        counts = self.values == Values.PRESENCE or self.product == Product.EQUAL
        return bool(self.numerator.gap) and not counts and not self.walk

    @property
    def is_plain(self) -> bool:
        """Whether a pair costs so little that it pays to compute many at once, zeros included."""
        return self.product in (Product.MULTIPLY, Product.OVERLAP) and not self.walk

    @property
    def sign(self) -> int:
        """Kernels rank by the *key*, sign × distance, lowest first."""
        return -1 if self.largest_first else 1


_HELLINGER = Metric(
    _GAP, _TWO, root=True, values=Values.ROOTS, scaling=Scaling.UNIT, takes_negatives=False
)
METRICS = {
    "euclidean": Metric(_GAP, root=True),
    "sqeuclidean": Metric(_GAP),
    "manhattan": Metric(_GAP, product=Product.OVERLAP),
    "cosine": Metric(_GAP, _TWO, scaling=Scaling.UNIT),
    "correlation": Metric(_GAP, _TWO, scaling=Scaling.CENTRED),
    "hellinger": _HELLINGER,
    "inner_product": Metric(Form(product=1), largest_first=True),
    "jaccard": Metric(_GAP, Form(gap=1, product=1), values=Values.PRESENCE),
    "dice": Metric(_GAP, Form(gap=1, product=2), values=Values.PRESENCE),
    "russellrao": Metric(Form(columns=1, product=-1), Form(columns=1), values=Values.PRESENCE),
    "minkowski": Metric(_GAP, root=True, product=Product.POWER),
    "chebyshev": Metric(_GAP, values=Values.PEAKS, walk=Walk.LARGEST),
    "canberra": Metric(_GAP, product=Product.RELATIVE),
    "braycurtis": Metric(
        _GAP, Form(gap=1, product=2), product=Product.OVERLAP, takes_negatives=False
    ),
    "hamming": Metric(_GAP, Form(columns=1), product=Product.EQUAL),
    "jensenshannon": replace(_HELLINGER, product=Product.ENTROPY, factor=math.log(2)),
    "kl_divergence": Metric(
        _GAP, values=Values.PRESENCE, walk=Walk.DIVERGENCE, takes_negatives=False
    ),
}


class Choice(NamedTuple):
    """A metric as users and run directories name it."""

    name: str
    p: float = 2

    @property
    def metric(self) -> Metric:
        return METRICS[self.name] if self.p == 2 else replace(METRICS[self.name], power=self.p)


# A sum of the products of faint weights stays below one faint weight, in any row.
FAINT = 2.0**-40
# A gap summed from n products is off by at most (n + EXTRA_ROUNDINGS) roundings of the rows' sizes.
EXTRA_ROUNDINGS = 12
# A gap is summed again directly unless it is this many times that bound. By bytes of a value.
TRUST = {4: 2**11, 8: 2**33}
