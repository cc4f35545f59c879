/* Each op with a GPU kernel is in a test beside this one, and in the manual unless only plans have
 * it. Runs in the project's root. */
#include <glob.h>

#include "graph/gpu_op.h"
#include "support/test.h"

#define PAGE "docs/ops.md"
#define SECTION "\n## On a GPU\n"

static rf_pool pool;

static char *read_text(const char *path)
{
    FILE *file = fopen(path, "r");
    ck_assert_msg(file, "cannot open %s", path);
    char *text = NULL;
    ck_assert(getdelim(&text, &(size_t){ 0 }, '\0', file) > 0);
    fclose(file);
    char *kept = rf_pool_format(&pool, "%s", text);
    free(text);
    return kept;
}

/* The second column of the section's table. */
static char *listed_ops(void)
{
    char *section = strstr(read_text(PAGE), SECTION), *listed = "", *rest = NULL;
    ck_assert_msg(section, PAGE " lacks the section" SECTION);
    for (char *line = strtok_r(section + strlen(SECTION), "\n", &rest); line && line[0] != '#';
         line = strtok_r(NULL, "\n", &rest)) {
        char ops[2048];
        if (sscanf(line, "|%*[^|]| %2047[^|]", ops) == 1 && ops[0] == '`')
            listed = rf_pool_format(&pool, "%s%s", listed, ops);
    }
    return listed;
}

START_TEST(the_manual_lists_just_the_ops_with_kernels)
{
    char *listed = listed_ops(), *rest = NULL;
    const rf_op_def *def;
    for (size_t i = 0; (def = rf_op_def_at(i)); i++)
        if (rf_gpu_op_find(def->name) && !(def->flags & RF_OP_PLAN_ONLY))
            ck_assert_msg(strstr(listed, rf_pool_format(&pool, "`%s`", def->name)),
                          PAGE " does not say that %s has a GPU kernel", def->name);
    for (char *name = strtok_r(listed, "`, ", &rest); name; name = strtok_r(NULL, "`, ", &rest))
        ck_assert_msg(rf_op_def_find(name) && rf_gpu_op_find(name), "%s has no GPU kernel", name);
}
END_TEST

START_TEST(each_kernel_is_tested)
{
    glob_t tests;
    ck_assert_int_eq(glob("tests/unit/ops/gpu/*.c", 0, NULL, &tests), 0);
    const char *source = "";
    for (size_t i = 0; i < tests.gl_pathc; i++)
        source = rf_pool_format(&pool, "%s%s", source, read_text(tests.gl_pathv[i]));
    globfree(&tests);
    const rf_op_def *def;
    for (size_t i = 0; (def = rf_op_def_at(i)); i++)
        if (rf_gpu_op_find(def->name))
            ck_assert_msg(strstr(source, rf_pool_format(&pool, "\"%s\"", def->name)),
                          "no test in tests/unit/ops/gpu names %s", def->name);
}
END_TEST

static void release_pool(void)
{
    rf_pool_release(&pool);
}

void test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, NULL, release_pool);
    tcase_add_test(cases, the_manual_lists_just_the_ops_with_kernels);
    tcase_add_test(cases, each_kernel_is_tested);
}
