#include "support/files.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

static rf_path home, scratch;

static void enter_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    ck_assert_ptr_nonnull(getcwd(home.text, sizeof home.text));
    ASSERT_OK(rf_path_format(&scratch, "%s/rankflow-test-XXXXXX", parent ? parent : "/tmp"));
    ck_assert_ptr_nonnull(mkdtemp(scratch.text));
    ck_assert_int_eq(chdir(scratch.text), 0);
}

static void leave_scratch(void)
{
    ck_assert_int_eq(chdir(home.text), 0);
    ASSERT_OK(rf_path_remove(scratch.text));
}

void test_use_scratch_folders(TCase *cases)
{
    tcase_add_checked_fixture(cases, enter_scratch, leave_scratch);
}

void test_write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(data, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

long test_file_size(const char *path)
{
    struct stat info;
    ck_assert_int_eq(stat(path, &info), 0);
    return info.st_size;
}

void test_flip_bit(const char *path, long byte, int bit)
{
    FILE *file = fopen(path, "r+b");
    ck_assert_ptr_nonnull(file);
    fseek(file, byte, SEEK_SET);
    int value = fgetc(file);
    ck_assert_int_ne(value, EOF);
    fseek(file, byte, SEEK_SET);
    fputc(value ^ 1 << bit, file);
    ck_assert_int_eq(fclose(file), 0);
}

const char *test_list_folder(const char *path)
{
    static rf_path list;
    list.text[0] = '\0';
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    ck_assert_int_ge(count, 0);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            ASSERT_OK(rf_path_format(&list, "%s%s%s", list.text, *list.text ? " " : "", name));
        free(entries[i]);
    }
    free(entries);
    return list.text;
}

void test_limit_file_size(long bytes)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < 0 ? limit.rlim_max : (rlim_t)bytes;
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
}
