"""Python source for stored actions, arguments and fields. Nothing that an environment or a user wrote becomes code."""

import ast
import keyword
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from envaudit.core.frames import unpack
from envaudit.core.secrets import HOME, is_json_variable, variable_of
from envaudit.trajectory import objects, tags
from envaudit.trajectory.decoding import Node, array_of, decode, node_of, pairs_of

_WIDTH = 110


def actions_source(actions: Sequence[bytes]) -> str:
    nodes = list(map(node_of, actions))
    if len(set(nodes)) == 1 and len(nodes) > 1:
        return f"[{source_of(nodes[0])}] * {len(nodes)}"
    if len(nodes) > 2 and {tag for tag, _ in nodes} in ({tags.SCALAR}, {tags.ARRAY}):
        arrays = [array_of(payload) for _, payload in nodes]
        is_alike = len({(array.dtype, array.shape) for array in arrays}) == 1
        if is_alike and (arrays[0].ndim or nodes[0][0] == tags.SCALAR):
            return f"np.array({_listed([_numbers(array) for array in arrays])}, {arrays[0].dtype.str.lstrip('<|')!r})"
    return _listed(list(map(source_of, nodes)))


def _listed(items: list[str]) -> str:
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > _WIDTH:
            lines.append("")
        lines[-1] += f"{item}, "
    text = "\n".join(line.rstrip() for line in lines)
    return f"[{text.rstrip(',')}]" if len(text) < 80 else f"[\n{textwrap.indent(text, '    ')}\n]"


def source_of(node: Node) -> str:
    tag, payload = node
    if tag in (tags.SCALAR, tags.ARRAY):
        array = array_of(payload)
        if tag == tags.SCALAR and array.dtype.kind in "iuf":
            return f"np.{array.dtype.name}({_numbers(array)})"
        source = f"np.array({_numbers(array)}, {array.dtype.str.lstrip('<|')!r})"
        return f"{source}[()]" if tag == tags.SCALAR else source if array.size else f"{source}.reshape({array.shape})"
    if tag == tags.DICT:
        return "{" + ", ".join(f"{source_of(key)}: {source_of(item)}" for key, item in pairs_of(payload)) + "}"
    if tag in (tags.LIST, tags.TUPLE, tags.SET):
        items = "".join(f"{source_of(item)}, " for item in unpack(payload)).rstrip()
        return {tags.LIST: f"[{items.rstrip(',')}]", tags.TUPLE: f"({items})", tags.SET: f"frozenset([{items}])"}[tag]
    if tag == tags.NAME:
        return named_source(*payload.decode().split(":", 1))
    if tag == tags.INSTANCE:
        name, attributes = unpack(payload)
        for key, item in pairs_of(attributes[1]):
            if decode(key) == objects.STATE:  # a tensor
                library = re.split("[.:]", decode(name))[0]
                return f"{named_source(library, 'asarray')}({source_of(item)})"
        return f"{named_source(*decode(name).split(':', 1))}(**{source_of(attributes)})"
    return plain_source(decode(node))


def _numbers(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(map(_numbers, array))}]"
    # The text of a numpy float is the shortest that reads back as the same value of its type.
    return plain_source(float(str(array[()])) if array.dtype.kind == "f" else np.asarray(array).item())


def plain_source(value: Any) -> str:
    return f"float({str(value)!r})" if isinstance(value, float) and not math.isfinite(value) else repr(value)


def argument_source(value: Any) -> str:
    """A secret is read from its variable when the script runs."""
    if (variable := variable_of(value)) is not None:
        source = f"os.environ[{variable!r}]"
        return f"json.loads({source})" if is_json_variable(variable) else source
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {argument_source(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(argument_source, value))}]"
    if isinstance(value, str) and HOME in value:
        return f'os.path.expanduser("~").join({value.split(HOME)!r})'
    return repr(value)


def is_name(text: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split("."))


def named_source(module: str, name: str) -> str:
    source = f"importlib.import_module({module!r})"
    for part in filter(None, name.split(".")):
        source = f"{source}.{part}" if is_name(part) else f"getattr({source}, {part!r})"
    return source


def field_source(field: str) -> tuple[str, bool]:
    """An expression on `result` for the longest start of the field that is one, and whether that is all of it."""
    first, rest = re.split(r"(?=[.\[])|$", field, maxsplit=1)
    ends = [len(rest), *(match.start() for match in reversed(list(re.finditer(r"[.\[]", rest))))]
    end = next(end for end in ends if _is_path(f"result{rest[:end]}"))
    return f'result["{first}"]{rest[:end]}', end == len(rest)


def _is_path(source: str) -> bool:
    try:
        node = ast.parse(source, mode="eval").body
        if node.end_col_offset != len(source.encode()):
            return False
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Subscript):
                ast.literal_eval(node.slice)
            node = node.value
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return False
    return isinstance(node, ast.Name)
