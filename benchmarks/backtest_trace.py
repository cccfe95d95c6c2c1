"""Score the recommender on a usage file in Parquet, or time its hourly backtest.

python -m benchmarks.backtest_trace trace.parquet [--warm-up 4d] [--half odd]
python -m benchmarks.backtest_trace trace.parquet --copies 1 10
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.measure import PLIMSOLL, measure
from tests.lab.manifests import container, controller, pod_spec

RISKS = {"cpu": ("samplesOver", "demandOver"), "memory": ("daysOver", "daysOverBySize")}


def scores(path, warm_up, every, *more):
    flags = ["--usage", path, "--warm-up", warm_up, "--every", every, *more, "-o", "json"]
    document = json.loads(subprocess.check_output([PLIMSOLL, "backtest", *flags], stderr=subprocess.DEVNULL))
    return {each["name"]: each for each in document["strategies"]}


def report_scores(path, warm_up):
    runs = {every: scores(path, warm_up, every) for every in ("1h", "1d", "7d")}
    rows = {
        f"{name} {every}": run[name] for every, run in runs.items() for name in ("plimsoll", "vpa", "krr")
    }
    for name in "cautious", "lean":
        rows[f"{name} 1d"] = scores(path, warm_up, "1d", "--profile", name)["plimsoll"]
    for resource, risks in RISKS.items():
        print(f"{resource:14}{'reservedPerUsed':>16}{risks[0]:>16}{risks[1]:>16}{'largeChangesPerWeek':>21}")
        for name, row in rows.items():
            score = row[resource]
            shares = "".join(f"{score[risk]:16.2%}" for risk in risks)
            print(f"{name:14}{score['reservedPerUsed']:16.3f}{shares}{score['largeChangesPerWeek']:21.1f}")


def report_limits(table, path, warm_up):
    """Score weekly memory limits. Where a trace has sizes, each is taken for the request and the limit."""
    runs = {
        "headroom": ["--memory-limit", "headroom"],
        "headroom 25%": ["--memory-limit", "headroom", "--memory-headroom", "25%"],
    }
    if "memory_request" in table.column_names:
        sizes = table.group_by("workload").aggregate([("memory_request", "max")]).to_pylist()
        manifests = path.with_suffix(".json")
        manifests.write_text(json.dumps([deployment(*each.values()) for each in sizes]))
        runs["keep"] = ["--from", manifests]
    print(f"{'memory limit':14}{'daysOverLimit':>16}{'containersOverLimit':>21}")
    for name, flags in runs.items():
        score = scores(path, warm_up, "7d", *flags)["plimsoll"]["memory"]
        print(f"{name:14}{score['daysOverLimit']:16.2%}{score['containersOverLimit']:21.2%}")


def deployment(name, memory):
    return controller("Deployment", name, pod_spec(container("app", None, {"memory": str(memory)})))


def report_speed(table, path, warm_up, all_copies):
    column = table.column_names.index("workload")
    for copies in all_copies:
        names = (pc.binary_join_element_wise(table["workload"], str(n), "-") for n in range(copies))
        pq.write_table(pa.concat_tables(table.set_column(column, "workload", each) for each in names), path)
        flags = ["--usage", str(path), "--warm-up", warm_up, "--every", "1h"]
        seconds, _, megabytes = measure([PLIMSOLL, "backtest", *flags])
        print(f"{copies * table.num_rows:,} rows: {seconds:.1f} s, {megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trace", type=Path)
    parser.add_argument("--warm-up", default="7d")
    parser.add_argument("--half", choices=("even", "odd"), help="every other workload, by name and from 0")
    parser.add_argument(
        "--copies", type=int, nargs="+", metavar="N", help="time this many copies of the trace"
    )
    options = parser.parse_args()
    table = pq.read_table(options.trace)
    if options.half:
        names = sorted(table["workload"].unique().to_pylist())[options.half == "odd" :: 2]
        table = table.filter(pc.field("workload").isin(names))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.parquet")
        if options.copies:
            report_speed(table, path, options.warm_up, options.copies)
        else:
            pq.write_table(table, path)
            report_scores(path, options.warm_up)
            report_limits(table, path, options.warm_up)


if __name__ == "__main__":
    main()
