"""Which columns are features, which is the label, and which are left out."""

from collections.abc import Iterable
from dataclasses import replace

from constructor.data.labels import Matcher
from constructor.data.reading import Reading
from constructor.data.table import IN_MEMORY, LABEL_NAMES, Table, find_name, folded, split_lists
from constructor.errors import InputError
from constructor.model.schema import Schema
from constructor.support.wording import counted, listed, quoted


def columns_named(table: Table, wanted: Iterable[str | int], option: str) -> list[int]:
    """The columns that an option lists."""
    items = split_lists(wanted, lambda item: table.look_up(item) is not None)
    return [table.find(item, option) for item in items]


def split_for_building(table: Table, reading: Reading) -> Table:
    """The feature columns, with the labels and any parts beside them."""
    dropped = columns_named(table, reading.drop, "--drop")
    taken = list(dropped)
    if dropped:
        table = table.noting(f"Left out by --drop: {_names(table, dropped)}.")
    if unused := _declared_unused(table, reading, dropped):
        table = table.noting(
            f"Left out, as the file declares; see --keep: {_names(table, unused)}."
        )
        taken += unused
    if isinstance(reading.parts, str | int):
        taken.append(table.find(reading.parts, "--parts"))
        table = replace(table, parts=table.columns[taken[-1]])
    if table.labels is None:
        free = [index for index in range(len(table.names)) if index not in taken]
        label = _named_label(table, reading, free)
        if label in taken:
            raise InputError(f"The label column {_names(table, [label])} is needed as the label.")
        if free:
            taken.append(free[-1] if label is None else label)
            table = _labelled_by(table, taken[-1])
    elif reading.label is not None:
        raise InputError(f"--label names a column, but the labels of {table.source} are in none.")
    if len(set(taken)) == len(table.names):
        hint = " If its cells were not told apart, give --separator." * (table.lines is not None)
        raise InputError(f"There is no feature column in {table.source}, beside the label.{hint}")
    return table.without(taken)


def split_for_model(table: Table, reading: Reading, schema: Schema, labelled: bool) -> Table:
    """The model's columns in the model's order, with the labels beside them if they are needed."""
    wanted = [column.name for column in schema.columns]
    items = split_lists(reading.drop, lambda item: table.look_up(item) is not None)
    gone = {table.look_up(item) for item in items}
    if isinstance(reading.parts, str | int):
        gone.add(table.look_up(reading.parts))
    free = [index for index in range(len(table.names)) if index not in gone]
    features = _by_name(table, wanted) if _names_count(table, schema) else None
    spare = free if features is None else sorted(set(free) - set(features))
    label = None
    if table.labels is None:
        if not labelled and reading.label is not None and table.look_up(reading.label) is None:
            reading = replace(reading, label=None)
        label = _model_label(table, reading, schema, spare, len(wanted) * (features is None))
    if features is None and label is not None and not labelled and reading.label is None:
        # Taking the wrong column for an unneeded label would shift the features unnoticed.
        label = label if _could_be_label(table, label, schema) else None
    spare = [index for index in spare if index != label]
    if features is None:
        features = _by_place(table, spare, schema)
        if table.named != schema.named and (table.named or table.lines is not None):
            table = table.noting("Columns are matched to the model's by their order, not by name.")
    elif spare:
        table = table.noting(f"Not used by the model: {_names(table, spare)}.")
    if labelled and table.labels is None:
        if label is None:
            name = f" {quoted(schema.label)}" if schema.label else ""
            raise InputError(f"There is no label column{name} in {table.source}. Give --label.")
        table = _labelled_by(table, label)
    return table.with_columns(features)


def likely_label(table: Table, reading: Reading, schema: Schema | None) -> int | None:
    """The label's column as far as the names tell, before any cell is read."""
    if reading.label is not None:
        return table.look_up(reading.label)
    items = split_lists(reading.drop, lambda item: table.look_up(item) is not None)
    items += [reading.parts] if isinstance(reading.parts, str | int) else []
    gone = {table.look_up(item) for item in items}
    free = [index for index in range(len(table.names)) if index not in gone]
    if schema is not None and schema.named and table.named:
        return find_name(table.names, schema.label) if schema.label else None
    if len(free) <= (len(schema.columns) if schema else 0):
        return None
    named = _named_label(table, reading, free)
    return free[-1] if named is None else named


