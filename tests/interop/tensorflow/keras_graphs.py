"""Keras's ResNet50 and VGG16 with random weights, frozen by TensorFlow."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_cases as cases
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def random_weight(rng, weight):
    """Keras's own initial values would let the signal fade, and leave batch norm nothing to do."""
    shape = tuple(weight.shape)
    if weight.name == "kernel":
        return rng.standard_normal(shape, np.float32) * np.float32(np.sqrt(2 / np.prod(shape[:-1])))
    low, high = {"gamma": (0.4, 0.9), "moving_variance": (0.8, 1.25)}.get(weight.name, (-0.1, 0.1))
    return rng.uniform(low, high, shape).astype(np.float32)


def write_case(folder, rng, application):
    model = application(weights=None, classifier_activation=None)
    for weight in model.weights:
        weight.assign(random_weight(rng, weight))

    @tf.function(input_signature=[tf.TensorSpec([None, 224, 224, 3], name="images")])
    def classify(images):
        logits = model(images, training=False)
        return logits, tf.nn.softmax(logits)

    frozen = convert_variables_to_constants_v2(classify.get_concrete_function())
    images = rng.uniform(-1, 1, [2, 224, 224, 3]).astype(np.float32)
    images[1] *= np.linspace(0, 1, 224, dtype=np.float32)[:, None]
    logits, probabilities = (result.numpy() for result in frozen(tf.constant(images)))
    # The comparison could not fail on logits that were tiny, or the same for any image.
    assert logits.std() > 0.1, logits.std()
    assert cases.difference(logits[0], logits[1]) and (logits[0] - logits[1]).std() > 0.01

    graph_def = frozen.graph.as_graph_def()
    graph_def.node.add(name="init", op="NoOp")
    names = [output.op.name for output in frozen.outputs]
    expected = dict(zip(names, (logits, probabilities), strict=True))
    cases.write(folder, graph_def, {"images": images}, expected)


def write(folder, rng):
    for application in keras.applications.ResNet50, keras.applications.VGG16:
        write_case(folder / application.__name__, rng, application)
