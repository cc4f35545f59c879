"""rankflow: distributed training on dataflow graphs. docs/python.md is the manual."""

# isort: skip_file
from numpy import float32, float64, int32, int64

from rankflow._library import Error, Status, version
from rankflow.cluster import Cluster
from rankflow.fitting.fit import fit
from rankflow.graph import Graph, Value, apply_op, get_default_graph, reset_default_graph
from rankflow.model import Model, load
from rankflow.ops import (
    abs, add, add_n, argmax, argmin, bias_add, cast, ceil, complex, concat, conj, constant, cos,
    divide, equal, exp, expand_dims, floor, floor_div, floor_mod, gather, greater, greater_equal,
    group, identity, imag, is_finite, less, less_equal, linspace, log, log1p, log_softmax,
    logical_and, logical_not, logical_or, matmul, maximum, minimum, multiply, negative, not_equal,
    ones, ones_like, placeholder, pow, random_normal, random_uniform, real, reciprocal, reduce_all,
    reduce_any, reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_sum, relu, replica_mean,
    replica_sum, reshape, round, rsqrt, set_random_seed, shape, sigmoid, sigmoid_cross_entropy,
    sign, sin, size, softmax, softmax_cross_entropy, sqrt, square, squared_difference, squeeze,
    stack, stop_gradient, subtract, tan, tanh, transpose, truncated_normal, where, zeros,
    zeros_like,
)  # fmt: skip
from rankflow.optimizer import Optimizer, gradients
from rankflow.run import Run
from rankflow.saver import Saver, latest_checkpoint
from rankflow.scopes import (
    AUTO_REUSE, colocate_with, control_dependencies, device, name_scope, variable_scope,
    variables_on_servers,
)  # fmt: skip
from rankflow.session import Session
from rankflow.training import train
from rankflow.variables import (
    Variable, constant_initializer, get_or_create_global_step, get_variable, global_variables,
    global_variables_initializer, glorot_normal_initializer, glorot_uniform_initializer,
    orthogonal_initializer, random_normal_initializer, random_uniform_initializer,
    trainable_variables, truncated_normal_initializer, variables_initializer,
)  # fmt: skip

__version__ = version()

__all__ = [
    "AUTO_REUSE", "Cluster", "Error", "Graph", "Model", "Optimizer", "Run", "Saver", "Session",
    "Status", "Value", "Variable", "abs", "add", "add_n", "apply_op", "argmax", "argmin",
    "bias_add", "cast", "ceil", "colocate_with", "complex", "concat", "conj", "constant",
    "constant_initializer", "control_dependencies", "cos", "device", "divide", "equal", "exp",
    "expand_dims", "fit", "float32", "float64", "floor", "floor_div", "floor_mod", "gather",
    "get_default_graph", "get_or_create_global_step", "get_variable", "global_variables",
    "global_variables_initializer", "glorot_normal_initializer", "glorot_uniform_initializer",
    "gradients", "greater", "greater_equal", "group", "identity", "imag", "int32", "int64",
    "is_finite", "latest_checkpoint", "less", "less_equal", "linspace", "load", "log", "log1p",
    "log_softmax", "logical_and", "logical_not", "logical_or", "matmul", "maximum", "minimum",
    "multiply", "name_scope", "negative", "not_equal", "ones", "ones_like",
    "orthogonal_initializer", "placeholder", "pow", "random_normal", "random_normal_initializer",
    "random_uniform", "random_uniform_initializer", "real", "reciprocal", "reduce_all",
    "reduce_any", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_sum", "relu",
    "replica_mean", "replica_sum", "reset_default_graph", "reshape", "round", "rsqrt",
    "set_random_seed", "shape", "sigmoid", "sigmoid_cross_entropy", "sign", "sin", "size",
    "softmax", "softmax_cross_entropy", "sqrt", "square", "squared_difference", "squeeze", "stack",
    "stop_gradient", "subtract", "tan", "tanh", "train", "trainable_variables", "transpose",
    "truncated_normal", "truncated_normal_initializer", "variable_scope", "variables_initializer",
    "variables_on_servers", "where", "zeros", "zeros_like",
]  # fmt: skip
