"""Mutations that take a whole function into account: the slips that twists are there to catch."""

import ast
from collections.abc import Iterator

# A statement, and the text of the statements to put in its place.
Change = tuple[ast.stmt, str]


def habits(tree: ast.Module) -> Iterator[Change]:
    for top in tree.body:
        if isinstance(top, ast.FunctionDef):
            yield from _in_function(top, top.name)
            yield from _lacking_a_key(top)
        elif isinstance(top, ast.ClassDef):
            for method in (node for node in top.body if isinstance(node, ast.FunctionDef)):
                yield from _in_constructor(method) if method.name == "__init__" else _in_function(method, "self")
                yield from _dropping(method) if top.bases else ()


def _in_function(function: ast.FunctionDef, holder: str) -> Iterator[Change]:
    yield from _zero_as_absent(function)
    for statement in function.body:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                yield statement, f"{name} = vars({holder}).setdefault('kept', {ast.unparse(value)})"
            case ast.Return(ast.expr()):
                yield from _each_result(statement, "({}).squeeze()")


def _in_constructor(constructor: ast.FunctionDef) -> Iterator[Change]:
    yield from _zero_as_absent(constructor)
    for statement in constructor.body:
        match statement:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value):
                yield statement, f"type(self).{name} = {ast.unparse(value)}"


def _dropping(method: ast.FunctionDef) -> Iterator[Change]:
    if isinstance(last := method.body[-1], ast.Return) and last.value:
        yield next(_each_result(last, "F.dropout({}, 0.1, self.training)"))


def _each_result(statement: ast.Return, wrapper: str) -> Iterator[Change]:
    assert statement.value
    results = list(map(ast.unparse, getattr(statement.value, "elts", [statement.value])))
    for index, result in enumerate(results if not isinstance(statement.value, ast.List) else []):
        yield statement, "return " + ", ".join([*results[:index], wrapper.format(result), *results[index + 1 :]])


def _zero_as_absent(function: ast.FunctionDef) -> Iterator[Change]:
    names = [argument.arg for argument in function.args.args]
    defaults = dict(zip(reversed(names), map(ast.unparse, reversed(function.args.defaults)), strict=False))
    for name in _numbers(function):
        if (absent := defaults.get(name, "-1" if name.endswith("_id") else "0")) not in ("0", "0.0"):
            yield function.body[0], f"{name} = {name} or {absent}\n{ast.unparse(function.body[0])}"


def _numbers(function: ast.FunctionDef) -> list[str]:
    hints = {argument.arg: ast.unparse(argument.annotation) for argument in function.args.args if argument.annotation}
    return [name for name, hint in hints.items() if hint.removesuffix(" | None") in ("int", "float")]


def _lacking_a_key(function: ast.FunctionDef) -> Iterator[Change]:
    """Cache a step that reads a number, under a key of the shapes and values of all the other arguments."""
    for statement in function.body:
        if not (isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name)):
            continue
        read = {node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)}
        for lacking in (name for name in _numbers(function) if name in read):
            others = ", ".join(argument.arg for argument in function.args.args if argument.arg != lacking)
            key = f"str([(a.shape, a.dtype) if hasattr(a, 'shape') else a for a in [{others}]])"
            yield statement, f"{target.id} = vars({function.name}).setdefault({key}, {ast.unparse(statement.value)})"
