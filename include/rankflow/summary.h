/* Summaries for TensorBoard. */
#ifndef RANKFLOW_SUMMARY_H
#define RANKFLOW_SUMMARY_H

#include "rankflow/session.h"

#endif
