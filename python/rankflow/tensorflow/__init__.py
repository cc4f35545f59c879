"""Runs a TensorFlow 1 script with its sessions on rankflow: `python -m rankflow.tensorflow`.

docs/tensorflow-scripts.md is the manual. A run goes through these modules in turn:

  session     stands in for TensorFlow's, and keeps a plan for each set of fetches and feeds
  collect     finds the nodes that the run needs, with the help of `rewrites` and `gradients`
  split       gives each node a stage: the host's and rankflow's take turns
  graph_stage makes a stage a graph of rankflow's, which shares the session's variables
  host        runs a stage in TensorFlow, whose own graph has no arithmetic in it

`rank` runs the script, and has `patches` put those, `server` and `sync_replicas` in place."""
