"""Mutation testing: python -m tests.soak.mutate SOURCE... --tests PATH...

Makes one small change at a time to the sources, and lists each change that no test notices. No file is
changed: the tests are collected once, and each mutant lives in the memory of a fork, which runs the tests
that reach its line, likeliest first, up to the first failure. A test that starts a new process does not see
the mutant. Needs fork, so it does not run on Windows.
"""

import argparse
import ast
import gc
import os
import pickle
import re
import resource
import signal
import sys
import tempfile
import threading
import time
import types
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

SWAPS = {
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
    ast.LShift: ast.RShift,
    ast.RShift: ast.LShift,
    ast.BitAnd: ast.BitOr,
    ast.BitXor: ast.BitOr,
    ast.Mult: ast.FloorDiv,
    ast.FloorDiv: ast.Mult,
}
PLACE = re.compile(r":\d+:\d+:")
LOOSER = {"fullmatch": "match", "all": "any", "any": "all", "min": "max", "max": "min"}


def variants(node):
    """The nodes to put in place of this one."""

    def having(**fields):
        return ast.copy_location(type(node)(**{**dict(ast.iter_fields(node)), **fields}), node)

    match node:
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                yield having(ops=[*ops[:at], SWAPS[type(op)](), *ops[at + 1 :]])
            if len(ops) == 2:
                yield having(ops=ops[:1], comparators=node.comparators[:1])
                yield having(left=node.comparators[0], ops=ops[1:], comparators=node.comparators[1:])
        case ast.BoolOp(values=values):
            for at in range(len(values)):
                rest = [*values[:at], *values[at + 1 :]]
                yield having(values=rest) if rest[1:] else rest[0]
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPS:
            yield having(op=SWAPS[type(op)]())
        case ast.If() | ast.IfExp():
            yield from (having(test=ast.Constant(value)) for value in (False, True))
        case ast.Constant(value=bool(value)):
            yield having(value=not value)
        case ast.Constant(value=int(value)):
            yield having(value=value + 1)
        case ast.Attribute(attr=name) if name in LOOSER:
            yield having(attr=LOOSER[name])
        case ast.Name(id=name) if name in LOOSER:
            yield having(id=LOOSER[name])
    match node:
        case (
            ast.Raise()
            | ast.Expr(ast.Call())
            | ast.Assign([ast.Attribute()])
            | ast.Return(None)
            | ast.Break()
        ):
            yield ast.Pass()


@dataclass
class Mutant:
    path: Path
    top: ast.stmt
    """The module's statement that holds the change."""
    lines: range
    """A test that reaches one of these reaches the change. Empty for a constant, which any test may use."""
    name: str
    slot: tuple
    new: ast.AST

    def apply(self, functions):
        holder, key = self.slot
        holder[key] = self.new
        code = compile(ast.fix_missing_locations(ast.Module([self.top], [])), str(self.path), "exec")
        if isinstance(self.top, ast.Assign):
            return self._rebind(code)
        changed = {(inner.co_qualname, inner.co_firstlineno): inner for inner in codes_in(code)}
        for function in functions[str(self.path)]:
            old = function.__code__
            function.__code__ = changed.get((old.co_qualname, old.co_firstlineno), old)
        return None

    def _rebind(self, code):
        """Changes a constant in its module, and wherever it was imported."""
        spaces = [
            vars(module) for module in list(sys.modules.values()) if isinstance(module, types.ModuleType)
        ]
        home, name = (
            next(space for space in spaces if space.get("__file__") == str(self.path)),
            self.top.targets[0].id,
        )
        old = home[name]
        exec(code, home)
        for space in spaces:
            if space.get(name) is old and not space["__name__"].startswith("tests."):
                space[name] = home[name]


def codes_in(code):
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield inner
            yield from codes_in(inner)


def slots(node, statement):
    """Each place under a node that runs, with the statement that it is part of. Messages are left alone."""
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "decorator_list") or isinstance(value, ast.arguments):
            continue
        places = (
            [(value, at) for at in range(len(value))] if isinstance(value, list) else [(vars(node), field)]
        )
        for holder, key in places:
            child = holder[key]
            if isinstance(child, ast.AST) and not isinstance(child, ast.JoinedStr):
                within = child if isinstance(child, ast.stmt) else statement
                yield holder, key, within
                yield from slots(child, within)


def mutants_of(path):
    for top in ast.parse(path.read_text("utf-8")).body:
        for unit in top.body if isinstance(top, ast.ClassDef) else [top]:
            constant = unit is top and isinstance(top, ast.Assign) and isinstance(top.targets[0], ast.Name)
            for holder, key, statement in (
                slots(unit, unit) if constant or isinstance(unit, ast.FunctionDef) else ()
            ):
                for new in variants(old := holder[key]):
                    before, after = (ast.unparse(node).split("\n")[0][:110] for node in (old, new))
                    name = f"{os.path.relpath(path)}:{old.lineno}:{old.col_offset}: {before}  =>  {after}"
                    lines = range(
                        statement.lineno, (old.test if isinstance(old, ast.If) else old).end_lineno + 1
                    )
                    yield Mutant(path, top, range(0) if constant else lines, name, (holder, key), new)


