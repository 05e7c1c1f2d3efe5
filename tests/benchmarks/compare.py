"""The workbench beside ONNX Runtime's quantizer and NNCF: quality, time and peak memory.

    pip install -e ".[bench]"
    python -m tests.benchmarks.compare [CASE ...]

Parts: `quality` judges each tool's file, `cost` times it from file to file, `flips` times the first
flip of each pass, `methods` adds the workbench with every range method, and `no-data` with no
samples. `diagnose` and `tune` add those two, and run only if they are named. So does ONNX Runtime's
percentile, which keeps every activation and can take tens of GiB.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from tests.benchmarks import cases, quality
from tests.benchmarks.tables import machine, show, with_interval
from tests.benchmarks.tools import METHODS, PEERS, WITHOUT_DATA

PARTS = ("quality", "cost", "flips", "methods", "no-data")
SEARCHES = ("diagnose", "tune")


def parse():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("cases", nargs="*", default=cases.EXAMPLES, metavar="CASE", help=cases.HELP)
    add("--parts", nargs="+", choices=PARTS + SEARCHES, default=PARTS)
    add(
        "--peers", nargs="*", choices=PEERS, help="by default, all but -percentile and -transformer"
    )
    add("--target", choices=quality.RUNTIMES, default="onnxruntime", help="where files are judged")
    add("--repeats", type=int, default=1, help="how often each tool runs, in turn with the others")
    add("--feeds", type=int, default=200, help="the most evaluation feeds to use")
    add("--seconds", type=float, default=2, help="how long each file is timed")
    add("--min-sqnr", type=float, default=30, help="the budget of the part `tune`")
    add("--nncf-python", help="the interpreter that has NNCF, if this one does not")
    options = parser.parse_args()
    if options.peers is None:
        options.peers = ["ort-default", "ort-7bit", "ort-7bit-conv", "ort-dynamic"]
        options.peers += ["nncf"] if options.nncf_python or find_spec("nncf") else []
    return options


def chosen_tools(options):
    parts = options.parts
    tools = ["float"] * ("cost" in parts) + ["ours"] + ["flips"] * ("flips" in parts)
    tools += [part for part in SEARCHES if part in parts]
    if "methods" in parts:
        tools += [f"ours-{method}" for method in METHODS]
    elif "ort-7bit-percentile" in options.peers:
        tools.append("ours-percentile")
    return tools + list(WITHOUT_DATA) * ("no-data" in parts) + options.peers


def run_tools(folder, scratch, options):
    """Return the costs of each tool that worked, one for each repeat."""
    costs = {tool: [] for tool in chosen_tools(options)}
    for _ in range(options.repeats):
        for tool in list(costs):
            print(f"{folder.name}: {tool}", file=sys.stderr)
            python = options.nncf_python if tool.startswith("nncf") else None
            arguments = [
                tool,
                folder,
                scratch / f"{tool}.onnx",
                options.target,
                str(options.min_sqnr),
            ]
            done = subprocess.run(
                [python or sys.executable, "-m", "tests.benchmarks.tools", *arguments],
                capture_output=True,
                cwd=cases.DATA.parent,
            )
            if done.returncode:
                last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                print(f"\n`{tool}` failed on {folder.name}, with status {done.returncode}: {last}")
                del costs[tool]
            else:
                costs[tool].append(json.loads(done.stdout.splitlines()[-1]))
    return costs


def seconds_of(tool, runs):
    """Return a time for each repeat. That of `flips` is the median flip's."""
    if tool == "flips":
        return [median(run["details"].values()) for run in runs if run["details"]]
    return [run["seconds"] for run in runs]


def spread(values, spec=".3g"):
    """Give the median and, if there are several values, the least and the greatest."""
    if len(values) == 1:
        return format(values[0], spec)
    return with_interval(median(values), (min(values), max(values)), spec)


def gibibytes(runs):
    return f"{max(run['peak'] for run in runs) / 2**30:.2f}"


def ratios(costs):
    """Return the figures that sum a case up, as far as their tools ran."""
    seconds = {tool: seconds_of(tool, runs) for tool, runs in costs.items()}
    quotients = {
        "file to file, as a multiple of the float pass": ("ours", "float"),
        "file to file, times faster than `ort-7bit`": ("ort-7bit", "ours"),
        "file to file, times faster than `nncf`": ("nncf", "ours"),
        **{f"with `{part}`, as a multiple of the float pass": (part, "float") for part in SEARCHES},
        "with `percentile`, times faster than ONNX Runtime's": (
            "ort-7bit-percentile",
            "ours-percentile",
        ),
        "first flip, times faster than `ort-7bit` again": ("ort-7bit", "flips"),
    }
    found = {
        title: spread([x / y for x, y in zip(seconds[a], seconds[b], strict=True)])
        for title, (a, b) in quotients.items()
        if seconds.get(a) and seconds.get(b)
    }
    if all(f"ours-{method}" in costs for method in METHODS):
        runs = [run for method in METHODS for run in costs[f"ours-{method}"]]
        found["peak GiB, with the worst range method"] = gibibytes(runs)
    if "flips" in costs:
        found["peak GiB of a `Workbench`, after all the flips"] = gibibytes(costs["flips"])
    return found


def report(folder, scratch, costs, options):
    tools = [tool for tool in costs if tool != "flips"]
    if "quality" in options.parts:
        files = {tool: scratch / f"{tool}.onnx" for tool in tools if tool != "float"}
        feeds = cases.feeds(folder, "evaluation", options.feeds)
        rows = quality.judge(folder / "model.onnx", files, feeds, options.target, options.seconds)
        show(f"{folder.name} on {options.target}: {len(feeds)} feeds, 95% intervals", rows)
    if {"cost", "methods"} & set(options.parts):
        rows = [
            {"tool": t, "seconds": spread(seconds_of(t, costs[t])), "GiB": gibibytes(costs[t])}
            for t in tools
        ]
        show(f"{folder.name}: time from file to file, and peak memory", rows)
    if runs := costs.get("flips"):
        rows = [
            {"pass": name, "ms": spread([1000 * run["details"][name] for run in runs], ".0f")}
            for name in runs[0]["details"]
        ]
        show(f"{folder.name}: the first flip of each pass that changes the model", rows)


def main():
    options, summary = parse(), {}
    print(machine("onnxruntime", options.target))
    for name in options.cases:
        with tempfile.TemporaryDirectory() as temporary:
            folder = cases.find(name, scratch := Path(temporary))
            costs = run_tools(folder, scratch, options)
            report(folder, scratch, costs, options)
        for title, figure in ratios(costs).items():
            summary.setdefault(title, {"what": title})[folder.name] = figure
    if summary:
        show("Ratios within this run", list(summary.values()))


if __name__ == "__main__":
    main()
