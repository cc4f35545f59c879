/* Examples from IDX and HDF5 files, which these tests write with zlib and HDF5 themselves. */
#include <hdf5.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "data/arrays/array.h"
#include "support/files.h"

#define BYTES(text) (text), sizeof(text) - 1

/* Two examples of three bytes. */
#define SMALL_IDX  \
    "\0\0\x08\x02" \
    "\0\0\0\x02"   \
    "\0\0\0\x03"   \
    "\1\2\3\4\5\xFF"

static void write_gzip(const char *path, const char *mode, const void *data, size_t size)
{
    gzFile file = gzopen(path, mode);
    ck_assert_uint_eq(gzfwrite(data, 1, size, file), size);
    ck_assert_int_eq(gzclose(file), Z_OK);
}

static rf_status open_array(const char *path, const char *name, rf_array **out)
{
    return rf_array_open((rf_names){ &path, 1 }, name, out);
}

static void assert_refused(const char *path, const char *name, rf_status status, const char *text)
{
    rf_array *array = NULL;
    ASSERT_FAILS(open_array(path, name, &array), status, text);
    ck_assert_ptr_nonnull(strstr(rf_error_message(), path));
    ck_assert_ptr_null(array);
}

/* The file holds the vector (first, second). */
static void assert_pair(const char *path, rf_dtype dtype, double first, double second)
{
    rf_array *array;
    ASSERT_OK(open_array(path, "x", &array));
    rf_tensor tensor = rf_array_describe(array);
    ck_assert_int_eq(tensor.dtype, dtype);
    ck_assert_str_eq(rf_shape_text(tensor.shape).text, "[2]");
    double room[4];
    tensor.data = room;
    ASSERT_OK(rf_array_read_rows(array, (int64_t[]){ 1, 0 }, 2, room));
    ck_assert_double_eq(rf_tensor_at(&tensor, 0), second);
    ck_assert_double_eq(rf_tensor_at(&tensor, 1), first);
    rf_array_destroy(array);
}

static uint32_t checksum_of(const char *path)
{
    rf_array *array;
    ASSERT_OK(open_array(path, "x", &array));
    uint32_t checksum;
    ASSERT_OK(rf_array_checksum(array, &checksum));
    rf_array_destroy(array);
    return checksum;
}

/* ---- IDX ---- */

#define PAIR(code, elements) \
    BYTES("\0\0" code "\x01" \
          "\0\0\0\x02" elements)

static const struct {
    const char *bytes;
    size_t size;
    rf_dtype dtype;
    double first, second;
} idx_pairs[] = {
    { PAIR("\x08", "\xFE\x01"), RF_UINT8, 254, 1 },
    { PAIR("\x09", "\xFE\x01"), RF_INT8, -2, 1 },
    { PAIR("\x0B", "\xFF\xFE\x01\x02"), RF_INT16, -2, 0x0102 },
    { PAIR("\x0C", "\xFF\xFF\xFF\xFE\x01\x02\x03\x04"), RF_INT32, -2, 0x01020304 },
    { PAIR("\x0D", "\xC0\0\0\0\x3F\x81\x02\x04"), RF_FLOAT32, -2, 0x1.020408p0 },
    { PAIR("\x0E", "\xC0\0\0\0\0\0\0\0\x3F\xF1\2\3\4\5\6\7"), RF_FLOAT64, -2, 0x1.1020304050607p0 },
};

START_TEST(idx_of_each_type_is_recognised_whatever_its_name)
{
    test_write_file("plain.gz", idx_pairs[_i].bytes, idx_pairs[_i].size);
    write_gzip("packed.h5", "wb", idx_pairs[_i].bytes, idx_pairs[_i].size);
    assert_pair("plain.gz", idx_pairs[_i].dtype, idx_pairs[_i].first, idx_pairs[_i].second);
    assert_pair("packed.h5", idx_pairs[_i].dtype, idx_pairs[_i].first, idx_pairs[_i].second);
}
END_TEST

