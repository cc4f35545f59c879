#include "tools/doctor/machine.h"

static json_t *limit_json(size_t bytes)
{
    return bytes == RF_UNLIMITED ? json_null() : rf_json_size(bytes);
}

static json_t *port_json(const rf_rdma_port *port, const char *firmware)
{
    json_t *out = json_object(), *gids = json_array();
    rf_json_set(&out, "device", rf_json_text(port->device));
    rf_json_set(&out, "firmware", rf_json_text(*firmware ? firmware : NULL));
    rf_json_set(&out, "port", json_integer(port->number));
    rf_json_set(&out, "state", rf_json_text(port->state));
    rf_json_set(&out, "link_layer", rf_json_text(rf_link_layer_name(port->link)));
    rf_json_set(&out, "interface", rf_json_text(port->interface));
    rf_json_set(&out, "lid", json_integer(port->lid));
    rf_json_set(&out, "mtu", json_integer(port->mtu));
    rf_json_set(&out, "max_mtu", json_integer(port->max_mtu));
    rf_json_set(&out, "gbps", rf_json_number(port->gbps));
    for (size_t i = 0; i < port->n_gids; i++)
        rf_json_append(&gids, rf_json_text(rf_gid_text(&port->gids[i]).text));
    rf_json_set(&out, "gids", gids);
    return out;
}

static json_t *interfaces_json(const rf_interfaces *interfaces)
{
    json_t *out = json_array();
    for (const rf_interface *i = interfaces->at; i < interfaces->at + interfaces->count; i++)
        rf_json_append(&out, json_pack("{so ss si}", "name", rf_json_text(i->name), "address",
                                       rf_interface_address(i).text, "mtu", i->mtu));
    return out;
}

static json_t *card_json(const rf_gpu_survey *seen, const rf_gpu_info *card)
{
    json_t *peers = json_array();
    for (int other = 0; other < seen->count; other++)
        if (card->peers >> other & 1)
            rf_json_append(&peers, json_integer(other));
    return json_pack("{so so so so}", "name", rf_json_text(card->name), "id",
                     rf_json_text(card->id), "memory_bytes", rf_json_size(card->memory), "peers",
                     peers);
}

static json_t *gpus_json(const rf_machine_gpus *gpus)
{
    json_t *out = json_object(), *cards = json_array();
    for (int i = 0; i < gpus->seen.count; i++)
        rf_json_append(&cards, card_json(&gpus->seen, &gpus->seen.at[i]));
    rf_json_set(&out, "device", rf_json_text(gpus->device));
    rf_json_set(&out, "software",
                rf_json_text(gpus->software.text[0] ? gpus->software.text : NULL));
    rf_json_set(&out, "cards", cards);
    rf_json_set(&out, "takes", gpus->takes_one ? json_integer(gpus->seen.taken) : json_null());
    rf_json_set(&out, "failure", rf_json_text(gpus->failure[0] ? gpus->failure : NULL));
    return out;
}

static json_t *machine_json(int rank, const rf_machine *m)
{
    json_t *out = json_object(), *ports = json_array();
    rf_json_set(&out, "rank", json_integer(rank));
    rf_json_set(&out, "host", rf_json_text(m->host));
    rf_json_set(&out, "rankflow", rf_json_text(m->version.text));
    rf_json_set(&out, "system", rf_json_text(m->system.text));
    rf_json_set(&out, "cpu", rf_json_text(m->cpu.text));
    rf_json_set(&out, "cores", rf_json_text(rf_cores_text(&m->cores).text));
    rf_json_set(&out, "usable_cores", rf_json_text(rf_cores_text(&m->usable_cores).text));
    rf_json_set(&out, "mpi", rf_json_text(m->mpi.text));
    rf_json_set(&out, "mpi_thread_level", rf_json_text(rf_thread_level_name(m->mpi_thread_level)));
    rf_json_set(&out, "blas", rf_json_text(m->blas.text));
    rf_json_set(&out, "hdf5", rf_json_text(m->hdf5.text));
    rf_json_set(&out, "locked_memory_bytes", limit_json(m->locked_memory));
    rf_json_set(&out, "shared_memory_bytes", limit_json(m->shared_memory));
    rf_json_set(&out, "free_shared_memory_bytes", limit_json(m->free_shared_memory));
    rf_json_set(&out, "interfaces", interfaces_json(&m->interfaces));
    rf_json_set(&out, "built_with_verbs", json_boolean(m->has_verbs));
    for (size_t i = 0; i < m->ports.count; i++)
        rf_json_append(&ports, port_json(&m->ports.at[i], m->firmware[i].text));
    rf_json_set(&out, "rdma_ports", ports);
    if (m->gpus.device[0])
        rf_json_set(&out, "gpus", gpus_json(&m->gpus));
    return out;
}

json_t *rf_machines_json(const rf_machines *machines)
{
    json_t *out = json_array();
    for (int rank = 0; rank < machines->count; rank++)
        rf_json_append(&out, machine_json(rank, &machines->at[rank]));
    return out;
}
