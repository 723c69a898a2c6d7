"""Taking a cell's claims out of sight, since an assertion would give a prediction away."""

import ast
import hashlib
from itertools import groupby

from grader.language import _


def sealed(source: str) -> tuple[str, dict[str, str]]:
    """Return a cell with one call in place of each run of `expect(...)` statements, and their code by its key."""
    lines, claims = source.split("\n"), {}
    for run in sorted(_runs(source, lines), key=lambda run: -run[0].lineno):
        code = "\n".join(map(ast.unparse, run))
        claims[key := hashlib.sha256(code.encode()).hexdigest()[:8]] = code
        remark = _("tells you if your run differs from the text")
        lines[run[0].lineno - 1 : run[-1].end_lineno] = [f'{" " * run[0].col_offset}expect(sealed="{key}")  # {remark}']
    return "\n".join(lines), claims


def _runs(source: str, lines: list[str]) -> list[list[ast.stmt]]:
    blocks: list[list[ast.stmt]] = [ast.parse(source).body]
    for block in blocks:
        # A claim in a function may need a variable of the function around it, which only its own code can reach.
        nested = (node for node in block if isinstance(node, ast.If | ast.For | ast.While | ast.With))
        blocks += [inner for node in nested for inner in (node.body, getattr(node, "orelse", []))]
    grouped = (it for block in blocks for it in groupby(block, lambda node: _is_claim(node, lines)))
    return [list(run) for are_claims, run in grouped if are_claims]


def _is_claim(node: ast.stmt, lines: list[str]) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Name("expect"), [_, *_rest])):
            before = lines[node.lineno - 1].encode()[: node.col_offset]
            after = lines[(node.end_lineno or node.lineno) - 1].encode()[node.end_col_offset :]
            return not before.strip() and after.strip()[:1] in (b"", b"#")
    return False
