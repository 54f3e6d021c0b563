"""``run.json``: what was compared, and how."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from driftfed.errors import InputError
from driftfed.options.training import Training
from driftfed.streams.schema import Schema, Stored

FORMAT = 1


class StrategySpec(Stored):
    """One strategy of a comparison."""

    label: str
    kind: str  # its class, as module:Name. Opening a folder never imports it
    settings: dict[str, Any]
    knows_truth: bool = False


class Manifest(Stored):
    """The settings and schema of a comparison."""

    format: int = FORMAT
    driftfed: str  # the version that wrote it
    stream: Schema
    model: str
    training: Training
    strategies: tuple[StrategySpec, ...]
    seeds: tuple[int, ...]
    metric: str
    detector: str | None = None

    @staticmethod
    def parse(content: bytes, source: str) -> "Manifest":
        """Read ``run.json``, refusing a format that is newer than this code."""
        try:
            fields = json.loads(content)
            if fields["format"] > FORMAT:
                raise InputError(
                    f"{source} has format {fields['format']}, and this driftfed reads up to {FORMAT}. Upgrade driftfed."
                )
            return Manifest.model_validate(fields)
        except InputError:
            raise
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{source} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{source} is damaged, or was not written by driftfed ({error!r}).") from None

    def differences(self, before: "Manifest") -> Iterator[str]:
        """Name everything that would make these runs differ from those begun before."""
        shape = ("fingerprint", "clients", "features", "classes")
        if any(getattr(self.stream, name) != getattr(before.stream, name) for name in shape):
            yield "the data, or the options that read it"
        now, then = self._settings(), before._settings()
        for name in dict.fromkeys([*then, *now]):
            if now.get(name) != then.get(name) and (name in now and name in then):
                yield f"{name} (it was {then[name]}, and is {now[name]})"

    def _settings(self) -> dict[str, Any]:
        scaling = self.stream.scaling
        settings = {"model": self.model, "warm_up": self.stream.warm_up, "scale": scaling and scaling.scale}
        settings |= {"detector": self.detector}
        settings |= dict(self.training) | {"seeds": list(self.seeds), "strategies": [e.label for e in self.strategies]}
        return settings | {f"the strategy {e.label}": (e.kind, e.settings) for e in self.strategies}
