"""Build a network from parts that you know, rather than from parts that an algorithm finds.

    python examples/own_decomposition.py

A pump is healthy in the middle of its range, and faulty all round it. No plane can part the two.
But the log names the cause of each fault, and each cause on its own is on one side.
"""

import numpy as np
import pandas as pd

import constructor

CENTRES = {"none": (60, 5.0), "overheated": (88, 5.5), "blocked": (48, 8.0), "dry": (46, 2.0)}


def pump_log() -> pd.DataFrame:
    """Made-up readings, 60 for each cause."""
    random = np.random.default_rng(0)
    causes = np.repeat(list(CENTRES), 60)
    readings = random.normal([CENTRES[cause] for cause in causes], (4, 0.4))
    log = pd.DataFrame(readings, columns=["temperature", "pressure"])
    return log.assign(cause=causes, state=np.where(causes == "none", "healthy", "faulty"))


def main() -> None:
    log = pump_log()
    X, y = log[["temperature", "pressure"]], log["state"]

    try:
        constructor.build(X, y, parts=y)
    except constructor.InputError as error:
        print(f"With one part a class: {error}")

    parts = constructor.decompose(X, y, parts=log["cause"], method="paper")
    faces = constructor.separate(parts)
    print(f"With one part a cause: {parts.counts}")
    # The faces are solved once, and serve every activation.
    for activation in ("relu", "sigmoid", "tanh"):
        network = constructor.assemble(faces, activation)
        print(f"{activation}: hidden layers {network.hidden}, {network.certificate}")

    constructor.plot(X, y, network=network).savefig("pump.png")
    print("Wrote pump.png.")


if __name__ == "__main__":
    main()
