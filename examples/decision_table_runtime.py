"""Run the file that decision_table.py wrote, with onnxruntime and NumPy alone.

    python examples/decision_table_runtime.py

The file itself says which columns it takes, the code of each category, and the labels.
"""

import json
import os

import numpy as np

ORDERS = [
    {"region": "domestic", "service": "standard", "hazardous": False, "kilograms": 19.99},
    {"region": "domestic", "service": "standard", "hazardous": False, "kilograms": 20},
    {"region": "overseas", "service": "priority", "hazardous": False, "kilograms": 30},
    {"region": "overseas", "service": "business", "hazardous": True, "kilograms": 5},
    {"region": "antarctica", "service": "standard", "hazardous": False, "kilograms": 1},
    {"region": "domestic", "service": "standard", "hazardous": False, "kilograms": -1},
]


def code(column: dict, value: object) -> float:
    """A category is its place in the column's list. The graph does the rest of the encoding."""
    if column["kind"] != "category":
        return float(value)
    return column["categories"].index(value) if value in column["categories"] else -1


def decide(path: str, orders: list[dict]) -> list[str | None]:
    """The label of each order, or None if it is outside the domain or no rule applies."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    about = json.loads(session.get_modelmeta().custom_metadata_map["constructor"])
    rows = [
        [code(column, order[column["name"]]) for column in about["columns"]] for order in orders
    ]
    indices, valid = session.run(["class_index", "valid"], {"X": np.array(rows, np.float32)})
    return [about["classes"][k] if known else None for k, known in zip(indices, valid, strict=True)]


def main() -> None:
    for order, label in zip(ORDERS, decide("shipping.onnx", ORDERS), strict=True):
        print(*order.values(), "->", label or "not in the table")


if __name__ == "__main__":
    main()
