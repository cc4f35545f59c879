/* The training loop of `rankflow train`, for C programs. */
#ifndef RANKFLOW_TRAINER_H
#define RANKFLOW_TRAINER_H

#include "rankflow/session.h"

#endif