/* It is unpacked into TMPDIR, or else into memory. */
START_TEST(large_idx_in_several_gzip_members_gives_any_rows)
{
    enum {
        ROWS = 3001,
        WIDTH = 1009,
        HALF = 1234567
    };
    uint8_t(*pixels)[WIDTH] = malloc((size_t)ROWS * WIDTH), got[4][WIDTH];
    uint64_t seed = 1;
    for (int i = 0; i < ROWS * WIDTH; i++)
        pixels[i / WIDTH][i % WIDTH] = (uint8_t)test_random_below(&seed, 256);
    write_gzip("x", "wb1",
               BYTES("\0\0\x08\x02"
                     "\0\0\x0B\xB9"
                     "\0\0\x03\xF1"));
    write_gzip("x", "ab1", pixels, HALF);
    write_gzip("x", "ab1", (uint8_t *)pixels + HALF, ROWS * WIDTH - HALF);

    rf_array *array;
    char *usual = getenv("TMPDIR") ? strdup(getenv("TMPDIR")) : NULL;
    setenv("TMPDIR", _i ? "missing" : ".", 1);
    ASSERT_OK(open_array("x", NULL, &array));
    setenv("TMPDIR", usual ? usual : "/tmp", 1);
    free(usual);
    const int64_t rows[] = { ROWS - 1, 0, HALF / WIDTH, 0 };
    ASSERT_OK(rf_array_read_rows(array, rows, 4, got));
    for (int i = 0; i < 4; i++)
        ck_assert_mem_eq(got[i], pixels[rows[i]], WIDTH);
    ASSERT_FAILS(rf_array_read_rows(array, &(int64_t){ ROWS }, 1, got), RF_ERR_ARGUMENT, "3001");
    ASSERT_FAILS(rf_array_read_rows(array, &(int64_t){ -1 }, 1, got), RF_ERR_ARGUMENT, "-1");
    rf_array_destroy(array);
    free(pixels);
}
END_TEST

