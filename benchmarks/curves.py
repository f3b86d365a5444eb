"""Adds training runs' metrics to a CSV file, and draws all of it beside the published figures."""

import argparse
import json
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Hazard et al.'s F1 at the end of training, for the configs that follow their models.
_PUBLISHED = {"bidaf": 62.81, "bidaf_baseline": 58, "bidaf_char": 65.73, "qanet": 56.91}
_COLUMNS = {
    "training_loss": "train_loss",
    "validation_loss": "dev_loss",
    "validation_best_f1": "f1",
}


def read_run(folder: Path, share: float) -> pd.DataFrame:
    """A row for each validation. The run is named for its folder."""
    rows = pd.DataFrame(json.loads(p.read_text()) for p in folder.glob("metrics_epoch_*.json"))
    if rows.empty:
        sys.exit(f"{folder}: there is no metrics_epoch_*.json. Name the folder of a training run.")
    table = rows.rename(columns=_COLUMNS).assign(run=folder.name, epochs=(rows.epoch + 1) * share)
    return table[["run", "epochs", *_COLUMNS.values()]].round(3)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    f1, loss = figure.subplots(1, 2)
    for name, rows in table.groupby("run"):
        (line,) = f1.plot(rows.epochs, rows.f1, ".-")
        loss.plot(rows.epochs, rows.dev_loss, ".-", label=name)
        if name in _PUBLISHED:
            f1.axhline(_PUBLISHED[name], color=line.get_color(), linestyle="--")
    f1.legend(
        [Line2D([], [], color="grey", linestyle="--")],
        ["Published, fully trained"],
        loc="lower right",
    )
    f1.set(xlabel="Epochs", ylabel="Dev F1", xlim=(0, None), ymargin=0.1)
    loss.set(xlabel="Epochs", ylabel="Dev loss", xlim=(0, None))
    loss.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the CSV file; the chart goes beside it, as PNG")
    parser.add_argument("runs", type=Path, nargs="+", help="each replaces the rows of its name")
    parser.add_argument(
        "--share", type=float, default=1.0, help="of the train file, between two validations"
    )
    args = parser.parse_args()
    table = pd.concat(read_run(folder, args.share) for folder in args.runs)
    if args.table.exists():
        earlier = pd.read_csv(args.table)
        table = pd.concat([earlier[~earlier.run.isin(table.run)], table])
    table = table.sort_values(["run", "epochs"])
    table.to_csv(args.table, index=False)
    draw(table).savefig(args.table.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    main()
