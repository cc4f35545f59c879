/* rankflow: dataflow graphs, partitioned across MPI ranks. This is the one header to include. */
#ifndef RANKFLOW_H
#define RANKFLOW_H

#include "rankflow/checkpoint.h"
#include "rankflow/cluster.h"
#include "rankflow/control_flow.h"
#include "rankflow/custom_op.h"
#include "rankflow/data.h"
#include "rankflow/debug.h"
#include "rankflow/embedding.h"
#include "rankflow/graph.h"
#include "rankflow/graph_file.h"
#include "rankflow/job.h"
#include "rankflow/layers.h"
#include "rankflow/linalg.h"
#include "rankflow/metrics.h"
#include "rankflow/model.h"
#include "rankflow/ops.h"
#include "rankflow/queue.h"
#include "rankflow/session.h"
#include "rankflow/status.h"
#include "rankflow/summary.h"
#include "rankflow/tensor.h"
#include "rankflow/trainer.h"
#include "rankflow/training.h"
#include "rankflow/transformer.h"
#include "rankflow/variables.h"

#endif
