"""What a network must do, and the one way from there to a certificate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from constructor.data.dataset import Dataset
from constructor.model.layers import Model
from constructor.proof.certificate import Certificate
from constructor.proof.graphs.prove import prove_graph
from constructor.proof.graphs.reader import GraphModel
from constructor.proof.margin import Balls, prove_balls
from constructor.proof.prove import prove
from constructor.proof.rules.extent import Obedience
from constructor.proof.rules.prove import prove_rules
from constructor.proof.unprovable import evaluate_only


@dataclass(frozen=True, eq=False)
class Specification:
    """Each of the ``rows`` must get its label, and so must all points of the ``balls``; and the
    ``rules`` must be obeyed. With rules there need be no rows."""

    rows: Dataset | None
    balls: Balls | None = None
    rules: Obedience | None = None


def certify(
    models: Sequence[Model], specification: Specification, jobs: int | None = None
) -> Certificate:
    """Put ``models``, the networks behind a graph's outputs, to the proof. All must meet it.

    Rows are numbered as in their source.
    """
    (first, *others), rows = models, specification.rows
    if specification.rules is not None:
        of_rows = certify(models, replace(specification, rules=None), jobs) if rows else None
        return prove_rules(models, specification.rules, of_rows)
    assert rows is not None
    if isinstance(first, GraphModel):
        return prove_graph(first, rows.X, rows.y, jobs=jobs).for_dataset(rows)
    if first.python_only:
        return evaluate_only(first, rows.X, rows.y).for_dataset(rows)
    certificate = prove(first, rows.X, rows.y, jobs=jobs)
    for model in others:
        certificate = _both(certificate, prove(model, rows.X, rows.y, jobs=jobs))
    certificate = certificate.for_dataset(rows)
    if specification.balls is None:
        return certificate
    return replace(certificate, guarantee=prove_balls(models, rows, specification.balls, jobs))


def _both(one: Certificate, other: Certificate) -> Certificate:
    pairs = zip(one.findings, other.findings, strict=True)
    return replace(
        one,
        findings=tuple(replace(a, outcome=a.outcome & b.outcome) for a, b in pairs),
        margin=None
        if one.margin is None or other.margin is None
        else min(one.margin, other.margin),
        assumptions=tuple(dict.fromkeys(one.assumptions + other.assumptions)),
    )
