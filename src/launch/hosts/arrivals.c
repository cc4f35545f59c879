#include "launch/hosts/arrivals.h"

#include <string.h>

#define MOST_NAMED 4 /* in one list */

rf_status rf_arrivals_open(rf_arrivals *a, int ranks, int servers)
{
    *a = (rf_arrivals){ ranks, ranks - servers, 0, rf_alloc((size_t)ranks, sizeof *a->hosts) };
    return a->hosts ? RF_OK : RF_ERR_MEMORY;
}

void rf_arrivals_close(rf_arrivals *a)
{
    free(a->hosts);
    *a = (rf_arrivals){ 0 };
}

void rf_arrivals_add(rf_arrivals *a, long rank, const char *host)
{
    if (rank < 0 || rank >= a->ranks || a->hosts[rank][0] || !*host)
        return;
    snprintf(a->hosts[rank], sizeof a->hosts[rank], "%s", host);
    a->count++;
}

/* ---- Messages ---- */

/* "a, b, c, d and 3 more". */
typedef struct {
    char text[(MOST_NAMED + 1) * sizeof(rf_short_text)];
    int count, length; /* the latter without "and 3 more" */
} name_list;

static void append(name_list *list, const char *name)
{
    char *end = list->text + list->length;
    if (++list->count > MOST_NAMED)
        snprintf(end, sizeof(rf_short_text) / 2, " and %d more", list->count - MOST_NAMED);
    else
        list->length +=
            sprintf(end, "%s%.*s", list->count > 1 ? ", " : "", (int)sizeof(rf_short_text), name);
}

/* As rf_peer_describe(), for a rank whose host may be unknown. */
static rf_short_text describe(const rf_arrivals *a, int rank)
{
    bool works = rank < a->workers;
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "rank %d (%s %d%s%s)", rank, works ? "worker" : "ps",
             works ? rank : rank - a->workers, *a->hosts[rank] ? ", on " : "", a->hosts[rank]);
    return out;
}

void rf_arrivals_name_missing(const rf_arrivals *a, double seconds)
{
    name_list ranks = { 0 };
    for (int rank = 0; rank < a->ranks; rank++)
        if (!a->hosts[rank][0])
            append(&ranks, describe(a, rank).text);
    rf_report("%s did not arrive within %g s of the first rank; if %s only slow, raise the timeout",
              ranks.text, seconds, ranks.count == 1 ? "it is" : "they are");
}

static bool has_answered(const char *own_name, const rf_host *hosts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!hosts[i].is_lost && strcmp(hosts[i].own_name, own_name) == 0)
            return true;
    return false;
}

void rf_arrivals_name_lost(const rf_arrivals *a, const rf_host *hosts, size_t count)
{
    name_list lost = { 0 }, ranks = { 0 };
    for (size_t i = 0; i < count; i++)
        if (hosts[i].is_lost)
            append(&lost, hosts[i].name);
    for (int rank = 0; rank < a->ranks; rank++)
        if (a->hosts[rank][0] && !has_answered(a->hosts[rank], hosts, count))
            append(&ranks, describe(a, rank).text);
    rf_report("%s %s not answer%s%s", lost.text, lost.count == 1 ? "does" : "do",
              ranks.count ? ", so the job has lost " : "", ranks.text);
}
