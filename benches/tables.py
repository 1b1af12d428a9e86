"""Our defaults beside a careful scikit-learn search, on real tables: held-out error and time.

    pip install pandas openpyxl scikit-learn
    python benches/tables.py FOLDER [NAME ...]

FOLDER holds the public files that `TABLES` names; any that is missing is skipped. Both sides get the same
five outer folds. scikit-learn fills empty numbers with the median, one-hot encodes text, and chooses by five
inner folds, on all cores, among nine penalties and between standardised and Yeo-Johnson numbers. Its time is
that search alone, with its workers started. Ours is the whole `train` process, with only the task and label
named.

The error is the log-loss or RMSE of the pooled outer predictions. `noise` is two standard errors of the
paired difference. The exit status is 1 if we are worse by more than that, or under three times as fast.
"""

import argparse
import io
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

from harness.program import binary, scratch


@dataclass(frozen=True)
class Table:
    file: str
    label: str | None = None
    """Without one, the file has no header and its label comes last."""
    task: str = "classify"
    ignore: tuple[str, ...] = ()
    log_target: bool = False

    def read(self, folder: Path) -> tuple[pd.DataFrame, pd.Series]:
        path = folder / self.file
        if path.suffix == ".xlsx":
            rows = pd.read_excel(path)
        else:
            header = 0 if self.label else None
            rows = pd.read_csv(path, sep=None, engine="python", header=header, skipinitialspace=True)
        rows = rows.drop(columns=list(self.ignore))
        labels = rows.pop(self.label or rows.columns[-1])
        names = rows.columns if self.label else [f"x{name}" for name in rows.columns]
        return rows.set_axis(names, axis=1), labels if self.task == "regress" else "c" + labels.astype(str)


TABLES = {
    "adult": Table("adult/adult.data"),
    "bank": Table("bank-original.csv", "y", ignore=("duration",)),
    "telco": Table("Telco-Customer-Churn.csv", "Churn", ignore=("customerID",)),
    "german": Table("german.csv"),
    "pima": Table("pima-indians-diabetes.csv"),
    "mammography": Table("mammography.csv"),
    "ionosphere": Table("ionosphere.csv"),
    "glass": Table("glass.csv"),
    "ames": Table("ames/train.csv", "SalePrice", "regress", ("Id",), log_target=True),
    "power-plant": Table("Folds5x2_pp.xlsx", "EP", "regress"),
    "abalone": Table("abalone.csv", task="regress"),
    "white-wine": Table("winequality-white.csv", task="regress"),
}


def search(table: Table) -> GridSearchCV:
    numbers = Pipeline([("fill", SimpleImputer(strategy="median")), ("scale", StandardScaler())])
    texts = make_pipeline(OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (texts, make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    )
    grid: dict[str, object] = {"columns__pipeline-1__scale": [StandardScaler(), PowerTransformer()]}
    if table.task == "regress":
        model, scoring, folds = Ridge(), "neg_mean_squared_error", KFold
        grid["model__alpha"] = np.logspace(-1, 3, 9)
    else:
        model, scoring, folds = LogisticRegression(solver="newton-cholesky"), "neg_log_loss", StratifiedKFold
        grid["model__C"] = np.logspace(-2, 2, 9)
    pipeline = Pipeline([("columns", columns), ("model", model)])
    return GridSearchCV(pipeline, grid, scoring=scoring, cv=folds(5, shuffle=True, random_state=0), n_jobs=-1)


def row_errors(table: Table, answers: pd.DataFrame, labels: pd.Series) -> np.ndarray:
    """Squared errors of the column `prediction`, or the log-loss of the classes' columns."""
    if table.task == "regress":
        scale = np.log if table.log_target else np.asarray
        return np.asarray((scale(answers["prediction"].to_numpy()) - scale(labels.to_numpy())) ** 2)
    return np.asarray(-np.log([max(answers[label].iloc[row], 1e-15) for row, label in enumerate(labels)]))


def theirs(
    table: Table, rows: pd.DataFrame, labels: pd.Series, test: pd.DataFrame
) -> tuple[pd.DataFrame, float]:
    started = time.perf_counter()
    fitted = search(table).fit(rows, np.log(labels) if table.log_target else labels)
    seconds = time.perf_counter() - started
    if table.task == "classify":
        return pd.DataFrame(fitted.predict_proba(test), columns=fitted.classes_), seconds
    values = fitted.predict(test)
    return pd.DataFrame({"prediction": np.exp(values) if table.log_target else values}), seconds


def ours(
    table: Table, rows: pd.DataFrame, labels: pd.Series, test: pd.DataFrame
) -> tuple[pd.DataFrame, float]:
    train_file, test_file, model = (scratch() / name for name in ("train.csv", "test.csv", "model"))
    rows.assign(label=labels).to_csv(train_file, index=False)
    test.to_csv(test_file, index=False)
    options = ["--task", table.task] + ["--log-target"] * table.log_target
    started = time.perf_counter()
    subprocess.run([binary(), "train", train_file, "--out", model, *options], check=True, capture_output=True)
    seconds = time.perf_counter() - started
    extra = ["--probabilities"] * (table.task == "classify")
    answers = subprocess.run([binary(), "predict", model, test_file, *extra], check=True, capture_output=True)
    return pd.read_csv(io.BytesIO(answers.stdout)), seconds


def compare(name: str, table: Table, folder: Path) -> bool:
    rows, labels = table.read(folder)
    folds = (KFold if table.task == "regress" else StratifiedKFold)(5, shuffle=True, random_state=1)
    errors, seconds = np.zeros((2, len(rows))), np.zeros((2, 5))
    for fold, (train, test) in enumerate(folds.split(rows, labels)):
        for side, fit in enumerate((ours, theirs)):
            answers, seconds[side, fold] = fit(table, rows.iloc[train], labels.iloc[train], rows.iloc[test])
            errors[side, test] = row_errors(table, answers, labels.iloc[test])
    figures, noise = errors.mean(axis=1), 2 * np.std(errors[0] - errors[1]) / np.sqrt(len(rows))
    if table.task == "regress":
        figures = np.sqrt(figures)
        noise /= figures.sum()
    metric = "log-loss" if table.task == "classify" else "RMSE of the log" if table.log_target else "RMSE"
    times = np.median(seconds, axis=1)
    print(
        f"| {name} | {len(rows):,} | {metric} | {figures[0]:.4f} | {figures[1]:.4f} | {noise:.4f} "
        f"| {times[0]:.3f} | {times[1]:.2f} | {times[1] / times[0]:.0f}x |",
        flush=True,
    )
    return bool(figures[0] <= figures[1] + noise and 3 * times[0] <= times[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(TABLES))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Table | Rows | Error | Ours | scikit-learn | Noise | Our seconds | Its seconds | Ratio |")
    print("|---" * 9 + "|")
    present = [name for name in arguments.names if (arguments.folder / TABLES[name].file).exists()]
    verdicts = [compare(name, TABLES[name], arguments.folder) for name in present]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
