#include "tools/doctor/json.h"
#include "tools/doctor/machine.h"

static void add_limit(FILE *stream, const char *name, size_t bytes)
{
    if (bytes == RF_UNLIMITED)
        fprintf(stream, ", \"%s\": null", name);
    else
        fprintf(stream, ", \"%s\": %zu", name, bytes);
}

static void write_port(FILE *stream, const rf_rdma_port *port)
{
    fputs("\n      {\"device\": ", stream);
    rf_write_json_string(stream, port->device);
    fprintf(stream, ", \"port\": %d", port->number);
    rf_json_add_text(stream, "state", port->state);
    rf_json_add_text(stream, "link_layer", rf_link_layer_name(port->link));
    rf_json_add_text(stream, "interface", port->interface);
    fprintf(stream, ", \"lid\": %d, \"mtu\": %d, \"max_mtu\": %d, \"gbps\": %g, \"gids\": [",
            port->lid, port->mtu, port->max_mtu, port->gbps);
    for (size_t i = 0; i < port->n_gids; i++) {
        fputs(i ? ", " : "", stream);
        rf_write_json_string(stream, rf_gid_text(&port->gids[i]).text);
    }
    fputs("]}", stream);
}

void rf_machines_write_json(FILE *stream, const rf_machines *machines)
{
    fputc('[', stream);
    for (int rank = 0; rank < machines->count; rank++) {
        const rf_machine *m = &machines->at[rank];
        fprintf(stream, "%s\n    {\"rank\": %d", rank ? "," : "", rank);
        rf_json_add_text(stream, "host", m->host);
        rf_json_add_text(stream, "rankflow", m->version.text);
        rf_json_add_text(stream, "system", m->system.text);
        rf_json_add_text(stream, "cpu", m->cpu.text);
        rf_json_add_text(stream, "cores", rf_cores_text(&m->cores).text);
        rf_json_add_text(stream, "usable_cores", rf_cores_text(&m->usable_cores).text);
        rf_json_add_text(stream, "mpi", m->mpi.text);
        rf_json_add_text(stream, "mpi_thread_level", rf_thread_level_name(m->mpi_thread_level));
        rf_json_add_text(stream, "blas", m->blas.text);
        rf_json_add_text(stream, "hdf5", m->hdf5.text);
        add_limit(stream, "locked_memory_bytes", m->locked_memory);
        add_limit(stream, "shared_memory_bytes", m->shared_memory);
        add_limit(stream, "free_shared_memory_bytes", m->free_shared_memory);
        fprintf(stream, ", \"built_with_verbs\": %s, \"rdma_ports\": [",
                m->has_verbs ? "true" : "false");
        for (size_t i = 0; i < m->ports.count; i++) {
            fputs(i ? "," : "", stream);
            write_port(stream, &m->ports.at[i]);
        }
        fputs("]}", stream);
    }
    fputs("\n  ]", stream);
}
