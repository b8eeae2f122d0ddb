"""Formulas in n and d. They are parsed and walked in floating point, never run."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache

LONGEST = 300
GRAMMAR = "Write a number, or a formula in n and d with + - * / ** log sqrt."
OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
FUNCTIONS: dict[str, Callable[[float], float]] = {"log": math.log, "sqrt": math.sqrt}


class FormulaError(Exception):
    """The text is not a formula, or has no finite value."""


def variables(text: str) -> set[str]:
    return {node.id for node in ast.walk(_parse(text)) if isinstance(node, ast.Name)} & {"n", "d"}


def evaluate(text: str, sizes: Mapping[str, float]) -> float:
    def walk(node: ast.expr) -> float:
        match node:
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return float(number)
            case ast.Name(name) if name in sizes:
                return float(sizes[name])
            case ast.Name("n" | "d" as name):
                raise FormulaError(f"{text!r} uses {name}, which is not known here. Give a number.")
            case ast.UnaryOp(sign, inner) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](walk(inner))
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](walk(left), walk(right))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                return FUNCTIONS[name](walk(argument))
        raise FormulaError(f"{text!r} is not a number. {GRAMMAR}")

    try:
        value = walk(_parse(text))
    except (ArithmeticError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise FormulaError(f"{text!r} has no finite value. Use smaller numbers, and no 1/0.")
    return value


@lru_cache(maxsize=1024)
def _parse(text: str) -> ast.expr:
    if len(text) > LONGEST:
        raise FormulaError(f"a formula may have {LONGEST} characters at most. Shorten it.")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise FormulaError(f"{text!r} is not a number. {GRAMMAR}") from None
