"""Writes losses.json: PyTorch's values and gradients for the tensor losses.

    python tests/expected/losses.py

Every input is exact in bf16, so one float64 answer serves all number types. A loss that PyTorch lacks is
written here in its operations.
"""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

Options = dict[str, Any]
MARGIN, TEMPERATURE, EPSILON, NU = 0.75, 0.25, 0.3, 0.25
GENERATOR = torch.Generator().manual_seed(0)


def noise(*shape: int) -> Tensor:
    return torch.randint(-80, 80, shape, generator=GENERATOR).double() / 32


def floats(values: list[Any]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


TENSORS = {
    "scores": noise(2, 2, 3),
    "other": noise(2, 2, 3),
    "third": noise(2, 2, 3),
    "hidden": noise(2, 2, 2),
    "weight": noise(3, 2),
    "bias": noise(3),
    "keys": noise(6, 3),
    "batch": noise(2, 4, 2),
    "soft": floats([[[0.5, 0.25, 0.25], [0, 1, 0]], [[0.125, 0, 0.875], [0.25, 0.25, 0.5]]]),
    "labels": torch.tensor([[2, 0], [1, 2]]),
    "padded": torch.tensor([[2, -100], [1, 0]]),
    "ignored": torch.full((2, 2), -100),
    "bits": torch.tensor([[[1, 0, 0], [0, 1, 1]], [[0, 0, 1], [1, 1, 0]]]),
    "padded_bits": torch.tensor([[[1, -100, 0], [-100, -100, -100]], [[0, 0, 1], [1, 1, 0]]]),
    "signs": torch.tensor([[[1, -1, -1], [-1, 1, 1]], [[-1, -1, 1], [1, 1, -1]]]),
    "padded_signs": torch.tensor([[[1, -100, -1], [-100, -100, -100]], [[-1, -1, 1], [1, 1, -1]]]),
    "all_ignored": torch.full((2, 2, 3), -100),
    "relevance": torch.tensor([[[2, 0, 1], [0, 3, -100]], [[0, 0, 0], [-100, -100, -100]]]),
    "groups": torch.tensor([[[7, 7, 7], [7, 7, 7]], [[-3, 7, -3], [-3, -3, -3]]]),
    "identities": torch.tensor([[5, 9, 5, -100], [70, 9, 5, -100]]),
    "strangers": torch.arange(8).reshape(2, 4),
    "pairs": torch.tensor([[0, 1, 2], [3, 0, 1], [0, 0, 2], [-100, -100, -100], [2, 2, 1]]),
    "by_class": floats([0.5, 2, 1.25]),
    "by_positive": floats([3, 1, 0.25]),
    "by_row": floats([[2, 1], [0, 0.5]]),
    "by_score": noise(2, 2, 3).abs(),
    "by_anchor": noise(2, 4).abs(),
}


def reduce(each: Tensor, counts: Tensor, options: Options) -> Tensor:
    """The mean divides by the rows' counts, times their weights."""
    weights = options.get("weights", 1.0)
    if options["reduction"] == "mean":
        total = (counts * weights).sum()
        # A mean of nothing has no gradient, as in `F.cross_entropy`.
        return (each * weights).sum() / total if total else each.sum() * 0 + math.nan
    return each * weights if options["reduction"] == "none" else (each * weights).sum()


def class_counts(labels: Tensor, options: Options) -> Tensor:
    kept: Tensor = labels != options["ignore_index"]
    return kept * options["class_weights"][labels * kept] if "class_weights" in options else kept


def cross_entropy(scores: Tensor, labels: Tensor, options: Options) -> Tensor:
    soft, weighted = labels.is_floating_point(), "weights" in options
    result = F.cross_entropy(
        scores.movedim(-1, 1),
        labels.movedim(-1, 1) if soft else labels,
        weight=options.get("class_weights"),
        ignore_index=options["ignore_index"],
        reduction="none" if weighted else options["reduction"],
        label_smoothing=options.get("label_smoothing", 0.0),
    )
    if not weighted:
        return result
    return reduce(result, torch.ones(2, 2) if soft else class_counts(labels, options), options)


def of_classes(each: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def loss(scores: Tensor, labels: Tensor, options: Options) -> Tensor:
        counts = class_counts(labels, options)
        losses = each(scores.flatten(0, 1), labels.flatten().clamp(min=0))
        return reduce(losses.reshape(labels.shape) * counts, counts, options)

    return loss


def sum_rule(power: int) -> Callable[[Tensor, Tensor], Tensor]:
    """PyTorch divides by the number of classes."""
    return lambda s, y: s.shape[1] * F.multi_margin_loss(s, y, power, MARGIN, reduction="none")


def max_rule(scores: Tensor, labels: Tensor) -> Tensor:
    raised = scores + MARGIN * (1 - F.one_hot(labels, scores.shape[1]))
    return raised.amax(1) - scores.gather(1, labels[:, None])[:, 0]


def binary_terms(scores: Tensor, targets: Tensor, options: Options, reduction: str = "none") -> Tensor:
    smoothing = options.get("label_smoothing", 0.0)
    return F.binary_cross_entropy_with_logits(
        scores,
        targets.double().masked_fill(targets < 0, 0) * (1 - smoothing) + smoothing / 2,
        weight=options.get("class_weights"),
        pos_weight=options.get("positive_weights"),
        reduction=reduction,
    )


def binary_cross_entropy(scores: Tensor, targets: Tensor, options: Options) -> Tensor:
    kept = targets != options["ignore_index"]
    if kept.all() and "weights" not in options:
        return binary_terms(scores, targets, options, options["reduction"])
    return reduce(binary_terms(scores, targets, options) * kept, kept, options)


def of_signs(terms: Callable[[Tensor, Tensor, Options], Tensor]) -> Callable[..., Tensor]:
    def loss(scores: Tensor, signs: Tensor, options: Options) -> Tensor:
        kept = signs != options["ignore_index"]
        return reduce((terms(scores, signs > 0, options) * kept).sum(-1), kept.any(-1), options)

    return loss


def hinge_terms(power: int) -> Callable[[Tensor, Tensor, Options], Tensor]:
    def terms(scores: Tensor, positive: Tensor, options: Options) -> Tensor:
        smoothing = options.get("label_smoothing", 0.0)
        share = positive.double() * (1 - smoothing) + smoothing / 2
        above = share * options.get("positive_weights", 1.0) * F.relu(MARGIN - scores) ** power
        both: Tensor = above + (1 - share) * F.relu(MARGIN + scores) ** power
        return both * options.get("class_weights", torch.ones(1))

    return terms


def of_rows(each: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A loss with no padding, from the losses of its rows."""
    return lambda *all: reduce(losses := each(*all), torch.ones_like(losses), all[-1])


def margin_ranking(first: Tensor, second: Tensor, signs: Tensor, options: Options) -> Tensor:
    kept = signs != options["ignore_index"]
    each = F.margin_ranking_loss(first, second, signs, MARGIN, reduction="none")
    return reduce(each * kept, kept, options)


def triplet(anchors: Tensor, positives: Tensor, negatives: Tensor, _: Options) -> Tensor:
    return F.triplet_margin_loss(anchors, positives, negatives, MARGIN, reduction="none")


def hardest_triplet(embeddings: Tensor, labels: Tensor, options: Options) -> Tensor:
    rows, flat = embeddings.flatten(0, 1), labels.flatten()
    distances, kept = torch.cdist(rows, rows), flat != options["ignore_index"]
    positive = (flat[:, None] == flat) & kept & ~torch.eye(len(flat), dtype=torch.bool)
    negative = (flat[:, None] != flat) & kept
    valid = (positive.any(1) & negative.any(1)).reshape(labels.shape)
    farthest = distances.masked_fill(~positive, -math.inf).argmax(1)
    nearest = distances.masked_fill(~negative, math.inf).argmin(1)
    each = triplet(rows, rows[farthest], rows[nearest], options).reshape(labels.shape) * valid
    return reduce(each, valid, options).nan_to_num()


def info_nce(queries: Tensor, keys: Tensor, options: Options) -> Tensor:
    cosines = F.normalize(queries, dim=-1) @ F.normalize(keys.reshape(-1, 3), dim=-1).T
    return cross_entropy(cosines / TEMPERATURE, torch.arange(4).reshape(2, 2), options)


def listwise(scores: Tensor, relevance: Tensor, options: Options) -> Tensor:
    padding = relevance == options["ignore_index"]
    shares = F.normalize(relevance.masked_fill(padding, 0).double(), p=1, dim=-1)
    return F.cross_entropy(scores.masked_fill(padding, -1e9).mT, shares.mT, reduction="none")


def preference(scores: Tensor, pairs: Tensor, options: Options) -> Tensor:
    (row, winner, loser), flat = pairs[pairs[:, 1] != options["ignore_index"]].T, scores.flatten(0, 1)
    terms = F.relu(MARGIN - flat[row, winner] + flat[row, loser])
    return flat.new_zeros(4).index_add(0, row, terms).reshape(2, 2)


def group_ranking(scores: Tensor, relevance: Tensor, groups: Tensor, options: Options) -> Tensor:
    s, r, g = scores.flatten(), relevance.flatten(), groups.flatten()
    paired = (g[:, None] == g) & (r[:, None] > r) & (r != options["ignore_index"])
    return reduce(F.relu(MARGIN - s[:, None] + s) ** 2 * paired, paired, options)


def regression(terms: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return of_rows(lambda s, t, options: (terms(s, t) * options.get("class_weights", 1.0)).sum(-1))


LOSSES: dict[str, Callable[..., Tensor]] = {
    "cross_entropy": cross_entropy,
    "linear_cross_entropy": lambda h, w, b, y, options: cross_entropy(F.linear(h, w, b), y, options),
    "hinge": of_classes(sum_rule(1)),
    "squared_hinge": of_classes(sum_rule(2)),
    "max_hinge": of_classes(max_rule),
    "binary_cross_entropy": binary_cross_entropy,
    "logistic": of_signs(binary_terms),
    "binary_hinge": of_signs(hinge_terms(1)),
    "binary_squared_hinge": of_signs(hinge_terms(2)),
    "squared": regression(lambda s, t: F.mse_loss(s, t, reduction="none") / 2),
    "epsilon_insensitive": regression(lambda s, t: F.relu((s - t).abs() - EPSILON)),
    "one_class": of_rows(lambda s, _: F.relu(-s).sum(-1) / NU),
    "margin_ranking": margin_ranking,
    "triplet": of_rows(triplet),
    "hardest_triplet": hardest_triplet,
    "info_nce": info_nce,
    "listwise_softmax": of_rows(listwise),
    "preference": of_rows(preference),
    "group_ranking": group_ranking,
}


def cases() -> Iterator[tuple[str, str, Options]]:
    """A loss, the names of its arguments, and its options. One with several takes every reduction."""
    options: Options
    rows: Options = {"weights": "by_row"}
    classes: Options = {"class_weights": "by_class"}
    smooth: Options = {"label_smoothing": 0.25}
    binary = classes | smooth | {"positive_weights": "by_positive"}
    for loss, inputs in [("cross_entropy", "scores"), ("linear_cross_entropy", "hidden weight bias")]:
        for labels in ["padded", "soft"]:
            for options in [{}, classes, smooth, classes | smooth, classes | smooth | rows]:
                yield loss, f"{inputs} {labels}", options
        yield loss, f"{inputs} labels", {"ignore_index": 2}
        yield loss, f"{inputs} ignored", {}
        yield loss, f"{inputs} ignored", classes | smooth
    for loss in ["hinge", "squared_hinge", "max_hinge"]:
        yield from [(loss, "scores padded", classes | rows), (loss, "scores ignored", {})]
    for targets, options in [("bits", {}), ("soft", binary), ("all_ignored", {})]:
        yield "binary_cross_entropy", f"scores {targets}", options
    yield "binary_cross_entropy", "scores padded_bits", binary | {"weights": "by_score"}
    for loss in ["logistic", "binary_hinge", "binary_squared_hinge"]:
        for targets, options in [("padded_signs", {}), ("padded_signs", binary | rows), ("all_ignored", {})]:
            yield loss, f"scores {targets}", options
    yield from [(loss, "scores other", classes | rows) for loss in ["squared", "epsilon_insensitive"]]
    for loss, arguments, options in [
        ("one_class", "scores", rows),
        ("margin_ranking", "scores other padded_signs", {"weights": "by_score"}),
        ("triplet", "scores other third", rows),
        ("hardest_triplet", "batch identities", {"weights": "by_anchor"}),
        ("info_nce", "scores keys", smooth | rows),
        ("listwise_softmax", "scores relevance", rows),
        ("preference", "scores pairs", rows),
    ]:
        yield from [(loss, arguments, {}), (loss, arguments, options | {"ignore_index": -100})]
    yield "margin_ranking", "scores other signs", {}
    yield "margin_ranking", "scores other all_ignored", {}
    yield "hardest_triplet", "batch strangers", {}
    yield "info_nce", "scores other", {}
    yield "group_ranking", "scores relevance groups", {}


def numbers(tensor: Tensor) -> list[float | None]:
    """NaN is written as null."""
    return [None if math.isnan(x) else float(f"{x + 0.0:.12g}") for x in tensor.flatten().tolist()]


def answer(loss: str, arguments: list[str], named: Options) -> dict[str, Any]:
    """The result, and the gradients of `Σ (2 + i) / 4 · result[i]` in every float argument."""
    tensors = [TENSORS[name].clone().requires_grad_(TENSORS[name].is_floating_point()) for name in arguments]
    options = {"ignore_index": -100} | {key: TENSORS.get(value, value) for key, value in named.items()}
    result = LOSSES[loss](*tensors, options)
    result.backward((2 + torch.arange(result.numel())).reshape(result.shape).double() / 4)
    gradients = [numbers(tensor.grad) for tensor in tensors if tensor.grad is not None]
    found = {"shape": result.shape, "value": numbers(result), "gradients": gradients}
    return {"loss": loss, "arguments": arguments, "options": named} | found


def main() -> None:
    tensors = {
        name: {"shape": tensor.shape, "float": tensor.is_floating_point(), "values": numbers(tensor)}
        for name, tensor in TENSORS.items()
    }
    answers = [
        answer(loss, arguments.split(), options | {"reduction": reduction})
        for loss, arguments, options in cases()
        for reduction in (["mean", "sum", "none"] if len(options) > 1 else ["mean"])
    ]
    lines = [json.dumps(line, separators=(",", ":")) for line in [tensors, *answers]]
    Path(__file__).with_suffix(".json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
