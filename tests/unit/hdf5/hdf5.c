/* The doorway to HDF5, as a neighbour to threads, host programs and file systems. */
#include <fcntl.h>
#include <hdf5.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include "hdf5/file.h"
#include "support/files.h"

#define COUNT 1000

static rf_status fill_sample(rf_hdf5 *file, int32_t seed)
{
    int32_t values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = seed + i;
    RF_TRY(rf_hdf5_write(file, "a/b/values", &(rf_tensor){ RF_INT32, RF_SHAPE(COUNT), values }));
    return rf_hdf5_write_text(file, "text", "gr\u00FCn");
}

static rf_status write_sample(const char *path, int32_t seed)
{
    rf_hdf5 *file;
    RF_TRY(rf_hdf5_create(path, &file));
    return rf_hdf5_close(file, fill_sample(file, seed));
}

static void assert_sample(const char *path, int32_t seed)
{
    rf_hdf5 *file;
    int32_t last[2];
    rf_tensor rows = { RF_INT32, RF_SHAPE(2), last };
    ASSERT_OK(rf_hdf5_open(path, &file));
    ASSERT_OK(rf_hdf5_read_rows(file, "a/b/values", COUNT - 2, &rows));
    ck_assert_int_eq(last[1], seed + COUNT - 1);
    ASSERT_FAILS(rf_hdf5_read_rows(file, "a/b/values", COUNT - 1, &rows), RF_ERR_FORMAT, "[1000]");
    ASSERT_FAILS(rf_hdf5_read_rows(file, "absent", 0, &rows), RF_ERR_FORMAT, "doesn't exist");
    ASSERT_OK(rf_hdf5_close(file, RF_OK));
}

/* A file that HDF5 had failed to close would still be open, and would crash H5close(). */
START_TEST(running_out_of_room_anywhere_leaves_hdf5_sound)
{
    ASSERT_OK(write_sample("whole", 0));
    for (long room = test_file_size("whole") - 1; room >= 0; room -= 211) {
        test_limit_file_size(room);
        rf_status status = write_sample("partial", 0);
        test_limit_file_size(-1);
        ASSERT_FAILS(status, RF_ERR_IO, "cannot write partial: File too large");
    }
    ASSERT_FAILS(write_sample("/dev/full", 0), RF_ERR_IO, "No space left");
    ck_assert_int_eq(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE), 0);
    ck_assert_int_ge(H5close(), 0);
    ASSERT_OK(write_sample("whole", 1));
    assert_sample("whole", 1);
}
END_TEST

static herr_t count_error(hid_t stack, void *count)
{
    (void)stack;
    ++*(int *)count;
    return 0;
}

START_TEST(a_host_programs_handler_sees_only_its_own_errors)
{
    static int errors;
    H5Eset_auto2(H5E_DEFAULT, count_error, &errors);
    ASSERT_OK(write_sample("file", 0));
    assert_sample("file", 0);
    ck_assert_int_eq(errors, 0);
    ck_assert_int_lt(H5Fopen("absent", H5F_ACC_RDONLY, H5P_DEFAULT), 0);
    ck_assert_int_eq(errors, 1);
}
END_TEST

START_TEST(no_file_lock_is_taken)
{
    int fd = open("file", O_RDWR | O_CREAT, 0600);
    ck_assert_int_eq(flock(fd, LOCK_EX), 0);
    ASSERT_OK(write_sample("file", 0));
    assert_sample("file", 0);
    close(fd);
}
END_TEST

static void *write_and_read(void *path)
{
    for (int32_t i = 0; i < 20; i++) {
        int32_t seed = i * *(const char *)path;
        ASSERT_OK(write_sample(path, seed));
        assert_sample(path, seed);
    }
    return NULL;
}

START_TEST(threads_keep_their_files_and_errors_apart)
{
    char paths[][2] = { "a", "b", "c" };
    pthread_t threads[LENGTH(paths)];
    for (int i = 0; i < LENGTH(paths); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, write_and_read, paths[i]), 0);
    for (int i = 0; i < LENGTH(paths); i++)
        pthread_join(threads[i], NULL);
}
END_TEST

START_TEST(a_link_may_lead_to_a_larger_file)
{
    ASSERT_OK(write_sample("large", 5));
    hid_t links = H5Fcreate("small", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_external("large", "a/b/values", links, "linked", H5P_DEFAULT, H5P_DEFAULT);
    H5Fclose(links);
    ck_assert_int_lt(test_file_size("small"), COUNT * sizeof(int32_t));

    rf_hdf5 *file;
    rf_pool pool = { 0 };
    rf_tensor values;
    ASSERT_OK(rf_hdf5_open("small", &file));
    ASSERT_OK(rf_hdf5_close(file, rf_hdf5_read(file, "linked", &pool, &values)));
    ck_assert_int_eq(((int32_t *)values.data)[COUNT - 1], 5 + COUNT - 1);
    ck_assert_int_eq(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE), 0);
    rf_pool_release(&pool);
}
END_TEST

#if H5_VERSION_GE(2, 0, 0)
START_TEST(the_complex_types_of_version_2_are_read)
{
    const hid_t stored[] = { H5T_COMPLEX_IEEE_F32LE, H5T_COMPLEX_IEEE_F32BE };
    const float numbers[] = { 1, -2, 3.5F, 4 };
    hid_t out = H5Fcreate("file", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t space = H5Screate_simple(1, &(hsize_t){ 2 }, NULL);
    hid_t set = H5Dcreate2(out, "z", stored[_i], space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Dwrite(set, H5T_NATIVE_FLOAT_COMPLEX, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers);
    H5Dclose(set);
    H5Sclose(space);
    H5Fclose(out);

    rf_hdf5 *file;
    rf_pool pool = { 0 };
    rf_tensor z;
    ASSERT_OK(rf_hdf5_open("file", &file));
    ASSERT_OK(rf_hdf5_close(file, rf_hdf5_read(file, "z", &pool, &z)));
    ck_assert_int_eq(z.dtype, RF_COMPLEX64);
    ck_assert_mem_eq(z.data, numbers, sizeof numbers);
    rf_pool_release(&pool);
}
END_TEST
#endif

void test_cases(TCase *cases)
{
    test_use_scratch_folders(cases);
    tcase_add_test(cases, running_out_of_room_anywhere_leaves_hdf5_sound);
    tcase_add_test(cases, a_host_programs_handler_sees_only_its_own_errors);
    tcase_add_test(cases, no_file_lock_is_taken);
    tcase_add_test(cases, threads_keep_their_files_and_errors_apart);
    tcase_add_test(cases, a_link_may_lead_to_a_larger_file);
#if H5_VERSION_GE(2, 0, 0)
    tcase_add_loop_test(cases, the_complex_types_of_version_2_are_read, 0, 2);
#endif
}
