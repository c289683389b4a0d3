"""From the arguments of OpenAI's SDK to the JSON body that the SDK would send, and back."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tokend_client.errors import InvalidRequest

Body = str | bytes | Mapping[str, Any]

_NOT_IN_THE_BODY = {"extra_body", "extra_headers", "extra_query", "timeout"}
_LEAVES = str, int, float, type(None)


class ChatRequest:
    """A request given as JSON text, as a mapping, as keywords, or as one of those and keywords."""

    def __init__(self, body: Body | None, keywords: Mapping[str, Any]) -> None:
        self._arguments: dict[str, Any] | None = None
        self._body: dict[str, Any] = {}
        try:
            if isinstance(body, str | bytes) and not keywords:
                self.json = body if isinstance(body, str) else body.decode("utf-8-sig")
                return
            given = {**(json.loads(body) if isinstance(body, str | bytes) else body or {})}
            self._arguments = {name: _kept(value) for name, value in (given | {**keywords}).items()}
            self._body = _body(self._arguments)
            self.json = json.dumps(self._body, ensure_ascii=False, separators=(",", ":"))
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidRequest(f"the chat request is not JSON: {error}") from None

    @property
    def names_a_model(self) -> bool:
        try:
            return bool((self._body or json.loads(self.json)).get("model"))
        except (AttributeError, ValueError, RecursionError):
            return False  # and the server will say what is wrong with it

    def arguments_for(self, fitted_json: str) -> dict[str, Any]:
        """The caller's own arguments, but for those that fitting has changed."""
        fitted: dict[str, Any] = json.loads(fitted_json)
        if self._arguments is None:
            return fitted
        arguments = dict(self._arguments)
        for name, value in fitted.items():
            if value == self._body.get(name):
                continue
            if name in (extra := arguments.get("extra_body") or {}):
                arguments["extra_body"] = {**extra, name: value}
            else:
                arguments[name] = value
        return arguments


def _kept(value: object) -> object:
    """A generator's items, since both we and the SDK will read them."""
    return list(value) if isinstance(value, Iterator) else value


def _body(arguments: dict[str, Any]) -> dict[str, Any]:
    body = {name: value for name, value in arguments.items() if name not in _NOT_IN_THE_BODY}
    # What the SDK's `parse` methods make of pydantic classes.
    if isinstance(model := body.get("response_format"), type):
        body["response_format"] = {"type": "json_schema", "json_schema": _schema(model)}
    if isinstance(model := body.pop("text_format", None), type):
        text_format = {"type": "json_schema", **_schema(model)}
        body["text"] = {**(body.get("text") or {}), "format": text_format}
    if "input" in body and isinstance(body.get("tools"), list | tuple):
        body["tools"] = [_responses_tool(tool) for tool in body["tools"]]
    plain: dict[str, Any] = _plain({**body, **(arguments.get("extra_body") or {})})
    return plain


def _schema(model: Any) -> dict[str, Any]:
    from openai import pydantic_function_tool  # whoever passes a class is using the SDK

    function = pydantic_function_tool(model)["function"]
    return {"schema": function["parameters"], "name": function["name"], "strict": True}


def _responses_tool(tool: Any) -> Any:
    function = tool.get("function") if isinstance(tool, Mapping) else None
    return {"type": "function", **function} if function and hasattr(function, "model") else tool


def _plain(value: Any) -> Any:
    if isinstance(value, _LEAVES):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items() if not _is_omitted(item)}
    if hasattr(value, "model_dump"):
        hidden = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=hidden)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_plain(item) for item in value]
    return value


def _is_omitted(value: object) -> bool:
    return type(value).__name__ in ("NotGiven", "Omit")
