import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

from driftfed.streams.tables.leakage import leak_notes


class Panel:
    """Rows in order of step and client, with a random label."""

    def __init__(self, clients=50, steps=150, shares=(0.6, 0.4), seed=0):
        self.random = np.random.default_rng(seed)
        self.rows = clients * steps
        self.clients = np.tile(np.arange(clients), steps)
        self.steps = np.repeat(np.arange(steps), clients)
        self.y = self.random.choice(len(shares), self.rows, p=shares)

    def noise(self):
        return self.random.normal(size=self.rows)

    def codes(self, count):
        return self.random.integers(count, size=self.rows)

    def some(self, share):
        return self.random.random(self.rows) < share

    def predictor(self, accuracy):
        return self.noise() + 2 * norm.ppf(accuracy) * self.y

    def number(self, values, name="extra"):
        return " ".join(leak_notes({name: values}, {}, self.y, self.clients))

    def category(self, codes):
        return " ".join(leak_notes({}, {"extra": codes}, self.y, self.clients))


def test_each_suspect_column_gets_one_note():
    panel = Panel()
    numbers = {"honest": panel.noise(), "copy": panel.y.astype(np.int8), "id": np.arange(panel.rows, dtype=float)}
    copy, identifier, cause = leak_notes(numbers, {"cause": panel.y - 1}, panel.y, panel.clients)
    assert copy.startswith("'copy' gives the label away: alone")
    assert copy.endswith("--drop 'copy'.")
    assert identifier.startswith("'id' looks like an identifier")
    assert cause.startswith("'cause' gives the label away: whether it is empty")


SHAPES = [(1, 100), (4, 30), (50, 150), (3000, 1), (5000, 8), (3, 200_000)]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_column_that_gives_the_label_away_alone(shape):
    panel = Panel(*shape)
    assert "alone" in panel.number((panel.y + panel.random.random(panel.rows) * 0.9).astype(np.float16))
    assert "alone" in panel.number(np.where(panel.some(0.2), np.nan, panel.noise() + 20 * panel.y))
    assert "alone" in panel.category(panel.codes(3) * 2 + panel.y)


def test_a_leak_may_be_slightly_wrong_or_have_many_categories():
    panel = Panel()
    assert "alone" in panel.number(panel.predictor(0.995))
    assert "alone" in panel.category(panel.y ^ panel.some(0.01))
    assert "alone" in panel.category(panel.codes(700) * 2 + panel.y)


@pytest.mark.parametrize(
    ("steps", "shares"), [(100_000, (0.9998, 0.0002)), (500, (0.99, 0.01)), (500, (0.3, 0.3, 0.3, 0.1))]
)
def test_a_rare_class_or_one_of_several_is_given_away(steps, shares):
    panel = Panel(4, steps, shares)
    last = panel.y == len(shares) - 1
    assert "alone" in panel.number(panel.noise() + 20 * last)
    assert "alone" in panel.category(np.where(last, 7, panel.codes(5)))
    assert "empty" in panel.number(np.where(last, panel.noise(), np.nan))
    assert "empty" in panel.category(np.where(last, -1, panel.codes(5000)))


def test_a_column_is_filled_for_nearly_all_of_one_class_and_few_others():
    panel = Panel(shares=(0.95, 0.05))
    filled = np.where(panel.y == 1, panel.some(0.96), panel.some(0.01))
    assert "empty" in panel.category(np.where(filled, panel.codes(5000), -1))


@pytest.mark.parametrize("shape", [(50, 150), (50, 40), (3, 100), (2000, 300)])
@pytest.mark.parametrize("cuts", [[0.0], [1.0], [-0.5, 0.5]])
def test_a_count_whose_rate_is_the_label(shape, cuts):
    panel = Panel(*shape)
    population = np.geomspace(100, 10_000, shape[0])[panel.clients]
    count = np.round(np.exp(panel.noise()) * population)
    panel.y = np.digitize(np.log(count / population + 1e-9), cuts)
    assert "once the client is known" in panel.number(count)


def test_a_category_whose_meaning_differs_by_client():
    panel = Panel()
    codes = panel.codes(12)
    panel.y = panel.random.integers(2, size=(50, 12))[panel.clients, codes]
    assert "once the client is known" in panel.category(codes)
    assert "once the client is known" in panel.number(codes.astype(np.float32))


@pytest.mark.parametrize(("leaking", "elsewhere"), [(1, 0.5), (10, 0.5), (10, 0.9)])
def test_a_leak_at_only_some_clients(leaking, elsewhere):
    panel = Panel()
    leaks = panel.clients < leaking
    assert "clients" in panel.number(np.where(leaks, panel.noise() + 20 * panel.y, panel.predictor(elsewhere)))
    assert "empty" in panel.number(np.where(leaks & (panel.y == 0), np.nan, panel.noise()))


