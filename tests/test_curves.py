import json
import shutil

import pandas as pd

from benchmarks import curves


def test_a_run_replaces_its_own_rows_and_keeps_the_others(trained, tmp_path, monkeypatch):
    run, table = trained("bidaf").parent, tmp_path / "curves.csv"
    for name, share in (("bidaf", "1"), ("other", "1"), ("bidaf", "0.5")):
        shutil.copytree(run, tmp_path / name, dirs_exist_ok=True)
        monkeypatch.setattr("sys.argv", ["", str(table), str(tmp_path / name), "--share", share])
        curves.main()
    f1 = round(json.loads((run / "metrics.json").read_text())["validation_best_f1"], 3)
    rows = pd.read_csv(table)[["run", "epochs", "f1"]].to_numpy().tolist()
    assert rows == [["bidaf", 0.5, f1], ["other", 1, f1]]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
