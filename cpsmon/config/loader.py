"""The one loader of the configuration: the YAML file, then the CPSMON_* variables over it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from cpsmon.config.fleet import FleetConfig
from cpsmon.config.root import Config
from cpsmon.errors import InputError, suggestion

_PREFIX = "CPSMON_"
_LARGEST_FILE = 2**20

Model = TypeVar("Model", bound=BaseModel)


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text for pydantic, so that a column called 007 or NO stays so."""

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """Leave out a key that has no value, and apply `<<` merges."""
        own = super().construct_mapping(node, deep)
        merged = own.pop("<<", None)
        inherited = merged if isinstance(merged, dict) else {}
        return {k: v for k, v in (inherited | own).items() if v is not None}


class _StrictLoader(_TextLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def load_config(path: Path, environment: Mapping[str, str] = os.environ) -> Config:
    document = with_variables(read_document(path), environment)
    return validated(Config, document, str(path))


def read_document(path: Path, strict: bool = True) -> dict[str, Any]:
    """The file's keys and values as text, not yet validated. `strict` refuses a repeated key."""
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise InputError(f"{path} is larger than 1 MiB, so it is no configuration")
        document = yaml.load(content, _StrictLoader if strict else _TextLoader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # Not the parser's own text, which quotes the line and so perhaps a password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent with spaces" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{path}{line}: {error.problem}{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not YAML text in UTF-8") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold keys and values, with at least 'fleets'")
    return document


def with_variables(document: dict[str, Any], environment: Mapping[str, str]) -> dict[str, Any]:
    """Set the keys that the CPSMON_* variables name in `document`, and return it."""
    for variable in sorted(environment):
        if variable.startswith(_PREFIX):
            try:
                _override(document, Config, variable.removeprefix(_PREFIX), environment[variable])
            except (yaml.YAMLError, RecursionError):
                raise InputError(f"{variable} should be a list, such as [a, b]") from None
    return document


def validated(model: type[Model], document: Mapping[str, Any], source: str) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problems = dict.fromkeys(_problems(model, error))
        raise InputError("\n".join(f"{source}: {problem}" for problem in problems)) from None


def choose_fleet(config: Config, name: str | None) -> tuple[str, FleetConfig]:
    names = list(config.fleets)
    if name is None and len(names) > 1:
        raise InputError(f"choose a fleet with --fleet: {', '.join(names)}")
    if name is not None and name not in names:
        raise InputError(f"the configuration has no fleet {name!r}{suggestion(name, names)}")
    return name or names[0], config.fleets[name or names[0]]


def _problems(model: type[BaseModel], error: ValidationError) -> Iterator[str]:
    for problem in error.errors(include_input=False):
        path = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            *parents, key = map(str, problem["loc"])
            valid = _keys_under(model, parents)
            message = (
                f"unknown key{suggestion(key, valid) or '; the keys here are ' + ', '.join(valid)}"
            )
        elif problem["type"] == "missing":
            message = "required, but missing"
        elif problem["type"] == "tuple_type":
            message = "should be a list, such as [a, b]"
        elif problem["type"] in ("model_type", "dict_type"):
            message = "should hold keys and values, indented below it"
        yield f"{path}: {message}" if path else message


def _keys_under(model: type[BaseModel], path: list[str]) -> list[str]:
    for key in path:  # keys that are no fields are a fleet's name or a list's index
        if key in model.model_fields:
            model = _section(model.model_fields[key].annotation) or model
    return list(model.model_fields)


def _section(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section, get_args(annotation))), None)


def _override(node: dict[str, Any], model: type[BaseModel], variable: str, value: str) -> None:
    """Set the key that `variable` spells, with _ or __ between levels.

    Keys and fleet names hold underscores too, so only the model and the file's own fleets can say
    where a level ends. That is why pydantic-settings, which splits at a fixed mark, is not used. A
    variable that spells no key is ignored, because Kubernetes sets several CPSMON_* variables for a
    service of that name.
    """
    for key, field in model.model_fields.items():
        section = _section(field.annotation)
        if variable.lower() == key and section is None:
            is_list = value.startswith("[") and value.endswith("]")
            node[key] = yaml.load(value, _StrictLoader) if is_list else value
        elif section and (rest := _after(variable, key)) and isinstance(node.get(key, {}), dict):
            child = node.get(key, {})
            if section is FleetConfig:
                for name, fleet in child.items():
                    if (within := _after(rest, name)) and isinstance(fleet, dict):
                        _override(fleet, section, within, value)
            else:
                _override(child, section, rest, value)
            if child:
                node[key] = child


def _after(variable: str, key: str) -> str:
    """What follows `key` and its underscores; empty if the variable does not start with it."""
    prefix = key.upper().replace("-", "_").replace(".", "_") + "_"
    return variable[len(prefix) :].lstrip("_") if variable.upper().startswith(prefix) else ""
