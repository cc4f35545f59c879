"""Checks an ONNX file and runs it with ONNX Runtime: run_onnx.py MODEL FEEDS.npz OUT.npz SIZE...

For each size, OUT has the outputs of all examples, computed in batches of that size; an empty feed
is one batch. It has a process of its own since ONNX Runtime and TensorFlow may need different
protobuf libraries.
"""

import json
import sys

import numpy as np
import onnx
import onnxruntime


def main(path, feeds_path, out_path, *sizes):
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(path)
    feeds = dict(np.load(feeds_path))
    outputs = {}
    for size in map(int, sizes):
        starts = range(0, len(next(iter(feeds.values()))) or 1, size)
        batches = ({name: x[i : i + size] for name, x in feeds.items()} for i in starts)
        outputs[str(size)] = np.concatenate([session.run(["output"], b)[0] for b in batches])
    np.savez(out_path, **outputs)
    facts = {
        "ops": [node.op_type for node in model.graph.node],
        "inputs": {value.name: value.shape for value in session.get_inputs()},
        "outputs": {value.name: value.shape for value in session.get_outputs()},
        "signature": json.loads(session.get_modelmeta().custom_metadata_map["rankflow.signature"]),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
