#include "kernels/gpu/reduce/softmax.h"

#include "kernels/gpu/generic_math.h"

/* Gives `classes`, which is no class, for a label that is out of range. */
RF_GPU_FUNCTION size_t class_of(const rf_gpu_scores *in, size_t row)
{
    size_t label = (size_t)rf_gpu_load_integer(in->label_dtype, in->labels, row);
    return label < in->classes ? label : in->classes;
}

/* Goes back to the first bad label, so that the message does not depend on which block is first. */
RF_GPU_FUNCTION void refuse_labels(const rf_gpu_scores *in, const rf_gpu_block *block)
{
    size_t row = 0;
    while (class_of(in, row) < in->classes)
        row++;
    rf_gpu_fault fault = { (int64_t)row, rf_gpu_load_integer(in->label_dtype, in->labels, row), 0 };
    rf_gpu_raise(&block->faults, fault);
}

/* Within RF_EACH_THREAD: the thread's row, where that starts, and its length, which is 0 for the
 * groups that are left over. */
#define ROW(t) rf_gpu_group_of(in->groups, block->index, t)
#define START(t) (ROW(t) * in->classes)
#define LENGTH(t) (ROW(t) < in->rows ? in->classes : 0)
#define EACH_CLASS(c, t) RF_EACH_TERM (c, in->groups, t, LENGTH(t))
#define LEADS_A_ROW(t) (ROW(t) < in->rows && !rf_gpu_member_of(in->groups, t))
#define OF_ROW(partial, t) (partial)[rf_gpu_leader_of(in->groups, t)]

/* A NaN is passed over by the maximum, but reaches the sum, and so the whole row. */
RF_GPU_KERNEL(rf_gpu_softmax, rf_gpu_softmax_params)
{
    RF_SHARED rf_gpu_partials shared[3];
    const rf_gpu_scores *in = &p->in;
    bool has_labels = p->result == RF_GPU_CROSS_ENTROPY;
    bool is_sparse = has_labels && !rf_gpu_is_float(in->label_dtype);

    RF_GPU_FOR_FLOATS(in->dtype, {
        const element *logits = (const element *)in->scores, *labels = (const element *)in->labels;
        element *maxima = (element *)&shared[0], *sums = (element *)&shared[1];
        element *losses = (element *)&shared[2];

        RF_EACH_THREAD (t) {
            element max = -INFINITY;
            EACH_CLASS (c, t)
                max = fmax(max, logits[START(t) + c]);
            maxima[t] = max;
        }
        RF_COMBINE_GROUPS(in->groups, maxima, fmax(a, b))

        RF_EACH_THREAD (t) {
            element max = OF_ROW(maxima, t), sum = 0;
            EACH_CLASS (c, t)
                sum += exp(logits[START(t) + c] - max);
            sums[t] = sum;
        }
        RF_COMBINE_GROUPS(in->groups, sums, a + b)

        RF_EACH_THREAD (t) {
            element max = OF_ROW(maxima, t), sum = OF_ROW(sums, t), log_sum = log(sum), loss = 0;
            size_t target = is_sparse && LENGTH(t) ? class_of(in, ROW(t)) : in->classes;
            RF_UNROLL(1)
            EACH_CLASS (c, t) {
                size_t at = START(t) + c;
                element shifted = logits[at] - max;
                element label = has_labels && !is_sparse ? labels[at] : (element)(c == target);
                if (!is_sparse || c == target)
                    loss += label * (log_sum - shifted);
                ((element *)p->out)[at] = p->result == RF_GPU_LOG_SOFTMAX
                                              ? shifted - log_sum
                                              : exp(shifted) / sum - label;
            }
            losses[t] = loss;
            if (is_sparse && LEADS_A_ROW(t) && target == in->classes)
                refuse_labels(in, block);
        }
        if (!has_labels)
            return;
        RF_COMBINE_GROUPS(in->groups, losses, a + b)
        RF_EACH_THREAD (t)
            if (LEADS_A_ROW(t))
                ((element *)p->losses)[ROW(t)] = losses[t];
    });
}

/* Counts the scores above the label's. One that is not finite counts for more than any row has. */
RF_GPU_KERNEL(rf_gpu_in_top_k, rf_gpu_top_k_params)
{
    RF_SHARED int64_t higher[RF_BLOCK_THREADS];
    const int64_t not_finite = INT64_MAX / RF_BLOCK_THREADS;
    const rf_gpu_scores *in = &p->in;
    RF_EACH_THREAD (t) {
        size_t target = LENGTH(t) ? class_of(in, ROW(t)) : in->classes;
        int64_t count = 0;
        bool is_finite = true;
        if (target < in->classes)
            RF_GPU_FOR_FLOATS(in->dtype, {
                const element *scores = (const element *)in->scores + START(t);
                EACH_CLASS (c, t) {
                    count += scores[c] > scores[target];
                    is_finite = is_finite && isfinite(scores[c]);
                }
            });
        else if (LEADS_A_ROW(t))
            refuse_labels(in, block);
        higher[t] = is_finite ? count : not_finite;
    }
    RF_GPU_AS(int64_t, RF_COMBINE_GROUPS(in->groups, higher, a + b));
    int64_t k = rf_gpu_load_integer(in->label_dtype, p->k, 0);
    RF_EACH_THREAD (t)
        if (LEADS_A_ROW(t))
            p->out[ROW(t)] = higher[t] < k && higher[t] < not_finite;
}