static const struct {
    const char *bytes;
    size_t size;
    const char *message;
} bad_idx[] = {
    { BYTES(""), "is empty" },
    { BYTES("\0\0\x08"), "truncated" },
    { BYTES("\0\0\x08\x02\0\0\0\x02\0"), "within its IDX header" },
    { SMALL_IDX, sizeof SMALL_IDX - 2, "which is 6 bytes, but only 5 follow" },
    { BYTES(SMALL_IDX "\n"), "stray bytes" },
    { BYTES("\0\0\x08\x02\0\0\0\0\0\0\0\x03"), "no examples" },
    { BYTES("\0\0\x08\0\x07"), "no examples" },
    { BYTES("\0\0\x0E\x02\x7F\xFF\xFF\xFF\0\0\xFF\xFF\x01"), "only 1 follow" },
    { BYTES("\0\0\x08\x02\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), "bad IDX header" },
    { BYTES("\0\0\x08\x09"
            "0123456789012345678901234567890123456789"),
      "9 axes" },
    { BYTES("\0\0\x0A\x01\0\0\0\x01\x01"), "IDX" },
    { BYTES("<html>Not found</html>"), "an HTML page" },
};

START_TEST(bad_idx_is_refused)
{
    test_write_file("plain", bad_idx[_i].bytes, bad_idx[_i].size);
    write_gzip("packed", "wb", bad_idx[_i].bytes, bad_idx[_i].size);
    assert_refused("plain", "x", RF_ERR_FORMAT, bad_idx[_i].message);
    assert_refused("packed", "x", RF_ERR_FORMAT, bad_idx[_i].message);
}
END_TEST

START_TEST(bad_gzip_is_refused)
{
    write_gzip("packed", "wb", BYTES(SMALL_IDX));
    long size = test_file_size("packed");
    test_flip_bit("packed", size - 6, 0); /* in the CRC */
    assert_refused("packed", "x", RF_ERR_FORMAT, "damaged");
    test_flip_bit("packed", size - 6, 0);
    ck_assert_int_eq(truncate("packed", size + 1), 0);
    test_flip_bit("packed", size, 0);
    assert_refused("packed", "x", RF_ERR_FORMAT, "stray bytes after its gzip data");
    while (--size) {
        ck_assert_int_eq(truncate("packed", size), 0);
        assert_refused("packed", "x", RF_ERR_FORMAT, "truncated");
    }
}
END_TEST

START_TEST(what_is_not_a_file_is_refused)
{
    ck_assert_int_eq(mkdir("images", 0700), 0);
    assert_refused("absent", "x", RF_ERR_IO, "No such file");
    assert_refused("images", "x", RF_ERR_IO, "a folder");
    assert_refused("/dev/null", "x", RF_ERR_IO, "not a regular file");
}
END_TEST

/* ---- HDF5 ---- */

typedef struct {
    hid_t type;
    int rank;
    hsize_t dims[3], chunk[3], user_block;
    hid_t memory_type;
    const void *data; /* NULL to write none */
} dataset;

static void write_hdf5(const char *path, dataset set)
{
    hid_t file_properties = H5Pcreate(H5P_FILE_CREATE), properties = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_userblock(file_properties, set.user_block);
    if (set.chunk[0]) {
        H5Pset_chunk(properties, set.rank, set.chunk);
        H5Pset_deflate(properties, 1);
    }
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, file_properties, H5P_DEFAULT);
    hid_t space = H5Screate_simple(set.rank, set.dims, NULL);
    hid_t id = H5Dcreate2(file, "x", set.type, space, H5P_DEFAULT, properties, H5P_DEFAULT);
    ck_assert_int_ge(id, 0);
    if (set.data)
        ck_assert_int_ge(H5Dwrite(id, set.memory_type ? set.memory_type : set.type, H5S_ALL,
                                  H5S_ALL, H5P_DEFAULT, set.data),
                         0);
    H5Dclose(id);
    H5Sclose(space);
    H5Pclose(properties);
    H5Pclose(file_properties);
    ck_assert_int_ge(H5Fclose(file), 0);
}

static hid_t float16(void)
{
    hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    H5Tset_fields(type, 15, 10, 5, 0, 10);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, 15);
    return type;
}

START_TEST(hdf5_types_keep_their_values)
{
    const struct {
        hid_t type;
        rf_dtype dtype;
        double pair[2];
    } cases[] = {
        { H5T_STD_U8LE, RF_UINT8, { 255, 1 } },
        { H5T_STD_I8BE, RF_INT8, { -128, 1 } },
        { H5T_STD_I16BE, RF_INT16, { -300, 1 } },
        { H5T_STD_U16BE, RF_INT32, { 65535, 1 } },
        { H5T_STD_I32LE, RF_INT32, { -70000, 1 } },
        { H5T_STD_U32LE, RF_INT64, { 0xFFFFFFFF, 1 } },
        { H5T_STD_I64BE, RF_INT64, { -0x1p40, 1 } },
        { H5T_STD_U64LE, RF_INT64, { 0x1p62, 1 } },
        { float16(), RF_FLOAT32, { 65504, -0x1.004p0 } },
        { H5T_IEEE_F32BE, RF_FLOAT32, { 0x1.000002p0, -3 } },
        { H5T_IEEE_F64BE, RF_FLOAT64, { 0.1, 1e300 } },
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        write_hdf5("data", (dataset){ .type = cases[i].type,
                                      .rank = 1,
                                      .dims = { 2 },
                                      .user_block = i % 2 ? 1024 : 0,
                                      .memory_type = H5T_NATIVE_DOUBLE,
                                      .data = cases[i].pair });
        assert_pair("data", cases[i].dtype, cases[i].pair[0], cases[i].pair[1]);
    }
}
END_TEST

