#include "base/spelling.h"

#include <ctype.h>
#include <string.h>

#define COMPARED_LETTERS 48

/* Insertions, deletions and swaps of neighbours cost 1, and a replacement 2, so that a short form
 * is nearer to its long form than to other short words. Letter case is free. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t m = strnlen(a, COMPARED_LETTERS), n = strnlen(b, COMPARED_LETTERS);
    size_t cost[COMPARED_LETTERS + 1][COMPARED_LETTERS + 1];
    for (size_t i = 0; i <= m; i++) {
        for (size_t j = 0; j <= n; j++) {
            if (!i || !j)
                cost[i][j] = i + j;
            else if (tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]))
                cost[i][j] = cost[i - 1][j - 1];
            else
                cost[i][j] = 1 + RF_MIN(cost[i - 1][j], cost[i][j - 1]);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = RF_MIN(cost[i][j], 1 + cost[i - 2][j - 2]);
        }
    }
    return cost[m][n];
}

void rf_nearest_offer(rf_nearest *nearest, const char *candidate)
{
    /* Relative to the lengths, or the shortest candidate would win whenever none is close. */
    size_t letters = strnlen(nearest->word, COMPARED_LETTERS) + strlen(candidate) + 1;
    size_t distance = 1000 * edit_distance(nearest->word, candidate) / letters;
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

bool rf_nearest_is_close(const rf_nearest *nearest)
{
    return nearest->best && nearest->distance < 250;
}

bool rf_word_in(const char *word, const char *words)
{
    while (words && *words) {
        size_t length = strcspn(words, " ");
        if (strlen(word) == length && strncmp(word, words, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}
