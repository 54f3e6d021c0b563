"""Write the two reference pages from the command line's help and the public docstrings."""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from driftfed.cli import app

PACKAGES = ("", ".streams", ".scenarios", ".models", ".strategies", ".federation", ".shift")
SOURCE = "A SOURCE is table files, images, a scenario's name or an experiment's TOML file."
NOTE = "`python docs/reference/write.py` writes this page."


def _commands(group: Any, name: str) -> Iterator[tuple[str, Any]]:
    for word, command in group.commands.items():
        yield from (
            _commands(command, f"{name} {word}") if hasattr(command, "commands") else [(f"{name} {word}", command)]
        )


def _table(options: list[Any]) -> str:
    rows = [
        f"| `{'`, `'.join([*o.opts, *o.secondary_opts])}{f' {o.metavar}' if o.metavar else ''}` | {o.help} |"
        for o in options
    ]
    return "\n".join(["| option | meaning |", "|---|---|", *rows])


def _also(shared: list[Any]) -> str:
    if len(shared) < 10:
        return f"Also, from below: {', '.join(f'`{o.opts[0]}`' for o in shared)}."
    titles = dict.fromkeys(o.rich_help_panel.split(" (")[0] for o in shared)
    return f"Also the options below, under: {', '.join(titles)}."


def command_line() -> str:
    """Options that come in a titled group are listed once, after the commands."""
    parts, groups = (
        [
            "# The command line",
            f"{SOURCE}\nDefaults are in parentheses. {NOTE}",
        ],
        dict[str, dict[str, Any]](),
    )
    for name, command in _commands(typer.main.get_command(app), "driftfed"):
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option"]
        shared = [o for o in options if o.rich_help_panel and o.rich_help_panel != "Output"]
        parts += [f"## {name}", f"`{' '.join([name, *(a.metavar or a.name.upper() for a in arguments)])}`"]
        parts += [" ".join(command.help.split())]
        parts += [_table(own)] if (own := [o for o in options if o not in shared]) else []
        parts += [_also(shared)] if shared else []
        for option in shared:
            groups.setdefault(option.rich_help_panel, {})[option.name] = option
    for title, group in groups.items():
        parts += [f"## {title}", _table(list(group.values()))]
    return "\n\n".join(parts) + "\n"


def _call(name: str, thing: Any) -> str:
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f"class {name}({thing.__base__.__name__})"
    if not callable(thing):
        return name
    own = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values() if p.name != "self"]
    return name + str(inspect.Signature(own)).replace("<factory>", "...")


def _prose(thing: Any) -> str:
    """A docstring as Markdown, without its examples."""
    text = re.sub(r"Examples\n-+\n.*?(?=References\n-|\Z)|>>>.*", "", inspect.getdoc(thing) or "", flags=re.DOTALL)
    text = re.sub(
        r"^(\S[^\n]*)\n((?:    .*\n?)+)", lambda m: f"- `{m[1]}`: {' '.join(m[2].split())}\n", text, flags=re.M
    )
    return (
        re.sub(r"(Parameters|Attributes|References|Raises|Returns)\n-+\n", lambda m: f"{m[1]}:\n\n", text)
        .replace("``", "`")
        .strip()
    )


def api() -> str:
    """Everything that an ``__all__`` lists, under the first package that lists it."""
    parts, seen = ["# The Python API", f"What is here is public, and nothing else is. {NOTE}"], set()
    for package in (importlib.import_module(f"driftfed{name}") for name in PACKAGES):
        parts.append(f"## {package.__name__}")
        for name in sorted(set(package.__all__) - seen):
            thing = getattr(package, name)
            is_handed = name in ("Results", "Diagnosis", "Stream", "Federation", "Evaluation", "Summary", "LocalModels")
            parts += [f"### {name}", *[f"`{_call(name, thing)}`"] * (not is_handed), _prose(thing)]
            for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                is_method = inspect.isroutine(value) or isinstance(value, property)
                if is_method and not member.startswith("_") and value.__doc__:
                    owner = name if isinstance(value, staticmethod | classmethod) else ""
                    parts.append(f"**`{_call(f'{owner}.{member}', getattr(thing, member))}`** {_prose(value)}")
        seen |= set(package.__all__)
    return "\n\n".join(parts) + "\n"


PAGES = {"command-line.md": command_line, "api.md": api}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
