"""Mutation testing of the kernel: python -m tests.checker.kernel.mutants [PATTERN] [--seconds S]

The mutations are mutmut's, and a few that weaken a check or a bound. `mutmut run` itself starts pytest anew for each
mutant and passes over decorated functions, so here the tests are collected once, and a fork swaps one function's code.
Only a failed test kills a mutant: one that runs out of time survives. No source file is changed.

A second run retries only the survivors. Delete build/mutants.json after a change to the kernel.
"""

import argparse
import gc
import json
import mmap
import os
import re
import resource
import signal
import sys
import time
import warnings
from collections import Counter
from pathlib import Path
from types import CodeType, FunctionType

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import Phase, given, settings, strategies

from tests.checker.kernel.mutations import mutants

KERNEL, STATE = Path("checker/kernel").resolve(), Path("build/mutants.json")
TESTS = [
    "tests/checker/kernel",
    "tests/checker/readers/test_smooth.py",
    "tests/proofs/test_agreement.py",
    "tests/proofs/test_leaves.py",
]


def failed(item):
    return any(report.failed for report in runtestprotocol(item, log=False))


def survey(item):
    """The test's CPU time, and the kernel's lines that it runs."""
    lines, folder, start = set(), str(KERNEL), time.process_time()

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(folder):
            lines.add((frame.f_code.co_filename, frame.f_lineno))
            return trace

    sys.settrace(trace)
    broken = failed(item)
    sys.settrace(None)
    if broken:
        pytest.exit(f"{item.nodeid} fails without any mutation")
    seconds = time.process_time() - start
    for name, module in list(sys.modules.items()):  # a cached result would hide a mutant
        for value in vars(module).values() if name.startswith(("tests.", "checker.")) else ():
            getattr(value, "cache_clear", int)()
    return {"seconds": seconds, "lines": [f"{Path(file).name}:{line}" for file, line in lines]}


def compiled(code, name):
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from [inner] if inner.co_qualname == name else compiled(inner, name)


class Trial:
    def __init__(self, pattern, seconds):
        self.pattern, self.seconds, self.forked = pattern, seconds, False
        self.state = json.loads(STATE.read_text()) if STATE.exists() else {"tests": {}, "killers": {}}
        self.progress = memoryview(mmap.mmap(-1, 4)).cast("i")

    def pytest_sessionstart(self):
        settings.register_profile("unshrunk", settings(), phases=[Phase.generate], report_multiple_bugs=False)
        settings.load_profile("unshrunk")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if self.forked and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(1)

    def ordered(self, items, record, mutant):
        """First those that killed the mutant's neighbours, those that are quick, and a few cases of each test."""
        siblings, promise = Counter(), {}
        for item in items:
            test = item.nodeid
            siblings[item.function] += 1
            odds = 10 * record[test, mutant.function] + 2 * record[test, None] + 1 / siblings[item.function]
            promise[item] = odds / min(self.state["tests"][test]["seconds"] + 0.002, self.seconds / 12)
        return sorted(items, key=promise.get, reverse=True)

    def killer(self, function, code, items):
        """The first test that fails. No test takes more than a quarter of the mutant's CPU time."""
        left = self.seconds
        while items and left > 0:
            if not (child := os.fork()):
                self.forked, function.__code__, start = True, code, time.process_time()
                warnings.simplefilter("ignore")
                resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
                for self.progress[0], item in enumerate(items):
                    signal.setitimer(signal.ITIMER_PROF, self.seconds / 4)
                    if time.process_time() - start > left or failed(item):
                        break
                os._exit(0)
            _, status, usage = os.wait4(child, 0)
            if os.waitstatus_to_exitcode(status) in (0, 1):
                return items[self.progress[0]].nodeid if status else None
            items, left = items[self.progress[0] + 1 :], left - usage.ru_utime - usage.ru_stime
        return None

    def pytest_runtestloop(self, session):
        tests, killers, covering = self.state["tests"], self.state["killers"], {}
        for item in session.items:
            if item.nodeid not in tests:
                tests[item.nodeid] = survey(item)
            for line in tests[item.nodeid]["lines"]:
                covering.setdefault(line, []).append(item)
        given(strategies.integers())(lambda number: None)()  # Hypothesis starts up once, and not in each fork
        functions = {
            (value.__code__.co_filename, value.__code__.co_qualname): value
            for value in gc.get_objects()
            if isinstance(value, FunctionType)
        }
        gc.freeze()
        for path in sorted(KERNEL.glob("*.py")):
            record = Counter()
            for mutant in mutants(path):
                if not killers.get(mutant.name) and re.search(self.pattern, mutant.name):
                    lines = (f"{path.name}:{line}" for line in range(mutant.line, 0, -1))
                    items = next((covering[line] for line in lines if line in covering), [])
                    (code,) = compiled(compile(mutant.source, str(path), "exec"), mutant.function)
                    function = functions[str(path), mutant.function]
                    if code.co_freevars == function.__code__.co_freevars:
                        killers[mutant.name] = self.killer(function, code, self.ordered(items, record, mutant))
                    if not killers.setdefault(mutant.name, None):
                        print(mutant.name, flush=True)
                for key in mutant.function, None:
                    record[killers.get(mutant.name), key] = min(3, record[killers.get(mutant.name), key] + 1)
        print(f"{len(killers)} mutants, {sum(map(bool, killers.values()))} killed")
        return True

    def pytest_sessionfinish(self):
        STATE.parent.mkdir(exist_ok=True)
        STATE.write_text(json.dumps(self.state))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the kernel's mutants that no test kills.")
    parser.add_argument("pattern", nargs="?", default="", help="try only the mutants whose line of output matches")
    parser.add_argument("--seconds", type=float, default=60, help="CPU time for each mutant")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="the tests that may kill")
    options = parser.parse_args()
    trial = Trial(options.pattern, options.seconds)
    sys.exit(pytest.main(["-qs", "-pno:cacheprovider", "--disable-warnings", *options.tests], [trial]))
