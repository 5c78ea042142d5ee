"""Run every benchmark, or those named, and print one table: python -m benchmarks [NAME]..."""

import pkgutil
import sys
from importlib import import_module

import benchmarks

known = [
    module.name.removeprefix("bench_")
    for module in pkgutil.iter_modules(benchmarks.__path__)
    if module.name.startswith("bench_")
]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"no benchmark {sorted(unknown)}: choose from {known}")

missed = 0
print("| benchmark | figure | target | met | measured |\n|---|---|---|---|---|")
for name in sys.argv[1:] or known:
    for result in import_module(f"benchmarks.bench_{name}").run():
        verdict = "" if not result.target else "yes" if result.met else "NO"
        figure = f"{result.figure:,.0f}" if result.figure >= 100 else f"{result.figure:.3g}"
        print(f"| {result.name} | {figure} | {result.target} | {verdict} | {result.detail} |")
        sys.stdout.flush()
        missed += not result.met
sys.exit(1 if missed else 0)
