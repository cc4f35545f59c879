#ifndef RF_IMPORT_PURPOSE_H
#define RF_IMPORT_PURPOSE_H

/* What an import is for. It matters to a format that does not spell out how its model trains. */
typedef enum rf_import_purpose {
    RF_IMPORT_TO_RUN,      /* as it is written; stored weights are constants */
    RF_IMPORT_TO_EVALUATE, /* weights are variables, and the batch has any size */
    RF_IMPORT_TO_TRAIN,    /* likewise, and batch norm and dropout act as in training */
} rf_import_purpose;

#endif
