/* The rows of a batch norm's totals, which have a column for each channel. */
#ifndef RF_KERNELS_COMMON_NORM_TOTALS_H
#define RF_KERNELS_COMMON_NORM_TOTALS_H

enum {
    RF_NORM_COUNT,
    RF_NORM_SUM,
    RF_NORM_SUM_OF_SQUARES,
    RF_NORM_TOTALS
};

#endif
