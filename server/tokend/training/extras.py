"""Imports the libraries that only come with `tokend[analysis]`."""

from importlib import import_module
from types import ModuleType

from tokend.errors import TokendError


def analysis_module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        advice = "install tokend with the extra named analysis"
        raise TokendError(f"this needs {error.name}: {advice}") from error
