"""A program as an ONNX graph in double precision. Every value is a column of shape (n, 1)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from clusterwise import __version__
from clusterwise._data.letter_case import folded
from clusterwise._data.schema import MAX_MAGNITUDE
from clusterwise._data.spelling import MISSING_WORDS
from clusterwise._data.zones import DAY
from clusterwise._export.cells import FORMATTED_NUMBER, NUMERAL, SPACES
from clusterwise._export.program import Expression, Program, branches_of
from clusterwise.exceptions import InputError

_ML = "ai.onnx.ml"
_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)]  # the first with trees in double precision
_MOST_ALTERNATIVES = 200  # in one pattern, which must compile within RE2's limit of memory
_OPERATORS = {
    **{"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow", "all": "And", "any": "Or"},
    **{"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "=": "Equal"},
}


def _literal(text: str) -> str:
    """A pattern in RE2's syntax that matches just this text."""
    return "".join(f"\\x{{{ord(letter):x}}}" for letter in text)


def _caseless_pattern(text: str) -> str:
    """An i also matches the Turkish capital I, whose dot may be a character of its own."""
    return _literal(text).replace(r"\x{69}", r"(?:[i\x{130}]|(?-i:I)\x{307})")


class _Graph:
    """Methods return the name of the value that they add. An equal node or constant is added only once."""

    def __init__(self, prefix: str, first_input: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.steps: dict[str, str] = {}
        self.unreadable: list[str] = []
        self._prefix = prefix
        self._names: dict[bytes, str] = {}
        self._levels: dict[str, list[str]] = {}  # a level is held as its position among these
        self._shape = self.node("Shape", first_input)

    def _added(self, content: bytes) -> tuple[str, bool]:
        is_new = content not in self._names
        return self._names.setdefault(content, f"{self._prefix}{len(self._names)}"), is_new

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        node = helper.make_node(operator, inputs, [], **attributes)
        name, is_new = self._added(node.SerializeToString())
        if is_new:
            node.output.append(name)
            self.nodes.append(node)
        return name

    def constant(self, values: Any, dtype: type = np.float64) -> str:
        tensor = _tensor(values, dtype)
        tensor.name, is_new = self._added(tensor.SerializeToString())
        if is_new:
            self.constants.append(tensor)
        return str(tensor.name)

    def __call__(self, expression: Expression) -> str:
        match expression:
            case None:
                return self.constant(np.nan)
            case int() | float():
                return self.constant(expression)
            case ("step", name):
                return self.steps[name]
            case (
                ("number", column, missing_codes)
                | ("hours", column, missing_codes, _)
                | ("date", column, missing_codes, 0)
            ):
                return self._number(column, missing_codes)
            case ("date", column, missing_codes, utc_offset):
                return self._number(self._on_clock(column, utc_offset), missing_codes)
            case ("level", column, *details):
                return self._level(column, *details)
            case ("text", column, _):
                self.unreadable.append(self._is_padded(column))
                return str(column)
            case ("has", text, word):
                letters = _caseless_pattern(word)
                return self._matches(self(text), f"(.* )?{letters}( .*)?")
            case ("cos", angle):  # onnxruntime has no cosine of doubles before 1.29
                return self(("sin", ("+", angle, np.pi / 2)))
            case ("missing", value):
                return self.node("IsNaN", self(value))
            case ("known", value):
                return self.node("Not", self(("missing", value)))
            case ("fill", value, otherwise):
                return self.node("Where", self(("missing", value)), self(otherwise), self(value))
            case ("cases", *parts, otherwise):
                result = self(otherwise)
                for test, value in reversed(list(branches_of(parts))):
                    result = self.node("Where", self(test), self(value), result)
                return result
            case ("table", level, values, otherwise):
                levels = self._levels[self(level)]
                return self._at(self(level), [*(values.get(name, otherwise) for name in levels), otherwise])
            case ("in" | "not in" as operation, level, names):
                holds = [(name in names) == (operation == "in") for name in self._levels[self(level)]]
                return self._at(self(level), [*holds, False], np.bool_)
            case ("line", value, x, y):
                return self._line(self(value), np.array(x), np.array(y))
            case ("network", layers, *features):
                return self._network(layers, self._side_by_side(features))
            case ("trees", trees, *features):
                return self.node("TreeEnsemble", self._side_by_side(features), domain=_ML, **_tree_attributes(trees))
        operation, *parts = expression
        if operation not in _OPERATORS:  # a function of one argument, such as Exp
            return self.node(operation.title(), self(parts[0]))
        return self._joined(_OPERATORS[operation], map(self, parts))

    def _joined(self, operator: str, values: Iterable[str]) -> str:
        return reduce(partial(self.node, operator), values)

    def _at(self, position: str, values: Any, dtype: type = np.float64) -> str:
        """The last of the values is for a missing position."""
        position = self.node("Where", self.node("IsNaN", position), self.constant(len(values) - 1), position)
        return self.node("Gather", self.constant(values, dtype), self.node("Cast", position, to=TensorProto.INT64))

    def _number(self, column: str, missing_codes: list[float]) -> str:
        self.unreadable.append(self.node("Greater", self.node("Abs", column), self(MAX_MAGNITUDE)))
        value = column
        for code in missing_codes:
            value = self.node("Where", self.node("Equal", column, self(code)), self(None), value)
        return value

    def _on_clock(self, days: str, utc_offset: int) -> str:
        """In whole seconds where it has them, as the model does."""
        seconds = self.node("Mul", days, self(DAY))
        whole = self.node("Round", seconds)
        seconds = self.node("Where", self.node("Equal", self.node("Div", whole, self(DAY)), days), whole, seconds)
        return self.node("Div", self.node("Add", seconds, self(utc_offset)), self(DAY))

    def _matches(self, text: str, pattern: str) -> str:
        return self.node("RegexFullMatch", text, pattern=f"(?is){pattern}")

    def _is_padded(self, text: str) -> str:
        """Whether it starts or ends with white space, or holds a no-break space."""
        space = f"[{_literal(''.join(map(chr, SPACES)))}]"
        return self._matches(text, f"{space}.*|.*{space}|.*\\x{{a0}}.*")

    def _level(
        self,
        column: str,
        spellings: dict[str, Any],
        numbers: dict[str, float],
        if_missing: str | None,
        caseless: dict[str, str],
        missing_codes: list[float],
    ) -> str:
        """ONNX changes case only by the machine's locale. So the usual cases are listed, and others are unreadable."""
        usual = (form for key in caseless for form in (key, key.upper(), key.title(), key.capitalize()))
        spellings = {form: caseless[folded(form)] for form in usual if folded(form) in caseless} | spellings
        levels = [level for level in dict.fromkeys([*spellings.values(), if_missing]) if level is not None]
        position = {level: float(code) for code, level in enumerate(levels)}
        is_missing = self._matches(column, "|".join(map(_literal, MISSING_WORDS)))
        ambiguous = [self._is_padded(column)]
        patterns = [_caseless_pattern(key) for key in caseless]
        for at in range(0, len(patterns), _MOST_ALTERNATIVES):
            ambiguous.append(self._matches(column, "|".join(patterns[at : at + _MOST_ALTERNATIVES])))
        otherwise = self(None)
        if numbers or missing_codes:
            is_numeral = self._matches(column, NUMERAL)
            numeral = self.node("Where", is_numeral, column, self.constant("NaN", object))
            value = self.node("Cast", numeral, to=TensorProto.DOUBLE)
            for word, truth in (("true", 1.0), ("false", 0.0)):
                value = self.node("Where", self._matches(column, word), self(truth), value)
            by_value = {number: level for level, number in numbers.items()} | dict.fromkeys(missing_codes, if_missing)
            otherwise = self._encoded(
                value, {number: position[level] for number, level in by_value.items()}, np.float64
            )
            ambiguous.append(self.node("And", self._matches(column, FORMATTED_NUMBER), self.node("Not", is_numeral)))
        otherwise = self.node("Where", is_missing, self(position.get(if_missing)), otherwise)
        exact = self._encoded(column, {text: position.get(level, np.nan) for text, level in spellings.items()}, object)
        is_unlisted = self.node("IsNaN", self._encoded(column, dict.fromkeys(spellings, 1.0), object))
        self.unreadable.append(self.node("And", is_unlisted, self._joined("Or", ambiguous)))
        code = self.node("Where", is_unlisted, otherwise, exact)
        self._levels[code] = levels
        return code

    def _encoded(self, keys: str, codes: Mapping[Any, float], dtype: type) -> str:
        """Missing for any other key."""
        if not codes:
            return self(None)
        tensors = {"keys_tensor": _tensor(list(codes), dtype), "values_tensor": _tensor(list(codes.values()))}
        return self.node("LabelEncoder", keys, domain=_ML, default_tensor=_tensor([np.nan]), **tensors)

    def _line(self, value: str, x: np.ndarray, y: np.ndarray) -> str:
        piece = self.node("TreeEnsemble", value, domain=_ML, **_tree_attributes([_search(x.tolist(), 0, len(x))]))
        piece = self.node("Cast", piece, to=TensorProto.INT64)
        slopes = np.divide(np.diff(y), np.diff(x), out=np.zeros(len(x) - 1), where=np.diff(x) > 0)
        start, height, slope = (
            self.node("Gather", self.constant(values), piece)
            for values in (np.r_[x[0], x], np.r_[y[0], y], np.r_[0, slopes, 0])
        )
        return self.node("Add", height, self.node("Mul", slope, self.node("Sub", value, start)))

    def column(self, value: str) -> str:
        """A value that may be a constant, with a row for each of the inputs'."""
        return self.node("Expand", value, self._shape)

    def _side_by_side(self, features: list[Expression]) -> str:
        return self.node("Concat", *(self.column(self(feature)) for feature in features), axis=1)

    def _network(self, layers: list[Any], units: str) -> str:
        for depth, layer in enumerate(map(np.array, layers), 1):
            sums = self.node("MatMul", units, self.constant(layer[:, :-1].T))
            sums = self.node("Add", sums, self.constant(layer[:, -1]))
            if depth < len(layers):
                root = self.node("Sqrt", self.node("Add", self.node("Mul", sums, sums), self(1.0)))
                gate = self.node("Add", self.node("Div", sums, root), self(1.0))
                units = self.node("Mul", self.node("Mul", sums, gate), self(0.5))
        return sums

    def output(self, expression: Expression) -> tuple[str, int]:
        """Its value and type. A row with an unreadable cell gets NaN, or empty text."""
        labels = expression[2] if isinstance(expression, tuple) and expression[0] == "label" else None
        value = self.column(self(expression[1] if labels else expression))
        if self.unreadable:
            value = self.node("Where", self._joined("Or", self.unreadable), self(None), value)
        if labels and isinstance(labels[0], str):
            return self._at(value, [*labels, ""], object), TensorProto.STRING
        return self._at(value, [*labels, np.nan]) if labels else value, TensorProto.DOUBLE


def _tensor(values: Any, dtype: type = np.float64) -> Any:
    return numpy_helper.from_array(np.array(values, dtype=dtype))


def _search(points: list[float], low: int, high: int) -> Any:
    """A tree that counts the sorted points below a value, where that count is from `low` to `high`."""
    if low == high:
        return float(low)
    middle = (low + high) // 2
    return [0, points[middle], _search(points, low, middle), _search(points, middle + 1, high)]


def _tree_attributes(trees: list[Any]) -> dict[str, Any]:
    splits: list[Any] = []
    leaves: list[float] = []

    def placed(node: Any) -> tuple[int, int]:
        """Its position among the leaves or the splits, and whether it is a leaf."""
        if not isinstance(node, list):
            leaves.append(node)
            return len(leaves) - 1, 1
        position = len(splits)
        splits.append(None)
        splits[position] = (*node[:2], *placed(node[2]), *placed(node[3]))
        return position, 0

    # A root has to be a split.
    roots = [placed(tree if isinstance(tree, list) else [0, 0.0, tree, tree])[0] for tree in trees]
    features, thresholds, up_to, up_to_is_leaf, above, above_is_leaf = zip(*splits, strict=True)
    return {
        "n_targets": 1,
        "tree_roots": roots,
        "nodes_featureids": features,
        "nodes_splits": _tensor(thresholds),
        "nodes_modes": _tensor([0] * len(splits), np.uint8),  # "at most"
        "nodes_truenodeids": up_to,
        "nodes_trueleafs": up_to_is_leaf,
        "nodes_falsenodeids": above,
        "nodes_falseleafs": above_is_leaf,
        "leaf_targetids": [0] * len(leaves),
        "leaf_weights": _tensor(leaves),
    }


def to_onnx(program: Program, inputs: Mapping[str, str], notes: Sequence[str]) -> bytes:
    """`inputs` has each column's kind. Inputs, outputs and all between them share one set of names."""
    if "" in inputs or not inputs:
        raise InputError("ONNX needs at least one input, and a name for each; name the columns and refit.")
    prefix = "cw_"
    while any(name.startswith(prefix) for name in inputs):
        prefix += "_"
    graph = _Graph(prefix, next(iter(inputs)))
    for name, expression in program.steps.items():
        graph.steps[name] = graph(expression)
    outputs = []
    for name, expression in program.outputs.items():
        value, kind = graph.output(expression)
        while name in inputs:
            name += "_new"
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
        outputs.append(helper.make_tensor_value_info(name, kind, ["n", 1]))
    columns = [
        helper.make_tensor_value_info(name, TensorProto.STRING if kind == "nominal" else TensorProto.DOUBLE, ["n", 1])
        for name, kind in inputs.items()
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "clusterwise", columns, outputs, graph.constants),
        opset_imports=_OPSETS,
        ir_version=helper.find_min_ir_version_for(_OPSETS),
        producer_name="clusterwise",
        producer_version=__version__,
        doc_string=" ".join(notes),
    )
    return bytes(model.SerializeToString())
