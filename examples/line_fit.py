"""line_fit.c in Python: fits a line to 17 points by stochastic gradient descent.

Under `mpirun -n 2`, W and b live on a parameter server and the result is the same."""

import rankflow as rf

XS = [3.3, 4.4, 5.5, 6.71, 6.93, 4.168, 9.779, 6.182, 7.59]
XS += [2.167, 7.042, 10.791, 5.313, 7.997, 5.654, 9.27, 3.1]
YS = [1.7, 2.76, 2.09, 3.19, 1.694, 1.573, 3.366, 2.596, 2.53]
YS += [1.221, 2.827, 3.465, 1.65, 2.904, 2.42, 2.94, 1.3]


def fit(cluster: rf.Cluster) -> None:
    x = rf.placeholder(rf.float32, [None], name="x")
    y = rf.placeholder(rf.float32, [None], name="y")
    with rf.variables_on_servers():
        w = rf.Variable(0.0, name="W")
        b = rf.Variable(0.0, name="b")
    cost = rf.reduce_sum(rf.square(w * x + b - y)) / (2 * len(XS))
    train = rf.Optimizer("sgd", 0.01).minimize(cost)

    with rf.Session(cluster=cluster) as session:
        session.run(rf.global_variables_initializer())
        for _ in range(2000):
            for one_x, one_y in zip(XS, YS, strict=True):
                session.run(train, feed_dict={x: [one_x], y: [one_y]})
        got = session.run([cost, w, b], feed_dict={x: XS, y: YS})
    print("cost = {:.6f}, W = {:.6f}, b = {:.6f}".format(*got))


with rf.Cluster(workers=1) as job:  # any other ranks are servers
    if job.is_worker:
        fit(job)
