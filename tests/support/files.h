/* Files for tests to make and to damage. */
#ifndef RF_TESTS_FILES_H
#define RF_TESTS_FILES_H

#include "support/test.h"

/* Runs each test in an empty folder of its own, which is removed if the test passes. */
void test_use_scratch_folders(TCase *cases);

void test_write_file(const char *path, const void *data, size_t size);
long test_file_size(const char *path);

/* Flipping it again repairs the file. */
void test_flip_bit(const char *path, long byte, int bit);

/* The names in a folder, hidden ones too, sorted, with spaces between. Valid until the next call.
 */
const char *test_list_folder(const char *path);

/* Makes writing past `bytes` of any file fail, as on a full disk. A negative size lifts the limit.
 * Check writes a file at each assertion, so make none meanwhile. */
void test_limit_file_size(long bytes);

#endif
