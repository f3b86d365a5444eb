"""Typed access to JSON objects, with errors that name the place."""

from typing import Any

from qanet_reader.errors import InputError

_KINDS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


def checked(value: Any, name: str, *kinds: type) -> Any:
    """The value itself, if it is of one of these kinds."""
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        actual = _KINDS.get(type(value), type(value).__name__)
        raise InputError(f"{name} must be {' or '.join(_KINDS[k] for k in kinds)}, not {actual}.")
    return value


class Record:
    """A JSON object that knows where it came from. A null value counts as a missing one."""

    def __init__(self, value: Any, place: str = "") -> None:
        self.place = place
        self.fields: dict[str, Any] = checked(value, self._at("the entry"), dict)

    def _at(self, message: str) -> str:
        return f"{self.place}: {message}" if self.place else message

    def error(self, message: str) -> InputError:
        return InputError(self._at(message))

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def required(self, key: str, *kinds: type) -> Any:
        if key not in self.fields:
            raise self.error(f'the key "{key}" is missing.')
        return checked(self.fields[key], self._at(f'"{key}"'), *kinds)

    def optional(self, key: str, *kinds: type, default: Any = None) -> Any:
        return default if self.fields.get(key) is None else self.required(key, *kinds)

    def children(self, key: str, separator: str = ".") -> list["Record"]:
        return [
            Record(value, f"{self.place}{separator}{key}[{index}]")
            for index, value in enumerate(self.required(key, list))
        ]
