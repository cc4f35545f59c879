/* Stray quotes. In a file that does not quote its cells, one cell may start with a quote, and one
 * further down may end with a quote. By the rules, all the rows between them are then one cell. */
#ifndef RF_DATA_CSV_QUOTES_H
#define RF_DATA_CSV_QUOTES_H

#include "data/csv/cells.h"

/* Refuses the current row if its first and last lines would also make sense as rows of their own,
 * unless the options say which quote the file has. */
rf_status rf_csv_check_quotes(const rf_csv *csv, const rf_csv_options *options);

#endif
