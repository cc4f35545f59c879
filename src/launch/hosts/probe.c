#include "launch/hosts/probe.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "launch/child.h"

#define MOST_AT_ONCE 32
#define PATIENCE_WITH_LOST 2.0 /* seconds, by which a silent host delays each later restart */
#define BALLAST_LETTERS 20000  /* which fill a jumbo frame even after mpirun has compressed them */
#define ANSWER "rankflow-host="

/* $0 is our program. A host that lacks it, as when a mount has gone, is of no use. */
static const char *const question[] = { "sh", "-c", "test -x \"$0\" && echo " ANSWER "`uname -n`",
                                        NULL };

/* Idle when zeroed. */
typedef struct {
    rf_host *host;
    rf_hostfile_copy hostfile;
    FILE *output;
    child mpirun;
    double seconds_left;
} probe;

/* An argument that the question ignores. A host whose link drops full packets does not get it. */
static char *ballast(void)
{
    static char letters[BALLAST_LETTERS + 1];
    unsigned short state[3] = { 0 };
    for (size_t i = 0; i < BALLAST_LETTERS; i++)
        letters[i] = (char)('a' + nrand48(state) % 26);
    return letters;
}

static rf_status begin(probe *p, const rf_mpirun_job *job)
{
    RF_TRY(rf_hostfile_copy_write(p->host, 1, &p->hostfile));
    int output = memfd_create("probe", MFD_CLOEXEC);
    if (output < 0 || !(p->output = fdopen(output, "r")))
        return rf_error_errno(RF_ERR_IO, "cannot probe %s", p->host->name);
    RF_TRY(rf_child_fork(&p->mpirun, rf_mpirun_ending_signal()));
    if (p->mpirun.pid == 0) {
        dup2(output, STDOUT_FILENO);
        rf_mpirun_exec(&(rf_mpirun_job){ .wrapper = question,
                                         .words = (char *[]){ ballast() },
                                         .n_words = 1,
                                         .mpirun_words = job->mpirun_words,
                                         .n_mpirun_words = job->n_mpirun_words,
                                         .hostfile = p->hostfile.path },
                       0, output);
    }
    return RF_OK;
}

static void kill_mpirun(probe *p)
{
    if (p->mpirun.pid <= 0 || p->mpirun.has_ended)
        return;
    kill(p->mpirun.pid, SIGKILL);
    kill(-p->mpirun.pid, SIGKILL); /* with an ssh that still waits */
    waitpid(p->mpirun.pid, NULL, 0);
    rf_mpirun_remove_files(p->mpirun.pid);
}

static void read_answers(const probe *p)
{
    long answers = 0;
    rewind(p->output);
    for (char line[512]; fgets(line, sizeof line, p->output);) {
        const char *answer = strstr(line, ANSWER); /* mpirun may tag it, or quote the question */
        if (answer && sscanf(answer, ANSWER "%127[^`\r\n]", p->host->own_name) == 1)
            answers++;
    }
    p->host->is_lost = !answers;
    if (answers && p->mpirun.has_ended) /* or more may have been on their way */
        p->host->slots = answers;
}

static void end(probe *p)
{
    kill_mpirun(p);
    if (p->output)
        fclose(p->output);
    rf_hostfile_copy_close(&p->hostfile);
    *p = (probe){ 0 };
}

/* Ends the probe if its time has come. */
static void advance(probe *p, double seconds)
{
    rf_child_poll(&p->mpirun);
    p->seconds_left -= seconds;
    if (!p->mpirun.has_ended && p->seconds_left > 0)
        return;
    read_answers(p);
    end(p);
}

rf_status rf_probe_hosts(const rf_prober *prober, rf_host *hosts, size_t count,
                         bool doubts_the_lost)
{
    probe probes[MOST_AT_ONCE] = { 0 }, *const past = probes + MOST_AT_ONCE;
    rf_status status = RF_OK;
    double looked_at = rf_now();
    for (size_t begun = 0, busy = count; status == RF_OK && busy;) {
        double seconds = rf_seconds_awake(&looked_at);
        busy = 0;
        for (probe *p = probes; status == RF_OK && p < past; p++) {
            if (p->host)
                advance(p, seconds);
            if (!p->host && begun < count) {
                p->host = &hosts[begun++];
                p->seconds_left =
                    doubts_the_lost && p->host->is_lost ? PATIENCE_WITH_LOST : prober->patience;
                status = begin(p, prober->job);
            }
            busy += p->host != NULL;
        }
        if (status == RF_OK && busy && !prober->pause(prober->context))
            status = RF_ERR_ABORTED;
    }
    for (probe *p = probes; p < past; p++)
        end(p);
    return status;
}
