"""How an option is declared, and how a function's keywords are derived from a group of options."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from driftfed.errors import invalid

Function = TypeVar("Function", bound=Callable[..., Any])

_DOCSTRING_WIDTH = 108


@dataclass(frozen=True)
class Option:
    """What users are told of an option, and how the command line reads it. It goes in the field's annotation.

    Attributes
    ----------
    help
        A sentence or two, for ``--help`` and for the docstring.
    metavar
        What stands for the value in ``--help``. A switch has none.
    flag_type
        What the command line passes on: ``str``, ``int``, ``float``, ``bool``, or ``list[str]`` if it can be repeated.
    negatable
        Whether a switch also has the form ``--no-NAME``.
    """

    help: str
    metavar: str | None = None
    flag_type: Any = str
    negatable: bool = False


class Options(BaseModel):
    """A group of options. Each field is one option, whose annotation holds its limits and its `Option`."""

    # Validators are built on first use, so that ``--help`` does not wait for them.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    noun: ClassVar[str] = "option"  # what a message calls one of them

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        """Build the options, and raise an `InputError` that names any that is wrong."""
        try:
            return cls(**given)
        except ValidationError as error:
            raise invalid(error, cls.noun, cls.model_fields) from None


def declared(group: type[Options]) -> Iterator[tuple[str, FieldInfo, Option]]:
    """Yield the name, the field and the declaration of each option in a group, the required ones first."""
    for name, field in sorted(group.model_fields.items(), key=lambda item: not item[1].is_required()):
        (option,) = (entry for entry in field.metadata if isinstance(entry, Option))
        yield name, field, option


def keywords_from(group: type[Options]) -> Callable[[Function], Function]:
    """Show a group's options in the signature and docstring of a function that takes them as ``**options``."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, _ = signature.parameters.values()
        descriptions = []
        for name, field, option in declared(group):
            default = inspect.Parameter.empty if field.is_required() else field.default
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
            descriptions += [name, textwrap.indent(textwrap.fill(option.help, _DOCSTRING_WIDTH), "    ")]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        docstring = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = re.sub(r"^\*\*options$", lambda _: "\n".join(descriptions), docstring, flags=re.MULTILINE)
        return function

    return decorate
