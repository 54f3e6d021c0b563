"""What is known of a stream apart from its samples. It is stored with every run."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class Stored(BaseModel):
    """A record that is written to JSON and read back unchanged."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Moments(Stored):
    """The sums that scale and impute one numeric column."""

    count: int
    mean: float
    squares: float  # the sum of squared deviations from the mean
    binary: bool  # every value was 0 or 1
    since: int | None  # the first step to which they apply; None while they are still being gathered


class Scaling(Stored):
    """How numeric columns become features."""

    scale: bool
    columns: tuple[Moments, ...]


class Label(Stored):
    """Where the class comes from: a column's values, or their comparison with a number."""

    column: str
    comparison: Literal[">", ">=", "<", "<="] | None = None
    threshold: float | None = None


class Clock(Stored):
    """How a row's step is found: ``length`` units make a step, and step 0 starts at ``origin``.

    The origin counts months or microseconds since 1970, or is the first value of a numeric time column.
    """

    columns: tuple[str, ...]
    format: str | None
    unit: Literal["rows", "values", "months", "microseconds"]
    length: int
    origin: int
    order: str | None = None  # of day, month and year, as the dates showed it
    zone: str | None = None  # the time zone to which times with an offset are converted
    local: bool = False  # whether steps follow the local wall clock; otherwise they follow UTC


class TableLayout(Stored):
    """How a table's rows become samples. Features are the numbers, then each category as 0 or 1."""

    label: Label
    client: str | None
    dealt_to: int | None  # with neither this nor `client`, each file is a client
    clock: Clock
    numbers: tuple[str, ...]
    categories: dict[str, tuple[str, ...]]
    categorical: tuple[str, ...]
    missing: tuple[str, ...]
    decimal: Literal[".", ","] | None
    decimal_comma: bool = False  # whether the numbers showed one
    image: str | None = None  # the column of paths, if the features are pixels
    id: str | None = None  # the column that tells rows apart
    encoding: str | None = None  # of the files that are not Unicode, if the user named it

    @staticmethod
    def plain(features: tuple[str, ...]) -> "TableLayout":
        """That of an exported stream."""
        clock = Clock(columns=("step",), format=None, unit="values", length=1, origin=0)
        nothing: dict[str, Any] = {
            "dealt_to": None,
            "categories": {},
            "categorical": (),
            "missing": (),
            "decimal": None,
        }
        return TableLayout(label=Label(column="label"), client="client", clock=clock, numbers=features, **nothing)


class Schema(Stored):
    """A stream's shape and names."""

    name: str
    rows: int  # all that were read, the unlabelled and the unplaced included
    unlabelled: int = 0
    unplaced: int = 0  # rows with no client or no time
    clients: tuple[str, ...]
    steps: int
    step_names: tuple[str, ...] = ()  # empty where steps are known only by number
    features: tuple[str, ...]
    image: tuple[int, int, int] | None = None  # channels, height and width, if the features are pixels from 0 to 1
    classes: tuple[str, ...]
    # A table's categories and classes are not known before they occur. These give the step from which each feature and
    # each class is known: 0 for those of the warm-up. They are empty if all are known from the start.
    feature_since: tuple[int, ...] = ()
    class_since: tuple[int, ...] = ()
    sparse: bool = False  # whether each step's features are a sparse matrix
    warm_up: int
    seeded: bool = False  # whether a run's seed redraws the samples
    has_truth: bool = False  # whether each cell's concept is known
    fingerprint: str  # a digest of the samples, or of the recipe that draws them
    warnings: tuple[str, ...] = ()
    scaling: Scaling | None = None
    table: TableLayout | None = None

    def step_name(self, step: int) -> str:
        """The step as the user knows it: its date, or else its number."""
        return self.step_names[step] if self.step_names else str(step)
