"""Users' own network classes, named as `package.module:Class`.

Importing one runs its code. So the name in a checkpoint is never enough: the user must give the
same name, in a recipe or in the environment, which the nodes and the compiler's process inherit.
"""

import os
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from driver_gaze_ros.core.errors import ModelError

VARIABLE = "DRIVER_GAZE_NETWORKS"  # names, separated by commas

_IDENTIFIER = r"[^\W\d]\w*"
_NAME = re.compile(rf"{_IDENTIFIER}(\.{_IDENTIFIER})*:{_IDENTIFIER}")


def is_user_class(architecture: object) -> bool:
    return isinstance(architecture, str) and bool(_NAME.fullmatch(architecture))


def user_classes(architecture: str, settings: Mapping[str, Any]) -> Iterator[str]:
    """The user's classes in a network: its own, or that of the base of a sharpened one."""
    if is_user_class(architecture):
        yield architecture
    elif architecture == "sharpened":
        base = settings.get("base")
        yield from user_classes(
            settings.get("architecture", ""), base if isinstance(base, dict) else {}
        )


def allow(name: str) -> None:
    """Record that the user has named this class, for this process and its children."""
    os.environ[VARIABLE] = ",".join(sorted({*_allowed(), name}))


def require_allowed(name: str) -> None:
    if name not in _allowed():
        raise ModelError(
            f"This model is built by the class {name}, which is not part of driver_gaze_ros. "
            f"Importing it runs its code. If you trust it, first: export {VARIABLE}={name}"
        )


def import_class(name: str) -> Any:
    require_allowed(name)
    module, _, attribute = name.partition(":")
    try:
        imported = import_module(module)
    except ImportError as error:
        raise ModelError(
            f"{name} cannot be imported ({error}). Install it, or put its folder on PYTHONPATH."
        ) from error
    if not hasattr(imported, attribute):
        raise ModelError(f"The module {module} has no class {attribute}. Check the name.")
    return getattr(imported, attribute)


def source_files(name: str) -> list[Path]:
    """The Python files of the class's top-level package or module, found without importing it."""
    require_allowed(name)
    spec = find_spec(re.split(r"[.:]", name)[0])
    if spec and spec.submodule_search_locations:
        folders = map(Path, spec.submodule_search_locations)
        return sorted(file for folder in folders for file in folder.rglob("*.py"))
    return [Path(spec.origin)] if spec and spec.has_location and spec.origin else []


def _allowed() -> list[str]:
    return os.environ.get(VARIABLE, "").replace(",", " ").split()
