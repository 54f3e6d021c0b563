"""The options that commands share. Each is None unless the user gave it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer


def _option(panel: str, names: str, value: str | None, text: str) -> Any:
    return typer.Option(*names.split(), metavar=value, help=text, rich_help_panel=panel, show_default=False)


def _table(names: str, value: str | None, text: str) -> Any:
    return _option("Reading a table (a column is a name, or a position such as -1)", names, value, text)


def _images(names: str, value: str | None, text: str) -> Any:
    return _option("Reading images (a folder of them also takes --clients and --step)", names, value, text)


def _training(names: str, value: str | None, text: str) -> Any:
    return _option("Training (the defaults are for tables; a scenario brings its own)", names, value, text)


def _output(names: str, value: str | None, text: str) -> Any:
    return _option("Output", names, value, text)


def _comparison(names: str, value: str | None, text: str) -> Any:
    return _option("What to compare", names, value, text)


def taking(*groups: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Give a command these options, which it receives as its ``**`` argument."""

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        added = {name: kind for group in groups for name, kind in group.items()}
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in added.items()]
        command.__signature__ = inspect.Signature([own[0], *parameters, *(p.replace(kind=keyword) for p in own[1:])])
        command.__annotations__ |= added
        return command

    return decorate


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in arguments.items() if value not in (None, [], ())}


Text = str | None
Texts = list[str] | None
Whole = int | None
Number = float | None
Flag = bool | None

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...", show_default=False, help="Table files, images, a scenario's name, or a TOML file."
    ),
]

Label = Annotated[Text, _table("--label", "COL", "The classes: a column, or a comparison such as 'PM2.5>75'.")]
Client = Annotated[Text, _table("--client", "COL", "The column that names each row's client.")]
Clients = Annotated[Whole, _table("--clients", "N", "Deal the rows out to N clients in turn.")]
ClientPerFile = Annotated[Flag, _table("--client-per-file", None, "Make each file a client.")]
Time = Annotated[Texts, _table("--time", "COL,...", "The time column, or several such as year,month,day.")]
Step = Annotated[Text, _table("--step", "LENGTH", "1mo, 1w, 1d, 6h, or a number of rows over all clients.")]
TimeFormat = Annotated[Text, _table("--time-format", "F", "How dates are written, such as '%d/%m/%Y'.")]
Features = Annotated[Texts, _table("--features", "COL,...", "Use only these columns.")]
Drop = Annotated[Texts, _table("--drop", "COL", "Leave a column out. Repeatable.")]
Categorical = Annotated[Texts, _table("--categorical", "COL", "Take a column's values as names. Repeatable.")]
Missing = Annotated[Texts, _table("--missing", "TEXT", "A further spelling of a missing value. Repeatable.")]
Decimal = Annotated[Text, _table("--decimal", "MARK", "The decimal mark, where the file does not tell.")]
Header = Annotated[Flag, _table("--header/--no-header", None, "Whether the first row holds names.")]
Id = Annotated[Text, _table("--id", "COL", "The column that tells rows apart, so that none counts twice.")]
WarmUp = Annotated[Whole, _table("--warm-up", "STEPS", "Unscored steps that fit the scaling (until 2,000 rows).")]
Scale = Annotated[Flag, _table("--scale/--no-scale", None, "Standardise numeric columns (on).")]
Image = Annotated[Text, _images("--image", "COL", "The table's column of image paths.")]
ImageSize = Annotated[Whole, _images("--image-size", "N", "Resize image files to N by N pixels.")]
Partition = Annotated[Text, _images("--partition", "NAME", "iid, dirichlet:alpha=0.5 or drop:share=0.1 (iid).")]
Coarse = Annotated[Flag, _images("--coarse", None, "Use the 20 coarse classes of CIFAR-100.")]

Strategies = Annotated[
    Texts,
    _comparison(
        "--strategy",
        "NAME",
        "A name from 'driftfed list', module:Class or file.py:Class; then any :key=value,... Repeatable.",
    ),
]
Seeds = Annotated[Whole, _comparison("--seeds", "N", "Run seeds 0 to N-1 (3).")]
Metric = Annotated[Text, _comparison("--metric", "NAME", "What ranks the strategies (accuracy).")]
Detector = Annotated[
    Text, _comparison("--detector", "NAME", "Watch the errors with, say, adwin or ddm:drift_threshold=2.")
]
Data = Annotated[Text, _comparison("--data", "DIR", "The folder of public data sets (DRIFTFED_DATA).")]

