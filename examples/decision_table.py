"""Compile a decision table with categorical columns to an ONNX file that provably follows it.

    python examples/decision_table.py

decision_table_runtime.py then runs the file without this package.
"""

from itertools import product

import pandas as pd

import constructor


def shipping_table() -> pd.DataFrame:
    """Every case of some made-up shipping rules. Yours would come from pd.read_excel."""
    cases = product(
        ["domestic", "europe", "overseas"],
        ["standard", "business", "priority"],
        [False, True],
        [1, 2, 5, 10, 20, 30],
    )
    rows = [(*case, carrier(*case)) for case in cases]
    return pd.DataFrame(rows, columns=["region", "service", "hazardous", "kilograms", "carrier"])


def carrier(region: str, service: str, hazardous: bool, kilograms: int) -> str:
    if hazardous:
        return "refused" if region == "overseas" else "freight"
    if kilograms >= 20 and service != "priority":
        return "freight"
    if service == "priority":
        return "courier" if region == "domestic" else "air"
    return "air" if region == "overseas" and service == "business" else "post"


def main() -> None:
    table = shipping_table()
    network = constructor.build(table.drop(columns="carrier"), table["carrier"])
    network.save("shipping.onnx")
    print(f"Wrote shipping.onnx: hidden layers {network.hidden}, {network.certificate}.")


if __name__ == "__main__":
    main()
