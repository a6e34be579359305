"""Finds the events in a trace's text, of which it holds a few megabytes. A truncated file gives all its whole ones."""

import json
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import msgspec

from rcpnb.core.errors import FileError
from rcpnb.core.file_io.text_file import MAX_BYTES, Stream
from rcpnb.core.util import units
from rcpnb.core.util.available_memory import free_bytes

#: The quick decoder takes this much text at once. If it refuses that, the tolerant one takes it event by event.
STRETCH = 1 << 18
#: The search for the end of a damaged event sees at least this far.
LOOKAHEAD = 1 << 21
#: For each character of one long value, while it becomes Python's objects and then a table.
_PEAK_PER_CHARACTER = 12

#: The top-level key under which rcpnb keeps the rows that are no events.
OWN_KEY = "rcpnb"

_GAP = re.compile(r"[\s,]*")
_COLON = re.compile(r"\s*:?\s*")
_PHASE = re.compile(r'"ph"\s*:')
_BETWEEN_EVENTS = re.compile(r'\}(?=\s*+,\s*+\{\s*+")')
_AFTER_EVENT = re.compile(r'\}\s*+(?:,\s*+(?=\{\s*")|,?\s*+(?=\]\s*+(?:,\s*"\w+"\s*:|\}?\s*\Z)))')
_PLAIN_VALUES = re.compile(r'(?:\s*+(?:"(?:[^"\\]++|\\.)*+"|[\w.+-]++)\s*+,){1,4096}+')
_TEXT_TO_LINE_END = re.compile(r'"[^\n]*"(?=,?[ \t\r]*\n)')


class Event(msgspec.Struct, gc=False):
    ph: Any
    name: Any = ""
    cat: Any = ""
    pid: Any = None
    tid: Any = None
    ts: Any = msgspec.UNSET
    dur: Any = None
    #: As JSON, which takes a fraction of the memory.
    args: msgspec.Raw = msgspec.Raw(b"{}")


# A float cannot hold microseconds since 1970 to the nanosecond.
_QUICK = msgspec.json.Decoder(list[Event], float_hook=Decimal)
_TOLERANT = json.JSONDecoder(parse_float=Decimal, parse_constant=Decimal, strict=False)