Model = Annotated[
    Text, _training("--model", "MODEL", "linear, mlp:H,..., cnn, resnet18[:frozen], or module:factory (mlp:32).")
]
Device = Annotated[Text, _training("--device", "D", "Where PyTorch runs: cpu or cuda (cpu).")]
Optimizer = Annotated[Text, _training("--optimizer", "NAME", "sgd or adam (adam).")]
Lr = Annotated[Number, _training("--lr", "X", "The learning rate (0.005).")]
Momentum = Annotated[Number, _training("--momentum", "X", "SGD's momentum (0).")]
Amsgrad = Annotated[Flag, _training("--amsgrad/--no-amsgrad", None, "Use Adam's AMSGrad variant (off).")]
WeightDecay = Annotated[Number, _training("--weight-decay", "X", "The L2 penalty (0.001).")]
Proximal = Annotated[Number, _training("--proximal", "X", "The pull toward the round's shared weights (0).")]
RestartOptimizer = Annotated[
    Flag, _training("--restart-optimizer", None, "Drop its state every round, not every step.")
]
Rounds = Annotated[Whole, _training("--rounds", "N", "Rounds in a step (3).")]
LocalSteps = Annotated[Whole, _training("--local-steps", "N", "A client's updates in a round (10).")]
Epochs = Annotated[Whole, _training("--epochs", "N", "Passes over its cells, in place of --local-steps.")]
Batch = Annotated[Whole, _training("--batch", "N", "Samples in an update (32).")]
Participation = Annotated[Number, _training("--participation", "X", "The share of clients in each round (1).")]
ClassWeight = Annotated[Text, _training("--class-weight", "W", "'balanced', or weights such as Yes=3,No=1.")]
Memory = Annotated[Text, _training("--memory", "STEPS", "How many steps a client remembers, or 'all' (50).")]
MemorySamples = Annotated[Whole, _training("--memory-samples", "N", "How many samples it remembers at most.")]
MemoryRule = Annotated[
    Text, _training("--memory-rule", "RULE", "Which it keeps: fifo, newest, first or reservoir (fifo).")
]
LabelDelay = Annotated[Whole, _training("--label-delay", "STEPS", "How late labels arrive (0).")]

Out = Annotated[Text, _output("--out", "DIR", "The folder to write (a new one under runs/).")]
Overwrite = Annotated[bool, _output("--overwrite", None, "Replace the run in --out.")]
Resume = Annotated[bool, _output("--resume", None, "Go on with the unfinished run in --out.")]
Workers = Annotated[Whole, _output("--workers", "N", "Processes to share the runs (one a core, for long work).")]
Ray = Annotated[Text, _output("--ray", "ADDRESS", "Spread the runs over this Ray cluster.")]
Json = Annotated[bool, _output("--json", None, "Print one JSON object, and nothing else.")]

DATA = {
    "label": Label,
    "client": Client,
    "clients": Clients,
    "client_per_file": ClientPerFile,
    "time": Time,
    "step": Step,
    "time_format": TimeFormat,
    "features": Features,
    "drop": Drop,
    "categorical": Categorical,
    "missing": Missing,
    "decimal": Decimal,
    "header": Header,
    "id": Id,
    "warm_up": WarmUp,
    "scale": Scale,
    "image": Image,
    "image_size": ImageSize,
    "partition": Partition,
    "coarse": Coarse,
    "data": Data,
}
COMPARISON = {"strategies": Strategies, "seeds": Seeds, "metric": Metric, "detector": Detector}
TRAINING = {
    "model": Model,
    "optimizer": Optimizer,
    "lr": Lr,
    "momentum": Momentum,
    "amsgrad": Amsgrad,
    "weight_decay": WeightDecay,
    "proximal": Proximal,
    "restart_optimizer": RestartOptimizer,
    "rounds": Rounds,
    "local_steps": LocalSteps,
    "epochs": Epochs,
    "batch": Batch,
    "participation": Participation,
    "class_weight": ClassWeight,
    "memory": Memory,
    "memory_samples": MemorySamples,
    "memory_rule": MemoryRule,
    "label_delay": LabelDelay,
    "device": Device,
}
