"""The changes that `make mutate` tries. Each is made to a syntax tree, and never to a file."""

import ast
import copy
import sys
from contextvars import ContextVar
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from typing import NamedTuple

OTHER_OPERATOR = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.And: ast.Or,
    ast.Or: ast.And,
}

CHECKING = ContextVar("checking", default=True)


class Mutant(NamedTuple):
    path: Path
    old: ast.AST
    new: ast.AST
    change: str


def switched_off_checks(trees):
    """One mutant for each `raise`, and one for each call of a function that can end in one."""
    refusing = _refusing_functions(trees)
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if _is_refusal(node):
                yield Mutant(path, node, ast.Pass(), f"without {ast.unparse(node)}")
            elif _called(node) in refusing:
                call = ast.Call(ast.Name("_unchecked", ast.Load()), [node.func, *node.args], node.keywords)
                yield Mutant(path, node, call, f"without the checks of {ast.unparse(node)}")


def changed_expressions(trees):
    """One mutant for each comparison, operator, number and truth value."""
    for path, tree in trees.items():
        keywords = (node for node in ast.walk(tree) if isinstance(node, ast.keyword))
        safeguards = {keyword.value for keyword in keywords if keyword.arg in ("frozen", "strict")}
        for node in ast.walk(tree):
            for new in () if node in safeguards else _variants(node):
                yield Mutant(path, node, new, f"{ast.unparse(node)}  →  {ast.unparse(new)}")


def _variants(node):
    def changed(**fields):
        return type(node)(**dict(ast.iter_fields(node)) | fields)

    match node:
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                yield changed(ops=[*ops[:at], OTHER_OPERATOR[type(op)](), *ops[at + 1 :]])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) | ast.BoolOp(op=op) if type(op) in OTHER_OPERATOR:
            yield changed(op=OTHER_OPERATOR[type(op)]())
        case ast.Constant(value=bool(value)):
            yield changed(value=not value)
        case ast.Constant(value=int(value)):
            yield changed(value=value + 1)
        case ast.Constant(value=float(value)):
            yield changed(value=value * 2 or 1.0)


def _is_refusal(node):
    return isinstance(node, ast.Raise) and node.exc is not None


def _called(node):
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name
    return None


def _refusing_functions(trees):
    nodes = (node for tree in trees.values() for node in ast.walk(tree))
    bodies = [(node.name, list(ast.walk(node))) for node in nodes if isinstance(node, ast.FunctionDef)]
    known, found = None, set()
    while known != found:
        known = found
        found = {name for name, body in bodies if any(_is_refusal(n) or _called(n) in known for n in body)}
    return found


def _unchecked(function, /, *arguments, **keywords):
    """The call does its work and gives its value, but refuses nothing."""
    before = CHECKING.set(False)
    try:
        return function(*arguments, **keywords)
    finally:
        CHECKING.reset(before)


def install(mutant, trees):
    """From now on, this process imports these trees in place of their files, with the mutant's change."""

    class Change(ast.NodeTransformer):
        def visit(self, node):
            if mutant and node is mutant.old:
                return ast.copy_location(copy.copy(mutant.new), node)
            if _is_refusal(node):
                return ast.If(ast.Call(ast.Name("_checking", ast.Load()), [], []), [node], [])
            return self.generic_visit(node)

    class Loader(SourceFileLoader):
        def exec_module(self, module):
            tree = ast.fix_missing_locations(Change().visit(trees[Path(self.path)]))
            vars(module).update(_unchecked=_unchecked, _checking=CHECKING.get)
            exec(compile(tree, self.path, "exec"), vars(module))

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name, path=None, target=None):
            spec = super().find_spec(name, path, target) if name.startswith("rsistore.") else None
            if spec and spec.origin and Path(spec.origin) in trees:
                spec.loader = Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder)
