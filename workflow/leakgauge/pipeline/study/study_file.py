"""A study file as text, in and out. Scalars stay text: YAML would read `no` or `010` wrongly."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from charset_normalizer import from_bytes

from leakgauge.core import LeakgaugeError

FILE_KB = 1000.0
DEEPEST = 30
TOO_DEEP = f"nested more than {DEEPEST} deep. Flatten the lists."
NULLS = ("", "~", "null", "Null", "NULL")
MERGE = "<<"
PATH_KEYS = ("plugins", "path", "query_file")


def load_yaml(path: Path, file_kb: float = FILE_KB) -> dict[str, Any]:
    """Mappings, lists, text and None. Anchors and `<<` work; a repeated key is an error."""
    if not path.is_file():
        raise LeakgaugeError(f"there is no study file {path}. Check the path.")
    if path.stat().st_size > 1000 * file_kb:
        raise LeakgaugeError(
            f"{path} has {path.stat().st_size / 1000:,.0f} kB, and the limit is {file_kb:,.0f}. Use"
            " lists and ranges, or raise it with --config 'limits={file_kb: N}'."
        )
    tree = _parse(_decode(path), str(path), file_kb)
    if not isinstance(tree, dict):
        raise LeakgaugeError(f"{path} is not a study. It needs keys such as `name` and `trials`.")
    return tree


def parse_overrides(pairs: Iterable[str]) -> dict[str, Any]:
    """Keys given on the command line as `key=value`, with values in YAML."""
    overrides = {}
    for key, _, value in (pair.partition("=") for pair in pairs):
        if key in overrides:
            raise LeakgaugeError(f"--config {key} is given twice. Give it once.")
        overrides[key] = _parse(value, f"--config {key}", FILE_KB)
    return overrides


def _parse(text: str, path: str, file_kb: float) -> Any:
    # Pasted from a page or a document, a no-break space looks like the plain one that was meant.
    text = text.replace("\xa0", " ")
    try:
        events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        # Aliases can make a short file stand for a vast one, so their copies count too.
        return _Builder(events, budget=int(500 * file_kb)).document()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or "it holds a character that is not text"
        if "depth" in problem:  # The parser looks ahead, and may meet its own limit first.
            raise LeakgaugeError(f"{path}{place}: {TOO_DEEP}") from None
        raise LeakgaugeError(
            f"{path}{place}: not valid YAML: {problem}. Check the indentation (spaces, not tabs),"
            " the brackets, and the quotes around text such as '>0'."
        ) from None
    except ValueError as error:
        raise LeakgaugeError(f"{path}, {error}") from None


def merged(base: Any, changes: Any) -> Any:
    """`base` with `changes` laid over it, mapping by mapping."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def _decode(path: Path) -> str:
    content = path.read_bytes()
    # Valid UTF-8 is never guessed at: the library would take a lone ε for two Western letters.
    with suppress(UnicodeDecodeError):
        return content.decode("utf-8-sig")
    text = from_bytes(content, cp_isolation=["utf_16", "cp1252"], threshold=math.inf).best()
    if text is None:
        raise LeakgaugeError(f"{path} is not text. Save it as UTF-8.")
    return str(text).removeprefix("\ufeff")


class _Builder:
    def __init__(self, events: Any, budget: int) -> None:
        self._events, self._budget = iter(events), budget
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._deepest = 0

    def document(self) -> Any:
        trees: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (tree := self._node(event, 0)) is not None:
                if trees:
                    raise _at(event, "a second document starts here. Keep one study in a file.")
                trees.append(tree)
        return trees[0] if trees else None

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _at(event, f"*{event.anchor} is not defined above. Quote it if it is text.")
            value, size, height = self._anchors[event.anchor]
            self._spend(event, size, depth + height)
            return value
        before, outer, self._deepest = self._budget, self._deepest, depth
        self._spend(event, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, before - self._budget, self._deepest - depth
        self._deepest = max(outer, self._deepest)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._node(event, depth)
            if not isinstance(key, str):
                raise _at(event, "a key must be a word. Check the brackets and colons.")
            if key in own:
                raise _at(event, f"the key `{key}` is given twice. Remove or rename one.")
            own[key] = self._node(next(self._events), depth)
        bases = own.pop(MERGE, [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise ValueError(f"`{MERGE}` takes a mapping, as in `{MERGE}: *defaults`.")
            own = base | own
        return own

    def _until(self, end: type) -> Any:
        while not isinstance(event := next(self._events), end):
            yield event

    def _spend(self, event: Any, size: int, depth: int) -> None:
        self._budget -= size
        self._deepest = max(self._deepest, depth)
        if depth > DEEPEST:
            raise _at(event, TOO_DEEP)
        if self._budget < 0:
            raise _at(event, "its aliases make the file too large. Use fewer of them.")


def _at(event: Any, problem: str) -> ValueError:
    return ValueError(f"line {event.start_mark.line + 1}: {problem}")


class _Dumper(yaml.SafeDumper):
    """Writes text such as 1e-3 or true without quotes: the loader reads every scalar as text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        tag = self.resolve(yaml.ScalarNode, text, (True, False))
        bare = tag.rpartition(":")[2] in ("int", "float", "bool")
        return self.represent_scalar(tag if bare else "tag:yaml.org,2002:str", text)


_Dumper.add_representer(str, _Dumper.represent_text)


class _SharingDumper(_Dumper):
    """Writes a repeated part once, under the name of its kind, so that one edit changes all."""

    def ignore_aliases(self, data: Any) -> bool:
        return not isinstance(data, dict)

    def generate_anchor(self, node: yaml.Node) -> str:
        self.last_anchor_id += 1
        kind = next((value.value for key, value in node.value if key.value == "kind"), "")
        return f"{kind if str(kind).isidentifier() else 'part'}_{self.last_anchor_id}"


def study_text(tree: dict[str, Any], share_parts: bool = False) -> str:
    return yaml.dump(
        tree,
        Dumper=_SharingDumper if share_parts else _Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=math.inf,
    )


def resolved_text(study: dict[str, Any], folder: Path) -> str:
    """A study's settings with absolute paths, so that they run again from anywhere."""

    def tidy(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            tidied = {name: tidy(item, name) for name, item in value.items() if item is not None}
            return {
                name: item
                for name, item in tidied.items()
                if item != {} and (item or name != "plugins")
            }
        if isinstance(value, list):
            return [tidy(item, key) for item in value]
        return str((folder / Path(value).expanduser()).resolve()) if key in PATH_KEYS else value

    return study_text(tidy(study))
