"""What one statement could do to a notebook's names, read from its syntax. In doubt, the answer is "it could"."""

import ast
import symtable
from collections.abc import Iterator
from dataclasses import dataclass, field

# Stands for any name, as after `from module import *`.
ANY = "*"
# Stand for the files that a notebook writes and reads again: data, and Python modules.
FILES, MODULES = "<files>", "<modules>"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DYNAMIC_CALLS = {"globals", "exec", "eval"}
_DYNAMIC_ATTRIBUTES = {"user_ns", "user_global_ns", "__globals__", "f_globals", "run_cell"}
_LOOK_ONLY = {"print", "display", "help", "isinstance", "issubclass", "super", "check", "ready"}
_LOADS = {"load", "loadtxt", "genfromtxt", "fromfile", "load_file", "read_text", "read_bytes", "read_csv"}
_SAVES = {"save", "savez", "savetxt", "tofile", "save_file", "write_text", "write_bytes", "mkdir", "makedirs", "chdir"}


@dataclass
class Effects:
    # Names that it binds or deletes as it runs.
    binds: set[str] = field(default_factory=set)
    # Names that it reads: as it runs, or later, in a function that it defines.
    reads: set[str] = field(default_factory=set)
    # Names whose attributes or items it assigns, and names that its functions rebind with `global`.
    alters: set[str] = field(default_factory=set)
    # Names whose parts it calls or hands over for the effect: `Table.rows.append(1)`, `init.ones_(Table.rows)`.
    pokes: set[str] = field(default_factory=set)
    # Names whose objects it stores or passes on, so that they can be changed under another name.
    passes_on: set[str] = field(default_factory=set)
    # The packages that it imports, other than inside a `try`.
    imports: set[str] = field(default_factory=set)
    # Whether it sets an attribute of anything but `self`.
    patches: bool = False
    # Whether there is any call in it.
    calls: bool = False
    # Whether it defines code that runs later.
    defers: bool = False
    # Whether it can reach names without spelling them.
    dynamic: bool = False


def effects_of(node: ast.stmt, text: str) -> Effects:
    found = Effects()
    _read_scopes(symtable.symtable(text, "<cell>", "exec"), found)
    if isinstance(node, ast.AugAssign):
        found.reads |= found.binds
    # A statement's parents come before it, and say which of its names are only looked at.
    looked_at: set[ast.AST] = set()
    for inner, deferred, guarded in _walk(node):
        found.defers |= deferred
        looked_at.update(_only_looked_at(inner))
        match inner:
            case ast.Name(name, ast.Load()) if inner not in looked_at and name in found.reads:
                found.passes_on.add(name)
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                _note_store(inner.value, isinstance(inner, ast.Attribute), deferred, found)
            case ast.Attribute(owner, name):
                found.dynamic |= name in _DYNAMIC_ATTRIBUTES or (name, _root(owner)) == ("modules", "sys")
                found.alters |= {MODULES} if (name, _root(owner)) == ("path", "sys") else set()
            case ast.Call():
                _note_call(inner, deferred, found, text)
            case ast.Expr(ast.Call(function, arguments)) if _root(function) not in _LOOK_ONLY:
                found.pokes |= _owners([function, *arguments]) & found.reads
            case ast.FunctionDef(decorator_list=marks):
                found.pokes |= _owners([getattr(mark, "func", mark) for mark in marks]) & found.reads
            case ast.Import() | ast.ImportFrom():
                _note_import(inner, guarded, found)
    if found.dynamic:
        found.binds.add(ANY)
    return found


def _read_scopes(table: symtable.SymbolTable, found: Effects) -> None:
    kind = table.get_type()
    for symbol in table.get_symbols():
        name, bound = symbol.get_name(), symbol.is_assigned() or symbol.is_imported()
        # A class body reads the global of a name that it has not assigned yet.
        if symbol.is_referenced() and (kind != "function" or symbol.is_global()):
            found.reads.add(name)
        if bound and kind == "module":
            found.binds.add(name)
        elif bound and symbol.is_declared_global():
            found.alters.add(name)
            found.reads.add(name)
    for child in table.get_children():
        _read_scopes(child, found)


def _walk(node: ast.AST) -> Iterator[tuple[ast.AST, bool, bool]]:
    """Yield each node, whether it is inside a function, and whether it is inside a `try`."""
    pending = [(node, False, False)]
    while pending:
        yield (item := pending.pop())
        inner, deferred, guarded = item
        deferred, guarded = deferred or isinstance(inner, _FUNCTIONS), guarded or isinstance(inner, ast.Try)
        pending += [(child, deferred, guarded) for child in ast.iter_child_nodes(inner)]


def _only_looked_at(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(ast.Name(name) as function, arguments) if name in _LOOK_ONLY:
            return [function, *arguments]
        case ast.Call(inner) | ast.Attribute(inner) | ast.Expr(inner):
            return [inner]
        case ast.ClassDef(bases=bases):
            return bases
        case ast.arg(annotation=ast.expr() as hint) | ast.FunctionDef(returns=ast.expr() as hint):
            return [inner for inner in ast.walk(hint) if isinstance(inner, ast.Name)]
    return []


def _note_store(owner: ast.expr, is_attribute: bool, deferred: bool, found: Effects) -> None:
    root, of_class = _root(owner), isinstance(owner, ast.Attribute) and owner.attr == "__class__"
    found.alters |= {root} & found.reads
    found.patches |= is_attribute and (root != "self" or of_class)
    # As in `type(layer).forward = ...`, where no name says whose attribute it is.
    found.dynamic |= is_attribute and not deferred and (of_class or isinstance(owner, ast.Call))


def _note_call(call: ast.Call, deferred: bool, found: Effects, text: str) -> None:
    found.calls = True
    name = getattr(call.func, "id", "")
    method = getattr(call.func, "attr", "")
    if name in ("setattr", "delattr") and call.args:
        _note_store(call.args[0], True, deferred, found)
    found.dynamic |= name in _DYNAMIC_CALLS or (name in ("vars", "locals") and not (call.args or deferred))
    words = [a.value for a in [*call.args, *(k.value for k in call.keywords)] if isinstance(a, ast.Constant)]
    opens = "open" in (name, method)
    writes = opens and any(isinstance(word, str) and word.strip("bt+") in ("w", "a", "x") for word in words)
    if writes or method in _SAVES or (method == "run_cell_magic" and "writefile" in words):
        found.alters |= {FILES, MODULES} if ".py" in text else {FILES}
    elif opens or method in _LOADS:
        found.reads.add(FILES)


def _note_import(node: ast.Import | ast.ImportFrom, guarded: bool, found: Effects) -> None:
    names = [alias.name for alias in node.names]
    modules = [node.module or names[0]] if isinstance(node, ast.ImportFrom) else names
    packages = {module.partition(".")[0] for module in modules}
    found.binds |= {ANY} & set(names)
    found.dynamic |= bool(packages & {"__main__", "builtins"})
    found.imports |= set() if guarded else packages
    if not packages <= {"torch", "numpy", "math", "grader"}:
        found.reads.add(MODULES)


def _owners(nodes: list[ast.expr]) -> set[str]:
    return {_root(node) for node in nodes if isinstance(node, ast.Attribute | ast.Subscript)}


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