def in_fork(job, cpu_seconds):
    """What the job returns, or None if it died or ran out of time."""
    read, write = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            signal.alarm(int(cpu_seconds * 60))
            resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
            with open(write, "wb") as pipe:
                pickle.dump(job(), pipe)
        finally:
            os._exit(0)
    os.close(write)
    with open(read, "rb") as pipe:
        data = pipe.read()
    os.waitpid(pid, 0)
    return pickle.loads(data) if data else None


class Runner:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, paths, mutants, budget):
        self.files, self.mutants, self.budget = set(map(str, paths)), mutants, budget
        self.counts, self.failed = Counter(), False

    def pytest_runtest_makereport(self, item, call):
        # Explaining a failure takes far longer than finding it.
        self.failed |= call.excinfo is not None and not call.excinfo.errisinstance(pytest.skip.Exception)
        outcome = "failed" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, call.when)

    def first_failure(self, numbers):
        tests = [self.tests[number] for number in numbers]
        for number, test, following in zip(numbers, tests, [*tests[1:], None], strict=False):
            runtestprotocol(test, log=False, nextitem=following)
            if self.failed:
                return number
        return -1

    def survey(self):
        """How long each test takes, and which tests reach each line. Line 0 stands for the whole file."""
        seconds, reach = [], defaultdict(set)

        def trace(frame, event, _):
            if (file := frame.f_code.co_filename) not in self.files:
                return None
            reach[file, 0 if event == "call" else frame.f_lineno].add(len(seconds))
            return trace

        threading.settrace(trace)
        for number, test in enumerate(self.tests):
            start = time.process_time()
            sys.settrace(trace)
            if self.first_failure([number]) >= 0:
                return f"{test.nodeid} fails with no mutant"
            seconds.append(time.process_time() - start)
        return seconds, reach

    def likeliest_first(self, numbers, seconds, killers):
        """Each test function gets a turn before any gets much time, and one that killed nearby goes early."""
        spent, turn = Counter(), {}
        for number in sorted(numbers, key=seconds.__getitem__):
            function = self.tests[number].function
            spent[function] += seconds[number]
            turn[number] = seconds[number] / 20 if number in killers else spent[function]
        return sorted(turn, key=turn.__getitem__)

    def pytest_runtestloop(self, session):
        self.tests, functions = session.items, defaultdict(list)
        gc.unfreeze()  # conftest.py freezes what exists so far, which hides it from `get_objects`
        for found in gc.get_objects():
            if type(found) is types.FunctionType:
                functions[found.__code__.co_filename].append(found)
        gc.freeze()
        surveyed = in_fork(self.survey, 3600)
        if session.testsfailed or not isinstance(surveyed, tuple):
            pytest.exit(f"the tests must pass first: {surveyed}", 2)
        seconds, reach = surveyed
        killers = defaultdict(list)
        for mutant in self.mutants:
            reaching = set().union(*(reach[str(mutant.path), line] for line in mutant.lines or [0]))
            if not mutant.lines and not reaching:
                reaching = range(len(seconds))
            numbers, spent = [], 0
            for number in self.likeliest_first(reaching, seconds, killers[mutant.top]):
                if self.budget is None or spent < self.budget:
                    numbers.append(number)
                    spent += seconds[number]

            def attempt(mutant=mutant, numbers=numbers):
                mutant.apply(functions)
                return self.first_failure(numbers)

            killer = in_fork(attempt, 1 + 2 * spent)
            verdict = "died" if killer is None else "survived" if killer < 0 else "killed"
            self.counts[verdict] += 1
            killers[mutant.top].append(killer)
            if verdict != "killed":
                print(f"{verdict} {mutant.name}", file=sys.__stdout__, flush=True)
        return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.mutate", description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help="files or folders to mutate")
    parser.add_argument("--tests", nargs="+", required=True, help="what pytest should collect")
    parser.add_argument(
        "--budget", type=float, help="seconds of tests for each mutant; more may then survive"
    )
    parser.add_argument("--again", type=Path, help="an earlier run's output: try only its survivors")
    options = parser.parse_args()
    paths = [path.resolve() for given in options.sources for path in sorted(given.rglob("*.py")) or [given]]
    mutants = [mutant for path in paths for mutant in mutants_of(path)]
    if options.again:
        # Line numbers are left out, since the sources may have been edited since.
        earlier = set(PLACE.sub("", options.again.read_text("utf-8")).splitlines())
        mutants = [mutant for mutant in mutants if PLACE.sub("", f"survived {mutant.name}") in earlier]
    for path in paths:
        __import__(".".join(path.relative_to(Path.cwd()).with_suffix("").parts).removesuffix(".__init__"))
    runner = Runner(paths, mutants, options.budget)
    with tempfile.TemporaryDirectory() as scratch:
        quiet = [
            "-qq",
            "--capture=sys",
            "--assert=plain",
            "-p",
            "no:cacheprovider",
            f"--basetemp={scratch}/tests",
        ]
        pytest.main([*quiet, *options.tests], [runner])
    counts = runner.counts
    print(
        f"{len(mutants)} mutants: {counts['killed']} killed by a test, "
        f"{counts['died']} died or ran out of time, {counts['survived']} survived"
    )
    return 0 if counts.total() == len(mutants) else 2


if __name__ == "__main__":
    sys.exit(main())
