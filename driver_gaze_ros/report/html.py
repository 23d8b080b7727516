"""Pages that need nothing but their own file."""

from base64 import b64encode
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def render(package: str, template: str, **values: Any) -> str:
    """Fill one of a package's templates, which extends our `base.html`. Every value is escaped."""
    return _environment(package).get_template(template).render(values)


def data_url(media_type: str, data: bytes) -> str:
    """The `src` of an <img>, in which a browser runs nothing."""
    return f"data:{media_type};base64,{b64encode(data).decode()}"


@cache
def _environment(package: str) -> Environment:
    return Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
