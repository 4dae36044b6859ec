"""The metrics, declared once for both back ends and every reduction."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class Values(IntEnum):
    """What each stored value becomes first."""

    AS_GIVEN = 0
    ROOTS = 1
    PRESENCE = 2


class Scaling(IntEnum):
    """What is then done to the row.

    A row that cannot be scaled to length 1 is *blank*: it counts as equal to other blank rows, and
    as at right angles to the rest.
    """

    NONE = 0
    UNIT = 1
    CENTRED = 2  # less its mean, then to length 1


class Product(IntEnum):
    """What a shared column adds to the product of prepared rows u and v."""

    MULTIPLY = 0  # uv, which makes the gap Σ(u − v)²
    OVERLAP = 1  # min(|u|, |v|) if the signs agree, which makes the gap Σ|u − v|


class Form(NamedTuple):
    """A weighted sum. The gap is product(u, u) + product(v, v) − 2 product(u, v)."""

    gap: int = 0
    product: int = 0
    columns: int = 0
    one: int = 0


_GAP, _ONE, _TWO = Form(gap=1), Form(one=1), Form(one=2)


@dataclass(frozen=True)
class Metric:
    """`numerator / denominator`, or its root. It is 0 where the denominator is 0.

    A pair must come no nearer as its gap grows, and go no further as its product grows.
    """

    numerator: Form
    denominator: Form = _ONE
    root: bool = False
    values: Values = Values.AS_GIVEN
    scaling: Scaling = Scaling.NONE
    product: Product = Product.MULTIPLY
    largest_first: bool = False

    @property
    def cancels(self) -> bool:
        """Whether rounding can spoil a small gap. Counts of shared columns are exact."""
        return bool(self.numerator.gap) and self.values != Values.PRESENCE

    @property
    def sign(self) -> int:
        """Kernels rank by the *key*, sign × distance, lowest first."""
        return -1 if self.largest_first else 1


METRICS = {
    "euclidean": Metric(_GAP, root=True),
    "sqeuclidean": Metric(_GAP),
    "manhattan": Metric(_GAP, product=Product.OVERLAP),
    "cosine": Metric(_GAP, _TWO, scaling=Scaling.UNIT),
    "correlation": Metric(_GAP, _TWO, scaling=Scaling.CENTRED),
    "hellinger": Metric(_GAP, _TWO, root=True, values=Values.ROOTS, scaling=Scaling.UNIT),
    "inner_product": Metric(Form(product=1), largest_first=True),
    "jaccard": Metric(_GAP, Form(gap=1, product=1), values=Values.PRESENCE),
    "dice": Metric(_GAP, Form(gap=1, product=2), values=Values.PRESENCE),
    "russellrao": Metric(Form(columns=1, product=-1), Form(columns=1), values=Values.PRESENCE),
}

# A gap summed from n products is off by at most (n + EXTRA_ROUNDINGS) roundings of the rows' sizes.
EXTRA_ROUNDINGS = 12
# A gap is summed again directly unless it is this many times that bound. By bytes of a value.
TRUST = {4: 2**11, 8: 2**33}