class PackedList:
    """A long list of JSON, which takes little memory. Each text has some values, with commas between them."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._pieces = [zlib.compress(f"[{text}]".encode(errors="replace"), 1) for text in texts]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(json.loads(zlib.decompress(piece), strict=False) for piece in self._pieces)


class Scanner:
    def __init__(self, stream: Stream) -> None:
        #: The file's other top-level values.
        self.about: dict[str, Any] = {}
        self.is_bare_array = self.truncated = False
        #: How many events are not JSON.
        self.unreadable = self.first_unreadable_line = 0
        self._path, self._pieces = stream.path, stream.texts()
        self._text, self._at, self._earlier_lines = "", 0, 0

    def runs(self) -> Iterator[list[Event]]:
        """All events, some at a time."""
        try:
            yield from self._document()
        except json.JSONDecodeError as error:
            if not error.msg.startswith("Unterminated") and re.compile(r"[\]}]").search(self._text, error.pos):
                cause = f"this is not JSON ({error.msg}). Copy the file again."
                raise FileError(f"{self._path}, line {self._line(error.pos)}: {cause}") from error
            self.truncated = True
        except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise self.refusal(error) from error

    def refusal(self, error: Exception, place: int = 0) -> FileError:
        """For the event at this place in the latest run."""
        for _ in range(place):
            self._at = _TOLERANT.raw_decode(self._text, self._at)[1]
            self._skip(_GAP)
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:200]
        return FileError(
            f"{self._path}, line {self._line(self._at)}: this is not a trace event ({cause}). "
            "Use the file as the profiler wrote it."
        )

    def _document(self) -> Iterator[list[Event]]:
        self.is_bare_array = self._next() == "["
        if self.is_bare_array:
            yield from self._array()
        else:
            for key in self._keys():
                name = _TEXT_TO_LINE_END.match(self._text, self._at) if key == "traceName" else None
                if key == "traceEvents" and self._next() == "[":
                    self.about[key] = None
                    yield from self._array()
                elif name and '",' not in name[0]:
                    self._at = name.end()  # a path, whose backslashes torch.profiler has not always escaped
                elif key == OWN_KEY and self._next() == "{":
                    self.about[key] = {
                        own: self._packed() if own == "tables" else self._value() for own in self._keys()
                    }
                else:
                    self.about[key] = self._value()
        if self._next() not in ("", "\x1a"):
            raise json.JSONDecodeError("more follows the trace's end", self._text, self._at)

    def _keys(self) -> Iterator[str]:
        """Of an object. The caller reads the value of each."""
        self._at += 1
        while self._next() != "}":
            if not isinstance(key := self._value(), str):
                raise json.JSONDecodeError("a key must be in quotes", self._text, self._at)
            self._skip(_COLON)
            yield key
        self._at += 1

    def _packed(self) -> Any:
        """As ``_value``, with a ``PackedList`` for each list."""
        if (first := self._next()) == "{":
            return {key: self._packed() for key in self._keys()}
        return PackedList(self._value_texts()) if first == "[" else self._value()

    def _value_texts(self) -> Iterator[str]:
        self._at += 1
        while self._next() != "]":
            start = self._at
            if self._skip(_PLAIN_VALUES) == start:
                self._value()
            yield self._text[start : self._at].removesuffix(",")
        self._at += 1

    def _array(self) -> Iterator[list[Event]]:
        self._at += 1
        left_to_tolerant = 0
        while (first := self._next()) != "]":
            if self.is_bare_array and not first:  # the format lets it stay open
                return
            if left_to_tolerant <= 0 and (found := self._stretch()):
                yield found[0]
                self._at = found[1]
                continue
            left_to_tolerant = left_to_tolerant if left_to_tolerant > 0 else STRETCH
            event, end = self._event_at(self._at) or ({}, self._end_of_unreadable())
            if event != {}:  # rocprof ends its list with an empty event
                yield [_event(event)]
            left_to_tolerant -= end - self._at
            self._at = end
        self._at += 1

    def _stretch(self) -> tuple[list[Event], int] | None:
        """With its end. A stretch that ends inside an event is never valid JSON."""
        if end := _BETWEEN_EVENTS.search(self._text, self._at + STRETCH):
            with suppress(ArithmeticError, RecursionError, msgspec.DecodeError):
                return _QUICK.decode(f"[{self._text[self._at : end.end()]}]"), end.end()
        return None

    def _event_at(self, position: int) -> tuple[Any, int] | None:
        """With its end. The decoder gets a piece of the text, since each of its errors counts all lines before it."""
        size = 2048
        while True:
            try:
                event, length = _TOLERANT.raw_decode(piece := self._text[position : position + size])
            except json.JSONDecodeError as error:
                if not _is_cut(error) or (len(piece) < size and not self._extend()):
                    return None
                size *= 8
            else:
                return event, position + length

    def _end_of_unreadable(self) -> int:
        """The place of the next valid event, or of the array's end. Other damage raises the decoder's error."""
        for gap in _AFTER_EVENT.finditer(self._text, self._at) if self._text.startswith("{", self._at) else ():
            if self._text.startswith("]", gap.end()) or "ph" in (self._event_at(gap.end()) or [{}])[0]:
                self.first_unreadable_line = self.first_unreadable_line or self._line(self._at)
                self.unreadable += len(_PHASE.findall(self._text, self._at, gap.end())) or 1
                return gap.end()
        return _TOLERANT.raw_decode(self._text, self._at)[1]

    def _value(self) -> Any:
        while True:
            try:
                value, self._at = _TOLERANT.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not (_is_cut(error) and self._extend()):
                    raise
            else:
                return value

    def _next(self) -> str:
        """Moves to the next character that matters. At the file's end, there is none."""
        while self._skip(_GAP) + LOOKAHEAD > len(self._text) and (piece := next(self._pieces, None)) is not None:
            self._earlier_lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + piece, 0
        return self._text[self._at : self._at + 1]

    def _extend(self) -> bool:
        """For a value that is longer than the text in hand. Positions stay valid."""
        if len(self._text) > MAX_BYTES:
            raise ValueError(f"it is longer than {units.size(MAX_BYTES)}")
        pieces, size = [], 0
        while size <= len(self._text) and (piece := next(self._pieces, None)) is not None:
            pieces.append(piece)
            size += len(piece)
        self._text += "".join(pieces)
        if size and len(self._text) * _PEAK_PER_CHARACTER > free_bytes():
            raise FileError(
                f"{self._path} needs more memory than is free. Record a shorter run, or run `rcpnb convert` on a "
                "larger machine and open the .rcpnb folder."
            )
        return size > 0

    def _skip(self, pattern: re.Pattern[str]) -> int:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return self._at

    def _line(self, position: int) -> int:
        return self._earlier_lines + self._text.count("\n", 0, position) + 1


def _is_cut(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or error.pos > len(error.doc) - 20


def _event(given: Any) -> Event:
    """Its arguments become JSON that the quick decoder accepts."""
    fields = {name: given[name] for name in Event.__struct_fields__ if name == "ph" or name in given}
    args = json.dumps(fields.pop("args", {}), ensure_ascii=False, default=_finite)
    return Event(**fields, args=msgspec.Raw(args.encode("utf-8", "replace")))


def _finite(number: Decimal) -> float | None:
    return value if math.isfinite(value := float(number)) else None