@pytest.mark.parametrize("shape", [(1, 12), (1, 200), (500, 3), (500, 20), (50, 150), (4, 5000)])
@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.95, 0.05), (0.4, 0.3, 0.2, 0.1)])
def test_noise_and_strong_predictors_are_no_leaks(shape, shares):
    for seed in range(3):
        panel = Panel(*shape, shares, seed)
        numbers = {
            "noise": panel.noise(),
            "holes": np.where(panel.some(0.5), np.nan, panel.noise()),
            "strong": panel.predictor(0.92),
            "rounded": np.round(panel.predictor(0.92)),
            "clipped": np.clip(panel.predictor(0.8), 0, 2),
            "amount": np.round(np.exp(panel.noise() + 8)),
            "empty": np.full(panel.rows, np.nan),
            "infinite": np.full(panel.rows, np.inf),
        }
        categories = {f"codes {count}": panel.codes(count) - 1 for count in (2, 10, 100, 5000)}
        categories["strong flag"] = np.where(panel.some(0.15), panel.codes(len(shares)), panel.y)
        assert leak_notes(numbers, categories, panel.y, panel.clients) == []


@pytest.mark.parametrize("exceptions", [0, 0.005])
def test_what_stands_for_the_client_is_no_leak(exceptions):
    panel = Panel()
    panel.y = (panel.clients < 20) ^ panel.some(exceptions).astype(int)
    assert panel.category(panel.clients) == ""
    assert panel.category(panel.clients // 10) == ""
    assert panel.number(panel.clients + panel.noise() / 100) == ""
    assert panel.number(np.where(panel.clients < 20, np.nan, panel.noise())) == ""


def test_the_time_is_no_leak_when_each_clients_label_drifts():
    panel = Panel()
    panel.y = (panel.steps > 25 + 2 * panel.clients).astype(int)
    assert panel.number(panel.steps / 150) == ""


def test_no_rows_or_one_class_give_no_note():
    assert Panel(steps=0).number(np.zeros(0)) == ""
    panel = Panel(shares=(1,))
    assert panel.number(panel.noise()) == ""


IDENTIFIERS = {
    "row numbers": ("extra", lambda panel: np.arange(panel.rows)),
    "shuffled": ("extra", lambda panel: panel.random.permutation(panel.rows)),
    "with gaps": ("extra", lambda panel: np.cumsum(1 + panel.codes(2))),
    "in tens": ("extra", lambda panel: 10 * np.arange(panel.rows)),
    "one is missing": ("extra", lambda panel: np.r_[np.nan, 1 : panel.rows]),
    "restarting at each client": ("record", lambda panel: panel.steps),
    "repeating": ("patientID", lambda panel: np.arange(panel.rows) % 40),
    **{name: (name, lambda panel: panel.codes(10**9)) for name in ("key", "Record No.", "Unnamed: 0", "column_0")},
}


@pytest.mark.parametrize("steps", [14, 10_000])
@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_identifiers(kind, steps):
    panel = Panel(4, steps)
    name, make = IDENTIFIERS[kind]
    assert "looks like an identifier" in panel.number(make(panel).astype(float), name)


def test_measurements_are_no_identifiers():
    panel = Panel(4, 200)
    assert "identifier" in panel.number(panel.steps)
    assert panel.number(panel.steps, "week") == ""
    assert panel.number(panel.codes(300), "price_index") == ""
    assert panel.number(panel.codes(5), "type_id") == ""
    assert panel.number(panel.codes(10**7), "paid") == ""
    assert panel.number(np.cumsum(panel.random.poisson(3, panel.rows)), "total") == ""


def suspects(table, y, clients):
    """The columns of a frame that are warned of."""
    table = table.with_columns(_y=y, _client=clients).drop_nulls("_y")
    table = table.with_columns((pl.col(pl.String, pl.Boolean).rank("dense").cast(pl.Int32) - 1).fill_null(-1))
    features = table.drop("_y", "_client")
    numbers = {column.name: column.cast(float).to_numpy() for column in features if column.dtype != pl.Int32}
    categories = {column.name: column.to_numpy() for column in features if column.dtype == pl.Int32}
    notes = leak_notes(numbers, categories, table["_y"].to_numpy(), table["_client"].to_numpy())
    return [note.split("'")[1] for note in notes]


def read(path, **settings):
    return pl.read_csv(path, null_values="NA", infer_schema_length=40_000, **settings)


def test_rain(data):
    table = read(data / "rain/weatherAUS.csv.gz").sort("Date", "Location")
    assert suspects(table.drop("RainTomorrow"), table["RainTomorrow"], table["Location"]) == ["RISK_MM"]


def test_covertype_and_electricity(data):
    cover = pl.read_csv(data / "covertype/covtype.data.gz", has_header=False)
    electricity = read(data / "electricity/elecNormNew.arff", has_header=False, skip_lines=13)
    for table in (cover, electricity):
        for clients in (pl.int_range(pl.len()) % 10, pl.int_range(pl.len()) // 3000):
            assert suspects(table[:, :-1], table[:, -1], clients) == []


def test_beijing(data):
    stations = [read(file) for file in sorted(data.glob("beijing-air/*.csv.gz"))]
    table = pl.concat(stations, how="vertical_relaxed").sort("No", "station")
    assert suspects(table.drop("PM2.5"), table["PM2.5"] > 75, table["station"]) == ["No"]


@pytest.mark.parametrize("quantile", [0.5, 0.75, 0.9])
def test_flu_with_a_threshold_for_each_state(data, quantile):
    table = read(data / "flu/admissions.csv.gz").with_columns(last_week=pl.col("admissions").shift().over("state"))
    high = pl.col("admissions") > pl.col("admissions").quantile(quantile).over("state")
    assert suspects(table, high, table["state"]) == ["admissions", "rate"]
