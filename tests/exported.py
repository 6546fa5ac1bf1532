"""Running each kind of export on a table. The JSON is run by following the manual, with none of the package's code."""

import json
import math
import operator
import unicodedata
from functools import reduce

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from clusterwise import export

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": operator.pow}
_OPERATORS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_OPERATORS |= {"all": operator.and_, "any": operator.or_}
_CASELESS = object()  # the key, beside a row's cells, of the levels that are known in any case
_GAP_CODES = object()  # the same, of the numbers that mean a gap among levels


def in_sql(database, model, X, types=None, dialect=None, **options):
    database.store(X, types)
    return database.query(export(model, "sql", dialect=dialect or database.dialect, keep=["row"], **options))


def in_python(model, X, **options):
    namespace = {}
    exec(export(model, "python", **options), namespace)
    return pd.DataFrame([namespace["score"](row) for row in X.to_dict("records")])


def _days(dates):
    return (pd.to_datetime(dates, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")) / pd.Timedelta(days=1)


def in_onnx(model, X, **options):
    graph = export(model, "onnx", **options)
    onnx.checker.check_model(graph, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    feed = {}
    for each in session.get_inputs():
        column = X[each.name]
        if each.type == "tensor(string)":
            feed[each.name] = np.array([["" if pd.isna(cell) else str(cell)] for cell in column], dtype=object)
        else:
            feed[each.name] = (_days(column) if column.dtype.kind == "M" else column).to_numpy(float)[:, None]
    results = zip(session.get_outputs(), session.run(None, feed), strict=True)
    return pd.DataFrame({each.name: values[:, 0] for each, values in results})


def in_json(model, X, **options):
    content = json.loads(export(model, "json", **options))
    results = []
    for cells in X.to_dict("records"):
        row = {name: _tidy(cells[name], kind, content["gap_words"]) for name, kind in content["inputs"].items()}
        row[_CASELESS] = content["caseless"]
        row[_GAP_CODES] = content["gap_codes"]
        steps = {}
        for name, expression in content["steps"].items():
            steps[name] = _value(expression, row, steps)
        results.append({name: _value(expression, row, steps) for name, expression in content["outputs"].items()})
    return pd.DataFrame(results)


def _tidy(cell, kind, gap_words):
    """The text of a nominal cell, and whether it is a gap. Any other cell's value."""
    if kind != "nominal":
        return None if str(cell).strip().lower() in gap_words[kind] else cell
    text = "" if pd.isna(cell) else str(cell).replace("\xa0", " ").strip()
    return text, text.lower() in gap_words["level"]


def _value(expression, row, steps):
    def of(part):
        return _value(part, row, steps)

    match expression:
        case None:
            return math.nan
        case ["text", column, _]:
            return unicodedata.normalize("NFC", row[column][0]).replace("İ", "i").lower().replace("ς", "σ")
        case ["has", text, word]:
            return word in of(text).split(" ")
        case int() | float():
            return expression
        case ["step", name]:
            return steps[name]
        case ["date", column, gap_codes, utc_offset]:
            if pd.isna(row[column]):
                return math.nan
            moment = pd.Timestamp(row[column])
            days = (moment.timestamp() + (utc_offset if moment.tzinfo else 0)) / 86400
            return math.nan if days in gap_codes else days
        case ["number", column, gap_codes]:
            return math.nan if pd.isna(row[column]) or row[column] in gap_codes else float(row[column])
        case ["level", column, spellings, numbers, gap]:
            text, is_gap = row[column]
            is_gap = is_gap or pd.to_numeric(text, "coerce") in row[_GAP_CODES][column]
            by_value = {number: level for level, number in numbers.items()}.get(pd.to_numeric(text, "coerce"))
            return spellings.get(text, gap if is_gap else row[_CASELESS][column].get(text.lower(), by_value))
        case ["in" | "not in" as test, level, names]:
            return of(level) is not None and (of(level) in names) == (test == "in")
        case ["table", level, values, otherwise]:
            return values.get(of(level), of(otherwise))
        case ["label", position, labels]:
            return labels[of(position)]
        case ["missing" | "known" as test, value]:
            return pd.isna(of(value)) == (test == "missing")
        case ["fill", value, otherwise]:
            return of(otherwise) if pd.isna(of(value)) else of(value)
        case ["cases", *parts, otherwise]:
            return of(next((value for test, value in zip(parts[::2], parts[1::2], strict=True) if of(test)), otherwise))
        case ["line", value, x, y]:
            return math.nan if pd.isna(of(value)) else float(np.interp(of(value), x, y))
        case ["network", layers, *features]:
            units = list(map(of, features))
            for layer in layers:
                sums = np.array(layer) @ np.append(units, 1)
                units = sums * (1 + sums / np.sqrt(1 + sums**2)) / 2
            return float(sums[0])
        case ["trees", trees, *features]:
            values = list(map(of, features))
            return sum(_leaf(tree, values) for tree in trees)
        case [sign, *parts] if sign in _OPERATORS:
            return reduce(_OPERATORS[sign], map(of, parts))
        case [function, value]:
            return float(getattr(np, function)(of(value)))


def _leaf(node, values):
    return _leaf(node[2] if values[node[0]] <= node[1] else node[3], values) if isinstance(node, list) else node
