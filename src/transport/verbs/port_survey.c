/* Asking libibverbs what this host has. */
#include "transport/verbs/rdma.h"

#ifdef RF_HAVE_VERBS

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <string.h>

#include "transport/topology.h"

/* Both fields have one bit for each value. */
static double nominal_gbps(const struct ibv_port_attr *attr)
{
    static const double lanes[] = { 1, 4, 8, 12, 2 };
    static const double lane_gbps[] = { 2.5, 5, 10, 10, 14, 25, 50, 100 };
    size_t width = (size_t)__builtin_ffs(attr->active_width);
    size_t speed = (size_t)__builtin_ffs(attr->active_speed);
    return width && width <= RF_LENGTH(lanes) && speed ? lanes[width - 1] * lane_gbps[speed - 1]
                                                       : 0;
}

static const char *state_name(enum ibv_port_state state)
{
    switch (state) {
    case IBV_PORT_ACTIVE:
        return "active";
    case IBV_PORT_INIT:
        return "initializing";
    case IBV_PORT_ARMED:
        return "armed";
    default:
        return "down";
    }
}

static void read_gids(struct ibv_context *context, int table_length, rf_rdma_port *port)
{
    table_length = RF_MIN(table_length, UINT8_MAX + 1); /* a queue pair names its GID by a byte */
    for (int index = 0; index < table_length && port->n_gids < RF_RDMA_MAX_GIDS; index++) {
        struct ibv_gid_entry entry;
        if (ibv_query_gid_ex(context, (uint32_t)port->number, (uint32_t)index, &entry, 0) != 0 ||
            !entry.gid.global.interface_id) /* a gap in the table */
            continue;
        if (!port->n_gids && entry.ndev_ifindex)
            if_indextoname(entry.ndev_ifindex, port->interface);
        rf_gid *gid = &port->gids[port->n_gids++];
        gid->index = index;
        gid->kind = entry.gid_type == IBV_GID_TYPE_ROCE_V2   ? RF_GID_ROCE_V2
                    : entry.gid_type == IBV_GID_TYPE_ROCE_V1 ? RF_GID_ROCE_V1
                                                             : RF_GID_INFINIBAND;
        memcpy(gid->address, entry.gid.raw, sizeof gid->address);
    }
}

static void read_pkeys(struct ibv_context *context, int table_length, rf_rdma_port *port)
{
    for (int index = 0; index < table_length && port->n_pkeys < RF_RDMA_MAX_PKEYS; index++) {
        __be16 key;
        if (ibv_query_pkey(context, (uint8_t)port->number, index, &key) == 0 &&
            rf_rdma_is_pkey(ntohs(key))) /* or else a gap in the table */
            port->pkeys[port->n_pkeys++] = (rf_pkey){ (uint16_t)index, ntohs(key) };
    }
}

static void read_port(struct ibv_context *context, rf_rdma_port *port)
{
    struct ibv_port_attr attr;
    int error = ibv_query_port(context, (uint8_t)port->number, &attr);
    snprintf(port->state, sizeof port->state, "%s",
             error ? strerror(error) : state_name(attr.state));
    if (error)
        return;
    port->is_active = attr.state == IBV_PORT_ACTIVE;
    if (context->device->transport_type == IBV_TRANSPORT_IB)
        port->link = attr.link_layer == IBV_LINK_LAYER_ETHERNET ? RF_LINK_ROCE : RF_LINK_INFINIBAND;
    port->lid = attr.lid;
    port->needs_gids = attr.flags & IBV_QPF_GRH_REQUIRED;
    port->mtu = 128 << attr.active_mtu; /* IBV_MTU_256 is 1 */
    port->max_mtu = 128 << attr.max_mtu;
    port->gbps = nominal_gbps(&attr);
    port->max_message = attr.max_msg_sz;
    port->near_cores = rf_cores_near_device(context->device->ibdev_path);
    read_gids(context, attr.gid_tbl_len, port);
    if (port->link == RF_LINK_INFINIBAND)
        read_pkeys(context, attr.pkey_tbl_len, port);
}

static rf_rdma_port *add_port(rf_rdma_ports *ports, struct ibv_device *device, int number)
{
    rf_rdma_port *port = &ports->at[ports->count++];
    snprintf(port->device, sizeof port->device, "%s", ibv_get_device_name(device));
    port->number = number;
    port->link = RF_LINK_OTHER;
    return port;
}

static void read_device(struct ibv_device *device, rf_rdma_ports *ports)
{
    struct ibv_device_attr attr;
    struct ibv_context *context = ibv_open_device(device);
    int error = errno;
    if (context && (error = ibv_query_device(context, &attr)) == 0) {
        for (int i = 1; i <= attr.phys_port_cnt && ports->count < RF_RDMA_MAX_PORTS; i++)
            read_port(context, add_port(ports, device, i));
    } else {
        rf_rdma_port *port = add_port(ports, device, 0);
        snprintf(port->state, sizeof port->state, "not accessible: %s", strerror(error));
    }
    if (context)
        ibv_close_device(context);
}

rf_status rf_rdma_survey(rf_rdma_ports *out)
{
    memset(out, 0, sizeof *out);
    struct ibv_device **devices = ibv_get_device_list(NULL); /* NULL if the kernel lacks RDMA */
    for (size_t i = 0; devices && devices[i] && out->count < RF_RDMA_MAX_PORTS; i++)
        read_device(devices[i], out);
    if (devices)
        ibv_free_device_list(devices);
    return RF_OK;
}

#else

rf_status rf_rdma_survey(rf_rdma_ports *out)
{
    out->count = 0;
    return rf_error(RF_ERR_UNSUPPORTED,
                    "this rankflow was built without libibverbs; install libibverbs-dev or "
                    "rdma-core, and build it again");
}

#endif

rf_status rf_rdma_find_port(const rf_rdma_options *options, rf_rdma_port *out)
{
    rf_rdma_ports ports;
    RF_TRY(rf_rdma_survey(&ports));
    return rf_rdma_choose_port(&ports, options, out);
}