START_TEST(hdf5_in_compressed_chunks_is_read_across_pieces)
{
    enum {
        ROWS = 2503,
        WIDTH = 7 * 139
    };
    int32_t *values = malloc(sizeof *values * ROWS * WIDTH), row[WIDTH];
    for (int i = 0; i < ROWS * WIDTH; i++)
        values[i] = i;
    write_hdf5("data", (dataset){ .type = H5T_NATIVE_INT32,
                                  .rank = 3,
                                  .dims = { ROWS, 7, 139 },
                                  .chunk = { 301, 4, 50 },
                                  .data = values });
    rf_array *array;
    ASSERT_OK(open_array("data", "x", &array));
    for (int64_t i = 0; i < ROWS; i++) {
        ASSERT_OK(rf_array_read_rows(array, &i, 1, row));
        ck_assert(memcmp(row, values + i * WIDTH, sizeof row) == 0);
    }
    rf_array_destroy(array);
    free(values);
}
END_TEST

START_TEST(bad_hdf5_is_refused)
{
    dataset set = { .type = H5T_STD_U64BE, .rank = 1, .dims = { 2 } };
    set.data = "\0\0\0\0\0\0\0\1\x80\0\0\0\0\0\0\0";
    write_hdf5("data", set);
    assert_refused("data", "x", RF_ERR_TYPE, "beyond the range of int64");
    assert_refused("data", "y/z", RF_ERR_NOT_FOUND, "no dataset \"y/z\"; it has x");
    assert_refused("data", NULL, RF_ERR_NOT_FOUND, "holds x; pick one");
    ck_assert_int_eq(truncate("data", test_file_size("data") - 1), 0);
    assert_refused("data", "x", RF_ERR_FORMAT, "truncated");

    set.type = H5T_C_S1;
    write_hdf5("data", set);
    assert_refused("data", "x", RF_ERR_TYPE, "holds text");

    set = (dataset){ .type = H5T_NATIVE_FLOAT, .rank = 2, .dims = { 0, 3 } };
    write_hdf5("data", set);
    assert_refused("data", "x", RF_ERR_FORMAT, "no examples");
    set.dims[0] = (hsize_t)1 << 40;
    write_hdf5("data", set);
    assert_refused("data", "x", RF_ERR_FORMAT, "only 0 were written");
    set.chunk[0] = 1024, set.chunk[1] = 3;
    write_hdf5("data", set);
    assert_refused("data", "x", RF_ERR_FORMAT, "only 0 of the 1073741824 chunks");
}
END_TEST

START_TEST(checksum_follows_the_contents_and_not_the_format)
{
    dataset set = { .type = H5T_STD_U8BE, .rank = 2, .dims = { 2, 3 }, .data = "\1\2\3\4\5\xFF" };
    write_gzip("idx", "wb", BYTES(SMALL_IDX));
    write_hdf5("data", set);
    ck_assert_uint_eq(checksum_of("data"), checksum_of("idx"));

    dataset changed[] = { set, set, set };
    changed[0].data = "\1\2\3\4\5\xFE";
    changed[1].dims[0] = 3, changed[1].dims[1] = 2;
    changed[2].type = H5T_STD_I8BE;
    for (int i = 0; i < LENGTH(changed); i++) {
        write_hdf5("data", changed[i]);
        ck_assert_uint_ne(checksum_of("data"), checksum_of("idx"));
    }
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_scratch_folders(cases);
    tcase_add_loop_test(cases, idx_of_each_type_is_recognised_whatever_its_name, 0,
                        LENGTH(idx_pairs));
    tcase_add_loop_test(cases, large_idx_in_several_gzip_members_gives_any_rows, 0, 2);
    tcase_add_loop_test(cases, bad_idx_is_refused, 0, LENGTH(bad_idx));
    tcase_add_test(cases, bad_gzip_is_refused);
    tcase_add_test(cases, what_is_not_a_file_is_refused);
    tcase_add_test(cases, hdf5_types_keep_their_values);
    tcase_add_test(cases, hdf5_in_compressed_chunks_is_read_across_pieces);
    tcase_add_test(cases, bad_hdf5_is_refused);
    tcase_add_test(cases, checksum_follows_the_contents_and_not_the_format);
}
