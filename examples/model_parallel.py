"""model_parallel.c in Python: trains one network whose layers are on different ranks.

mpirun -n 3 python examples/model_parallel.py"""

import rankflow as rf

WIDTHS = [1, 32, 32, 1]


def dense(x: rf.Value, inputs: int, units: int) -> rf.Value:
    kernel = rf.get_variable(
        "kernel", [inputs, units], initializer=rf.glorot_uniform_initializer(1)
    )
    bias = rf.get_variable("bias", [units], initializer=rf.constant_initializer(0))
    return rf.bias_add(x @ kernel, bias)


def train(cluster: rf.Cluster | None) -> float:
    """Learns y = sin(x), with layer i on worker i % workers. Returns the last loss."""
    workers = cluster.workers if cluster else 1
    with rf.Graph().as_default(), rf.Session(cluster=cluster) as session:
        h = x = rf.reshape(rf.linspace(-3, 3, 64), [64, 1])
        for i in range(3):
            with rf.device(f"/job:worker/task:{i % workers}"), rf.variable_scope(f"layer{i}"):
                h = dense(h, WIDTHS[i], WIDTHS[i + 1])
                h = rf.tanh(h) if i < 2 else h
        loss = rf.reduce_mean(rf.squared_difference(h, rf.sin(x)))
        step = rf.Optimizer("adam", 0.01).minimize(loss)

        session.run(rf.global_variables_initializer())
        for _ in range(200):
            last, _ = session.run([loss, step])
    return float(last)


with rf.Cluster() as job:
    if job.rank == 0:  # the others only serve
        spread, alone = train(job), train(None)
        print(f"loss on {job.workers} ranks: {spread:.9g}\nloss on one:     {alone:.9g}")
        print("the same bits" if spread == alone else "MISMATCH")
