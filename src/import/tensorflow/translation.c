#include "import/tensorflow/translation.h"

#include <string.h>

/* clang-format off */
static const rf_translation translations[] = {
    { "Const",                  "Const",                  .lowering = RF_LOWER_CONSTANT },
    { "PlaceholderV2",          "Placeholder",            .lowering = RF_LOWER_PLAINLY },
    { "PlaceholderWithDefault", "PlaceholderWithDefault", .lowering = RF_LOWER_DEFAULT },
    { "Identity",               "Identity",               .lowering = RF_LOWER_IDENTITY },
    { "IdentityN",              "IdentityN",              .lowering = RF_LOWER_IDENTITY_N },
    { "Switch",                 "Identity",               .lowering = RF_LOWER_SWITCH },
    { "RefSwitch",              "Identity",               .lowering = RF_LOWER_SWITCH },
    { "Merge",                  "Identity",               RF_LOWER_MERGE, .dropped = { "N" } },
    { "RfGate",                 "Identity",               .lowering = RF_LOWER_SWITCH },
    { "RfMerge",                "Identity",               .lowering = RF_LOWER_MERGE },
    { "Assert",                 "RfAssert",               .lowering = RF_LOWER_ASSERT },
    { "RfGradients",            "IdentityN",              .lowering = RF_LOWER_GRADIENTS },
    { "Scatter*",               "Scatter",                .lowering = RF_LOWER_SCATTER },

    { "If",             "RfCase",   .lowering = RF_LOWER_IF },
    { "StatelessIf",    "RfCase",   .lowering = RF_LOWER_IF },
    { "Case",           "RfCase",   .lowering = RF_LOWER_CASE },
    { "StatelessCase",  "RfCase",   .lowering = RF_LOWER_CASE },
    { "While",          "RfWhile",  .lowering = RF_LOWER_WHILE },
    { "StatelessWhile", "RfWhile",  .lowering = RF_LOWER_WHILE },
    { "Exit",           "RfWhile",  .lowering = RF_LOWER_EXIT },
    { "LoopCond",       "Identity", .lowering = RF_LOWER_PLAINLY },
    { "NextIteration",  "Identity", .dropped = { "T" } },
    { "Enter",          "Identity", RF_LOWER_ENTER,
      .dropped = { "T", "frame_name", "is_constant", "parallel_iterations" } },
    { "RefEnter",       "Identity", RF_LOWER_ENTER,
      .dropped = { "T", "frame_name", "is_constant", "parallel_iterations" } },

    { "TensorListReserve",    "RfNewList",    RF_LOWER_LIST_OP,     .order = "10" },
    { "TensorListFromTensor", "RfListTensor", RF_LOWER_LIST_OP,     .order = "0" },
    { "TensorListStack",      "RfListTensor", RF_LOWER_LIST_OP,     .order = "0" },
    { "TensorListGetItem",    "RfGetRows",    RF_LOWER_LIST_OP,     .order = "01" },
    { "TensorListGather",     "RfGetRows",    RF_LOWER_LIST_OP,     .order = "01" },
    { "TensorListSetItem",    "RfSetRows",    RF_LOWER_LIST_OP,     .order = "012" },
    { "TensorListScatterIntoExistingList", "RfSetRows", RF_LOWER_LIST_OP, .order = "021" },
    { "TensorListLength",     "RfGetRows",    RF_LOWER_LIST_LENGTH, .order = "0" },
    { "TensorArrayV3",        "RfNewList",    RF_LOWER_ARRAY,       .order = "0" },
    { "TensorArrayReadV3",    "RfGetRows",    RF_LOWER_LIST_OP,     .order = "21" },
    { "TensorArrayGatherV3",  "RfGetRows",    RF_LOWER_LIST_OP,     .order = "21" },
    { "TensorArrayWriteV3",   "RfSetRows",    RF_LOWER_LIST_OP,     .order = "312" },
    { "TensorArrayScatterV3", "RfSetRows",    RF_LOWER_LIST_OP,     .order = "312" },
    { "TensorArraySizeV3",    "RfGetRows",    RF_LOWER_LIST_LENGTH, .order = "1" },

    /* What TensorFlow adds to a While or an If for its own gradient. */
    { "EmptyTensorList",   "NoOp", .lowering = RF_LOWER_OPAQUE },
    { "OptionalFromValue", "NoOp", .lowering = RF_LOWER_OPAQUE },
    { "OptionalNone",      "NoOp", .lowering = RF_LOWER_OPAQUE },

    { "Variable",    "VariableV2", RF_LOWER_VARIABLE, .dropped = { "container", "shared_name" } },
    { "VariableV2",  "VariableV2", RF_LOWER_VARIABLE, .dropped = { "container", "shared_name" } },
    { "VarHandleOp", "VariableV2", RF_LOWER_VARIABLE, .is_resource = true,
      .dropped = { "container", "shared_name", "debug_name", "allowed_devices" } },

    { "ReadVariableOp",       "Identity",              RF_LOWER_READ,    true, .dtype = "T" },
    { "AssignVariableOp",     "Assign",                RF_LOWER_PLAINLY, true, .dtype = "T" },
    { "AssignAddVariableOp",  "AssignAdd",             RF_LOWER_PLAINLY, true, .dtype = "T" },
    { "AssignSubVariableOp",  "AssignSub",             RF_LOWER_PLAINLY, true, .dtype = "T" },
    { "VarIsInitializedOp",   "IsVariableInitialized", RF_LOWER_PLAINLY, .is_resource = true },
    { "VariableShape",        "Shape",                 RF_LOWER_PLAINLY, .is_resource = true },
    { "ResourceGatherNd",     "GatherNd",              RF_LOWER_PLAINLY, true, .dtype = "Tparams" },
    { "ResourceGather",       "GatherV2",              RF_LOWER_GATHER,  true, .dtype = "Tparams",
      .dropped = { "validate_indices" } },
    { "ResourceScatter*",     "Scatter",               RF_LOWER_SCATTER, true, .dtype = "T" },

    /* TensorFlow has these for resources alone. */
    { "ResourceApplyKerasMomentum",       "RfApplyKerasMomentum",       .is_resource = true },
    { "ResourceSparseApplyKerasMomentum", "RfSparseApplyKerasMomentum", .is_resource = true },
    { "ResourceApplyAdamWithAmsgrad",     "RfApplyAdamWithAmsgrad",     .is_resource = true },

    { "ResourceStridedSliceAssign", "StridedSliceAssign", .is_resource = true },

    { "ResourceApply*",       "Apply",                 RF_LOWER_PLAINLY, .is_resource = true },
    { "ResourceSparseApply*", "SparseApply",           RF_LOWER_PLAINLY, .is_resource = true },
};
/* clang-format on */

/* The end of `op` that the row's '*' stands for; NULL if the row is for other ops. */
static const char *match(const rf_translation *row, const char *op)
{
    size_t length = strcspn(row->from, "*");
    return strncmp(op, row->from, length) == 0 && (row->from[length] || !op[length]) ? op + length
                                                                                     : NULL;
}

const rf_op_def *rf_translate(const char *op, const rf_translation **how)
{
    static const rf_translation unchanged = { "*", "", .lowering = RF_LOWER_PLAINLY };
    *how = &unchanged;
    for (size_t i = 0; i < RF_LENGTH(translations) && *how == &unchanged; i++)
        if (match(&translations[i], op))
            *how = &translations[i];

    rf_short_text name;
    snprintf(name.text, sizeof name.text, "%s%s", (*how)->to, match(*how, op));
    const rf_op_def *def = rf_op_def_find(name.text);
    /* A BLOCKING op reads or writes files. */
    return def && !(def->flags & (RF_OP_PLAN_ONLY | RF_OP_BLOCKING)) ? def : NULL;
}
