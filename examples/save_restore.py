"""save_restore.c in Python: saves checkpoints, and restores the latest into another graph."""

import rankflow as rf

PREFIX = "checkpoints/counter"

total = rf.Variable(rf.zeros([3], rf.int32), name="total")
add = total.assign_add([1, 2, 3])
saver = rf.Saver(max_to_keep=2)
with rf.Session() as session:
    session.run(rf.global_variables_initializer())
    for step in range(1, 6):
        session.run(add)
        saver.save(session, PREFIX, step)

rf.reset_default_graph()
copy = rf.get_variable("copy", [3], rf.int32)
with rf.Session() as session:
    latest = rf.latest_checkpoint(PREFIX)
    assert latest
    rf.Saver({"total": copy}).restore(session, latest)  # in place of the initializer
    print(latest, "holds", session.run(copy))
