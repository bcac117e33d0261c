"""Read the columns of several models at once, so that all are tested on the same records."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.records import ColumnMapping
from genreconf.records import Record, role_of


@dataclass(frozen=True)
class Projection:
    """Turns shared records into one model's. `roles` maps its numbered roles to the shared ones."""

    roles: dict[str, str]

    def __call__(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The records as they would have been read for this model alone."""
        common = {name: batch[name] for name in batch.schema.names if role_of(name) == name}
        return pa.record_batch(common | {role: batch[name] for role, name in self.roles.items()})


def shared_columns(mappings: Sequence[ColumnMapping]) -> tuple[ColumnMapping, list[Projection]]:
    """All the columns that the models need, and each model's projection."""
    labels = dict.fromkeys(mapping.names[Record.label.name] for mapping in mappings)
    if len(labels) > 1:
        raise UserError(
            f"The models were trained on different labels: {', '.join(map(repr, labels))}. "
            "Name the column of true codes with --label."
        )
    names: dict[str, str] = {}
    optional: list[str] = []
    projections = []
    for mapping in mappings:
        roles = {}
        for role, name in mapping.names.items():
            is_numbered = role_of(role) != role
            shared = _shared_role(names, role_of(role), name) if is_numbered else role
            names[shared] = name
            if is_numbered:
                roles[role] = shared
            if role in mapping.optional:
                optional.append(shared)
        projections.append(Projection(roles))
    return ColumnMapping(names, tuple(optional)), projections


def _shared_role(names: dict[str, str], kind: str, column: str) -> str:
    """The role of this kind, such as `text1`, that the column has already, or else the next one."""
    roles = {name: role for role, name in names.items() if role_of(role) == kind}
    return roles.get(column, f"{kind}{len(roles)}")
