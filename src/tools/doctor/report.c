#include <string.h>

#include "base/text.h"
#include "tools/doctor/doctor.h"

#define NAME_COLUMNS 16
#define MAX_HOSTS_NAMED 8

static void write_fact(FILE *stream, const char *name, const char *text)
{
    fprintf(stream, "  %-*s", NAME_COLUMNS, name);
    rf_write_plain_text(stream, text);
    fputc('\n', stream);
}

static rf_short_text limit_text(size_t bytes)
{
    return bytes == RF_UNLIMITED ? (rf_short_text){ "unlimited" } : rf_bytes_text(bytes);
}

static const rf_rdma_port *find_port(const rf_rdma_ports *ports, const rf_rdma_port *port)
{
    for (const rf_rdma_port *p = ports->at; p < ports->at + ports->count; p++)
        if (p->number == port->number && strcmp(p->device, port->device) == 0)
            return p;
    return NULL;
}

/* `chosen` is the same port as ranks would use it, or NULL if they would not. */
static void write_port(FILE *stream, const rf_rdma_port *port, const rf_rdma_port *chosen)
{
    char text[RF_MESSAGE_SIZE];
    if (port->number)
        snprintf(text, sizeof text, "%s: %s, %s%s%s, %g Gb/s, MTU %d of %d%s",
                 rf_rdma_port_text(port, NULL).text, port->state, rf_link_layer_name(port->link),
                 port->interface[0] ? " on " : "", port->interface, port->gbps, port->mtu,
                 port->max_mtu, chosen ? " (chosen)" : "");
    else
        snprintf(text, sizeof text, "%s: %s", port->device, port->state);
    write_fact(stream, "RDMA", text);
    rf_rdma_path path = { 0 };
    if (chosen)
        (void)rf_rdma_choose_path(chosen, chosen, &path);
    for (const rf_gid *gid = port->gids; gid < port->gids + port->n_gids; gid++)
        fprintf(stream, "  %*s  %s%s\n", NAME_COLUMNS, "", rf_gid_text(gid).text,
                path.local && path.local->index == gid->index ? " (chosen)" : "");
}

static void write_card(FILE *stream, const rf_gpu_survey *seen, int index)
{
    const rf_gpu_info *card = &seen->at[index];
    fprintf(stream, "  %-*s%d: ", NAME_COLUMNS, "GPU", index);
    rf_write_plain_text(stream, card->name);
    fprintf(stream, ", %s, %s", rf_bytes_text(card->memory).text, card->id);
    const char *before = ", peer access to ";
    for (int other = 0; other < seen->count; other++) {
        if (card->peers >> other & 1) {
            fprintf(stream, "%s%d", before, other);
            before = ",";
        }
    }
    fputs(seen->count > 1 && !card->peers ? ", no peer access\n" : "\n", stream);
}

/* A batch system may show each rank other cards, so the one that it takes is named by its id. */
static void write_gpus(FILE *stream, const rf_machines *machines, int first)
{
    const rf_machine_gpus *gpus = &machines->at[first].gpus;
    if (gpus->software.text[0])
        write_fact(stream, "GPU software", gpus->software.text);
    if (gpus->failure[0])
        write_fact(stream, "GPU", gpus->failure);
    for (int i = 0; i < gpus->seen.count; i++)
        write_card(stream, &gpus->seen, i);
    for (int rank = first; rank < machines->count; rank++) {
        const rf_machine_gpus *own = &machines->at[rank].gpus;
        if (own->takes_one && rf_machines_share_host(machines, first, rank))
            fprintf(stream, "  %*srank %d sees %d, and takes %s\n", NAME_COLUMNS, "", rank,
                    own->seen.count, rf_gpu_survey_taken(&own->seen)->id);
    }
}

