"""Compile a decision table to an ONNX file that provably equals it on every input.

    python examples/decision_table.py

decision_table_runtime.py then runs the file without this package.
"""

import pandas as pd

import constructor

# Some made-up shipping rules, of which the first that applies decides. Yours could as well be the
# path of a CSV, Excel or DMN file.
RULES = pd.DataFrame(
    [
        ["overseas", "-", "true", "-", "refused"],
        ["-", "-", "true", "-", "freight"],
        ["-", "not(priority)", "-", ">=20", "freight"],
        ["domestic", "priority", "-", "-", "courier"],
        ["-", "priority", "-", "-", "air"],
        ["overseas", "business", "-", "-", "air"],
        ["domestic, europe", "-", "-", "<20", "post"],
        ["overseas", "standard", "-", "[0..2]", "post"],
    ],
    columns=["region", "service", "hazardous", "kilograms", "carrier"],
)
DOMAIN = {
    "region": ["domestic", "europe", "overseas"],
    "service": ["standard", "business", "priority"],
    "kilograms": (0, 1000),
}


def main() -> None:
    network = constructor.build(rules=RULES, hit_policy="first", domain=DOMAIN)
    network.save("shipping.onnx")
    print(*network.notes, sep="\n")
    print(f"Wrote shipping.onnx: hidden layers {network.hidden}, {network.certificate}.")

    changed = RULES.replace(">=20", ">20").replace("<20", "<=20")
    verdict = constructor.verify("shipping.onnx", rules=changed, hit_policy="first")
    print(f"Against a table in which 20 kilograms still go by post, it is {verdict}.")


if __name__ == "__main__":
    main()
