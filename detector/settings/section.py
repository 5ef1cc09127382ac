"""What every section of the settings has in common."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic_settings import NoDecode


def _split(names: Any) -> Any:
    """`--set` and the environment give a list as `ip,email` or `["ip", "email"]`."""
    if not isinstance(names, str):
        return names
    return [name for part in names.strip("[]").split(",") if (name := part.strip(" \"'"))]


def _one_or_several(paths: Any) -> Any:
    """A path may hold a comma, so several go in brackets."""
    if isinstance(paths, str) and paths.startswith("["):
        return _split(paths)
    return [paths] if paths and isinstance(paths, str | Path) else paths or ()


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
Paths = Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_one_or_several)]


class Section(BaseModel):
    """A table of the configuration file. The docstring under each field is its documentation."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )
