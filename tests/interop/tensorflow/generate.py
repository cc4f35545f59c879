"""Writes seeded cases, with TensorFlow's results, into a new folder. See tensorflow_cases.py."""

import argparse
from pathlib import Path

import control_graphs
import numpy as np
import op_packs
import training_graphs
import variable_graphs

KINDS = ("ops", "training", "keras", "variables", "control")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--ops", nargs="+", help="of the single ops, only these")
    parser.add_argument("--small", action="store_true", help="few enough to keep as fixtures")
    args = parser.parse_args()

    def rng_for(kind):
        return np.random.default_rng([args.seed, KINDS.index(kind)])

    if "ops" in args.kinds:
        op_packs.write(args.folder, rng_for("ops"), args.small, args.ops)
        op_packs.write_failures(args.folder)
    if "training" in args.kinds:
        training_graphs.write(args.folder, rng_for("training"), args.small)
    if "variables" in args.kinds:
        variable_graphs.write(args.folder, rng_for("variables"), args.small)
    if "control" in args.kinds:
        control_graphs.write(args.folder, rng_for("control"))
    if "keras" in args.kinds:
        import keras_graphs  # Keras takes seconds to load

        keras_graphs.write(args.folder, rng_for("keras"))


if __name__ == "__main__":
    main()
