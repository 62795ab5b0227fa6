"""The op records, read from the JSON that llvm-tblgen dumps."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Operand:
    name: str
    elements: str
    arity: str


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    default_json: str | None
    binds: bool

    @property
    def default(self) -> Any:
        return json.loads(self.default_json or "null")


@dataclass(frozen=True)
class Op:
    name: str
    class_name: str
    family: str
    summary: str
    description: str
    operands: list[Operand]
    attributes: list[Attribute]
    regions: list[str]
    results: str  # "none", "one" or "many"
    traits: set[str]
    type_rule: str
    options: str

    @property
    def given_attributes(self) -> list[Attribute]:
        """Those that the builder's caller gives."""
        return [attribute for attribute in self.attributes if not attribute.binds]

    @property
    def is_public(self) -> bool:
        return "Internal" not in self.traits

    @property
    def has_generated_builder(self) -> bool:
        return "OwnBuilder" not in self.traits


def read_ops(path: Path) -> list[Op]:
    """Gives the ops by family, and within one in the order of its file."""
    records = json.loads(path.read_text())

    def place(name: str) -> tuple[str, int]:
        file, line = records[name]["!locs"][0].rsplit(":", 1)
        return Path(file).stem, int(line)

    def members(dag: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
        return [(name, records[value["def"]]) for value, name in dag["args"]]

    ops = []
    for class_name in sorted(records["!instanceof"]["GraphOp"], key=place):
        record = records[class_name]
        arguments = members(record["arguments"])
        results = members(record["results"])
        op = Op(
            name=record["opName"],
            class_name=class_name,
            family=place(class_name)[0],
            summary=record["summary"],
            description=textwrap.dedent(record["description"]).strip(),
            operands=[Operand(n, r["elements"], r["arity"]) for n, r in arguments if "arity" in r],
            attributes=[
                Attribute(n, r["kind"], r["defaultValue"], bool(r["binds"]))
                for n, r in arguments
                if "kind" in r
            ],
            regions=[name for name, _ in members(record["regions"])],
            results=results[0][1]["arity"] if results else "none",
            traits={trait["def"] for trait in record["traits"]},
            type_rule=record["typeRule"],
            options=record["options"],
        )
        ops.append(op)
    return ops
