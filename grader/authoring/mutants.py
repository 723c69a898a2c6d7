"""Mechanical changes to a solution, one at a time: mistakes that nobody chose."""

import ast
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from grader.authoring.habits import habits

_OPERATORS: dict[type, list[type]] = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mult, ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.MatMult: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd, ast.BitXor],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Eq: [ast.NotEq, ast.GtE],
    ast.NotEq: [ast.Eq, ast.Gt],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
_TWINS = [
    ("sin", "cos"),
    ("tril", "triu"),
    ("sum", "mean"),
    ("max", "min"),
    ("amax", "amin"),
    ("argmax", "argmin"),
    ("maximum", "minimum"),
    ("all", "any"),
    ("zeros", "ones"),
    ("var", "std"),
    ("sqrt", "exp"),
    ("tanh", "relu"),
    ("rand_like", "randn_like"),
    ("reshape", "view"),
    ("norm1", "norm2"),
    ("norm2", "norm3"),
    ("q_proj", "k_proj"),
    ("k_proj", "v_proj"),
    ("v_proj", "out_proj"),
    ("self_attn", "cross_attn"),
    ("weight", "bias"),
]


@dataclass(frozen=True)
class Mutant:
    # "old → new", which identifies it in the list of equivalent mutants.
    change: str
    code: str


def mutants(code: str) -> list[Mutant]:
    tree = ast.parse(code)
    found = {ast.unparse(tree): ""}
    for statement, holder, key, node in list(_places(tree, tree)):
        before = _first_line(statement)
        for replacement in _replacements(node):
            holder[key] = replacement
            after = _first_line(replacement if node is statement else statement)
            found.setdefault(ast.unparse(ast.fix_missing_locations(tree)), f"{before} → {after}")
            holder[key] = node
    bodies = [node.body for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    slots = {statement: (body, index) for body in bodies for index, statement in enumerate(body)}
    for statement, text in list(habits(tree)):
        (holder, key), new = slots[statement], ast.parse(text).body
        holder[key : key + 1] = new
        before = _first_line(statement) if len(new) == 1 else "at the start"
        found.setdefault(ast.unparse(tree), f"{before} → {_first_line(new[0])}")
        holder[key : key + len(new)] = [statement]
    return [Mutant(change, mutated) for mutated, change in found.items() if change]


def _first_line(node: ast.AST) -> str:
    return ast.unparse(ast.fix_missing_locations(node)).split("\n")[0]


def _places(node: ast.AST, statement: ast.AST) -> Iterator[tuple[ast.AST, Any, Any, ast.AST]]:
    """Yield each node below `node` with its statement and the slot that holds it. Words are left alone."""
    for name, value in ast.iter_fields(node):
        if name in ("annotation", "returns", "exc"):
            continue
        slots: list[tuple[Any, Any]]
        slots = [(value, index) for index in range(len(value))] if isinstance(value, list) else [(vars(node), name)]
        for holder, key in slots:
            child = holder[key]
            if isinstance(child, ast.AST) and not _is_docstring(child):
                owner = child if isinstance(child, ast.stmt) else statement
                yield owner, holder, key, child
                yield from _places(child, owner)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _replacements(node: ast.AST) -> Iterator[ast.AST]:
    yield from (operator() for operator in _OPERATORS.get(type(node), []))
    match node:
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield from (ast.Constant(value + step) for step in (1, -1))
        case ast.Constant(float(value)):
            yield ast.Constant(2 * value or 0.5)
        case ast.Constant("-inf"):
            yield from (ast.Constant(text) for text in ("inf", "0"))
        case ast.Compare(left, [ast.Is() | ast.IsNot() as test], [ast.Constant(None)]):
            yield ast.UnaryOp(ast.Not(), left) if isinstance(test, ast.Is) else left
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.BinOp(left, operator, right):
            yield from (left, right)
            if not isinstance(operator, ast.Add | ast.Mult | ast.BitAnd | ast.BitOr):
                yield ast.BinOp(right, operator, left)
        case ast.Attribute(value, name, ast.Load()):
            twins = [pair[1 - pair.index(name)] for pair in _TWINS if name in pair]
            yield from (ast.Attribute(value, twin, ast.Load()) for twin in twins)
        case ast.Call():
            yield from _changed_calls(node)
        case ast.Tuple([first, second], ast.Load()):
            yield ast.Tuple([second, first], ast.Load())
        case ast.IfExp(_, body, orelse):
            yield from (body, orelse)
        case ast.Assign() | ast.AugAssign() | ast.Expr() | ast.If() | ast.For() | ast.Raise() | ast.Return():
            yield ast.Pass()


def _changed_calls(call: ast.Call) -> Iterator[ast.AST]:
    """Yield a call with two arguments swapped, with an argument left out, and not made at all."""
    for index in range(len(call.args) - 1):
        swapped = deepcopy(call)
        swapped.args[index : index + 2] = call.args[index + 1], call.args[index]
        yield swapped
    for index in range(len(call.keywords)):
        yield ast.Call(call.func, call.args, call.keywords[:index] + call.keywords[index + 1 :])
    if len(call.args) > 1 or getattr(call.func, "attr", "") == "squeeze":
        yield ast.Call(call.func, call.args[:-1], call.keywords)
    if call.args and not isinstance(call.args[0], ast.Starred):
        yield call.args[0]
    if isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value) not in ("torch", "nn", "np", "self"):
        yield call.func.value