def _names(table: Table, indices: Iterable[int]) -> str:
    return listed(quoted(table.names[index]) for index in indices)


def _declared_unused(table: Table, reading: Reading, dropped: list[int]) -> list[int]:
    """The columns that the source calls no features, and that no option asks for."""
    if not any(declared.role for declared in table.declared.values()):
        return []
    label = None if reading.label is None else table.look_up(reading.label)
    asked = {label, *dropped, *columns_named(table, reading.keep, "--keep")}
    roles = (table.said_of(name).role for name in table.names)
    return [index for index, role in enumerate(roles) if role == "unused" and index not in asked]


def _labelled_by(table: Table, index: int) -> Table:
    return replace(table, labels=table.columns[index], label=table.names[index])


def _named_label(table: Table, reading: Reading, free: list[int]) -> int | None:
    if reading.label is not None:
        return table.find(reading.label, "--label")
    for index in free if table.declared else ():
        if table.said_of(table.names[index]).role == "label":
            return index
    by_name = {folded(table.names[index]): index for index in reversed(free)}
    return next((by_name[name] for name in LABEL_NAMES if name in by_name), None)


def _model_label(
    table: Table, reading: Reading, schema: Schema, spare: list[int], features: int
) -> int | None:
    """The label among the ``spare`` columns, of which ``features`` are still to be features."""
    if reading.label is not None:
        return table.find(reading.label, "--label")
    named = _named_label(table, reading, spare)
    if len(spare) <= features:
        return named if named is not None and folded(table.names[named]) != "y" else None
    if schema.label is not None and table.named == schema.named:
        own = find_name(table.names, schema.label)
        if own in spare:
            return own
    if named is not None or len(spare) != features + 1:
        return named
    if schema.label is not None and table.named and schema.named:
        # The label may have been renamed, but an ID or a comment must not stand in for it.
        return spare[-1] if _share_of_classes(table, spare[-1], schema) else None
    return spare[-1]


def _could_be_label(table: Table, index: int, schema: Schema) -> bool:
    """Whether a column is called a label, or is in a file and holds little but classes."""
    if table.named and folded(table.names[index]) in LABEL_NAMES:
        return True
    if table.source == IN_MEMORY:
        return False
    return _share_of_classes(table, index, schema, ("", "?")) >= 0.9


def _share_of_classes(
    table: Table, index: int, schema: Schema, also: tuple[str, ...] = ()
) -> float:
    """The share of a column's first cells that hold a class of the model, or one of ``also``."""
    matcher, cells = Matcher(schema.classes), table.columns[index][:1000].tolist()
    return sum(cell in also or matcher.find(cell) is not None for cell in cells) / len(cells)


def _names_count(table: Table, schema: Schema) -> bool:
    """Whether columns go by name. Made-up names do in a table as wide as the model's own was."""
    if table.named or schema.named:
        return table.named and schema.named
    own = {column.name for column in schema.columns}
    if table.labels is None:
        if schema.label is None:
            return False
        own.add(schema.label)
    return own <= set(table.names) and table.names[-1] in own


def _by_name(table: Table, wanted: list[str]) -> list[int]:
    exact = {name: index for index, name in enumerate(table.names)}
    found = [exact[name] if name in exact else find_name(table.names, name) for name in wanted]
    taken = {exact[name] for name in wanted if name in exact}
    absent = [
        name
        for name, index in zip(wanted, found, strict=True)
        if name not in exact and (index is None or index in taken or found.count(index) > 1)
    ]
    if absent:
        raise InputError(
            f"The model needs the column{'s' * (len(absent) > 1)} {listed(map(quoted, absent))}, "
            f"which {table.source} lacks. It has {listed(map(quoted, table.names), 20)}."
        )
    return [index for index in found if index is not None]


def _by_place(table: Table, free: list[int], schema: Schema) -> list[int]:
    if len(free) != len(schema.columns):
        names = f" ({listed(quoted(column.name) for column in schema.columns)})" * schema.named
        raise InputError(
            f"The model takes {counted(len(schema.columns), 'column')}{names}, but "
            f"{table.source} has {len(free):,}, and they cannot be matched by name."
            + " --label names its label, and --drop leaves columns out."
            * (len(free) > len(schema.columns))
        )
    return free
