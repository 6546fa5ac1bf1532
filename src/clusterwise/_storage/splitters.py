"""The argument `cv`, where it is a splitter. A model file holds the call that makes it."""

import ast
from typing import Any

import sklearn


def splitter_from(call: str) -> Any:
    """One of scikit-learn's, from text such as "KFold(n_splits=3)" that is parsed and never run. Any other is None."""
    try:
        match ast.parse(call, mode="eval").body:
            case ast.Call(ast.Name(name), [], keywords) if hasattr(getattr(sklearn.model_selection, name), "split"):
                arguments = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                return getattr(sklearn.model_selection, name)(**arguments)
    except (SyntaxError, ValueError, TypeError, AttributeError):
        pass
    return None