/* Its first rank speaks for a host. Where others differ, that is among the problems. */
static void write_host(FILE *stream, const rf_diagnosis *d, int first)
{
    const rf_machine *m = &d->machines.at[first];
    char text[RF_MESSAGE_SIZE];
    rf_write_plain_text(stream, m->host);
    fputc('\n', stream);
    write_fact(stream, "rankflow", m->version.text);
    write_fact(stream, "System", m->system.text);
    write_fact(stream, "CPU", m->cpu.text);
    for (int rank = first; rank < d->machines.count; rank++)
        if (rf_machines_share_host(&d->machines, first, rank))
            fprintf(stream, "  %-*srank %d on cores %s of %s\n", NAME_COLUMNS,
                    rank == first ? "Binding" : "", rank,
                    rf_cores_text(&d->machines.at[rank].cores).text,
                    rf_cores_text(&d->machines.at[rank].usable_cores).text);
    snprintf(text, sizeof text, "%s, %s", m->mpi.text, rf_thread_level_name(m->mpi_thread_level));
    write_fact(stream, "MPI", text);
    write_fact(stream, "BLAS", m->blas.text);
    write_fact(stream, "HDF5", m->hdf5.text);
    snprintf(text, sizeof text, "%s, of which %s free", limit_text(m->shared_memory).text,
             limit_text(m->free_shared_memory).text);
    write_fact(stream, "Shared memory", text);
    write_fact(stream, "Locked memory", limit_text(m->locked_memory).text);
    write_gpus(stream, &d->machines, first);
    for (const rf_interface *i = m->interfaces.at; i < m->interfaces.at + m->interfaces.count;
         i++) {
        snprintf(text, sizeof text, "%.15s: %s, MTU %d", i->name, rf_interface_address(i).text,
                 i->mtu);
        write_fact(stream, "Interface", text);
    }

    rf_rdma_ports chosen;
    if (rf_rdma_choose_equals(&m->ports, &d->rdma, &chosen) != RF_OK)
        chosen.count = 0;
    if (!m->ports.count)
        write_fact(stream, "RDMA", m->has_verbs ? "no device" : "built without libibverbs");
    for (size_t i = 0; i < m->ports.count; i++)
        write_port(stream, &m->ports.at[i], find_port(&chosen, &m->ports.at[i]));
    fputc('\n', stream);
}

/* "ranks 0-3,6 (node1, node2)". */
static void write_ranks(FILE *stream, const rf_machines *machines, const bool *ranks)
{
    int count = 0, hosts = 0;
    for (int rank = 0; rank < machines->count; rank++)
        count += ranks[rank];
    const char *before = count == 1 ? "rank " : "ranks ";
    for (int first = 0, last = 0; first < machines->count; first = ++last) {
        if (!ranks[first])
            continue;
        while (last + 1 < machines->count && ranks[last + 1])
            last++;
        fprintf(stream, last > first ? "%s%d-%d" : "%s%d", before, first, last);
        before = ",";
    }
    for (int rank = 0; rank < machines->count && hosts <= MAX_HOSTS_NAMED; rank++) {
        bool is_new = ranks[rank];
        for (int earlier = machines->at[rank].first_on_host; is_new && earlier < rank; earlier++)
            is_new = !ranks[earlier] || !rf_machines_share_host(machines, earlier, rank);
        if (is_new) {
            fputs(hosts ? ", " : " (", stream);
            rf_write_plain_text(stream,
                                hosts++ < MAX_HOSTS_NAMED ? machines->at[rank].host : "...");
        }
    }
    fputc(')', stream);
}

void rf_diagnosis_write_text(FILE *stream, const rf_diagnosis *d)
{
    for (int rank = 0; !d->knows_only_hosts && rank < d->machines.count; rank++)
        if (d->machines.at[rank].first_on_host == rank)
            write_host(stream, d, rank);
    for (const rf_problem *p = d->problems.at; p && p < d->problems.at + d->problems.count; p++) {
        fprintf(stream, "Problem %s, on ", p->id);
        write_ranks(stream, &d->machines, p->ranks);
        fputc('\n', stream);
        write_fact(stream, "Found", p->text);
        write_fact(stream, "Remedy", p->remedy);
        fputc('\n', stream);
    }
    if (d->problems.count)
        fprintf(stream, "%zu problem%s found.\n", d->problems.count,
                d->problems.count == 1 ? "" : "s");
    else
        fputs("No problems found.\n", stream);
}

static json_t *problem_json(const rf_problem *problem, int n_ranks)
{
    json_t *ranks = json_array();
    for (int rank = 0; rank < n_ranks; rank++)
        if (problem->ranks[rank])
            rf_json_append(&ranks, json_integer(rank));
    return json_pack("{ss so so so}", "id", problem->id, "ranks", ranks, "problem",
                     rf_json_text(problem->text), "remedy", rf_json_text(problem->remedy));
}

json_t *rf_diagnosis_json(const rf_diagnosis *d)
{
    json_t *machines = d->knows_only_hosts ? json_array() : rf_machines_json(&d->machines);
    json_t *problems = json_array();
    for (size_t i = 0; i < d->problems.count; i++)
        rf_json_append(&problems, problem_json(&d->problems.at[i], d->machines.count));
    return json_pack("{so so sb}", "machines", machines, "problems", problems, "passed",
                     d->problems.count == 0);
}
