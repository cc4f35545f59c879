/* Choosing a port, a pair of GIDs, a partition and an MTU. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "transport/verbs/rdma.h"

#define SUBNET_BITS 64 /* of an InfiniBand GID */

static rf_status check_range(const char *name, int value, int max)
{
    if (value < 0 || value > max)
        return rf_error(RF_ERR_ARGUMENT, "%s must be from 0 to %d, not %d", name, max, value);
    return RF_OK;
}

rf_status rf_rdma_check_options(const rf_rdma_options *options)
{
    RF_TRY(check_range("ib_port", options->port, UINT8_MAX));
    RF_TRY(check_range("gid_index", options->gid_index, UINT8_MAX));
    RF_TRY(check_range("sl", options->service_level, RF_RDMA_MAX_SERVICE_LEVEL));
    RF_TRY(check_range("tclass", options->traffic_class, UINT8_MAX));
    if (options->gid_index && !options->has_gid_index)
        return rf_error(RF_ERR_ARGUMENT, "gid_index is %d, but has_gid_index is not set",
                        options->gid_index);
    if (options->mtu && !rf_rdma_is_mtu(options->mtu))
        return rf_error(RF_ERR_ARGUMENT, "mtu must be " RF_RDMA_MTUS ", not %d", options->mtu);
    if (options->pkey && !rf_rdma_is_pkey(options->pkey))
        return rf_error(RF_ERR_ARGUMENT, "pkey must be " RF_RDMA_PKEYS ", not %#x",
                        (unsigned)options->pkey);
    return RF_OK;
}

/* ---- Addresses ---- */

static bool is_ipv4(const rf_gid *gid)
{
    static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };
    return memcmp(gid->address, mapped, sizeof mapped) == 0;
}

static bool is_link_local(const rf_gid *gid)
{
    const uint8_t *a = gid->address;
    return is_ipv4(gid) ? a[12] == 169 && a[13] == 254 : a[0] == 0xfe && (a[1] & 0xc0) == 0x80;
}

bool rf_gid_is_routable(const rf_gid *gid)
{
    return gid->kind == RF_GID_ROCE_V2 && !is_link_local(gid);
}

static int common_bits(const rf_gid *a, const rf_gid *b)
{
    int bits = 0;
    while (bits < 128 && !((a->address[bits / 8] ^ b->address[bits / 8]) & (0x80 >> bits % 8)))
        bits++;
    return bits;
}

rf_short_text rf_gid_text(const rf_gid *gid)
{
    static const char *const kinds[] = { "InfiniBand", "RoCE v1", "RoCE v2" };
    char address[INET6_ADDRSTRLEN] = "";
    inet_ntop(is_ipv4(gid) ? AF_INET : AF_INET6, gid->address + (is_ipv4(gid) ? 12 : 0), address,
              sizeof address);
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "GID %d (%s, %s)", gid->index, kinds[gid->kind], address);
    return out;
}

rf_short_text rf_rdma_port_text(const rf_rdma_port *port, const rf_gid *gid)
{
    char lid[24] = "";
    if (port->link == RF_LINK_INFINIBAND)
        snprintf(lid, sizeof lid, ", LID %d", port->lid);
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "%s port %d%s%s%.80s", port->device, port->number, lid,
             gid ? ", " : "", gid ? rf_gid_text(gid).text : "");
    return out;
}

/* ---- The port ---- */

typedef struct {
    char text[RF_MESSAGE_SIZE / 2];
} list;

static void append(list *l, const char *separator, const char *item)
{
    size_t used = strlen(l->text);
    snprintf(l->text + used, sizeof l->text - used, "%s%.400s", used ? separator : "", item);
}

static const rf_gid *find_gid(const rf_rdma_port *port, int index)
{
    for (size_t i = 0; i < port->n_gids; i++)
        if (port->gids[i].index == index)
            return &port->gids[i];
    return NULL;
}

/* A table may have a partition twice, and then this is the entry of the full member. */
static const rf_pkey *find_partition(const rf_rdma_port *port, int key)
{
    const rf_pkey *found = NULL;
    for (const rf_pkey *p = port->pkeys; p < port->pkeys + port->n_pkeys; p++)
        if (!((p->key ^ key) & RF_PKEY_PARTITION) && (!found || p->key > found->key))
            found = p;
    return found;
}

static list list_pkeys(const rf_rdma_port *port)
{
    list keys = { "" };
    for (size_t i = 0; i < port->n_pkeys; i++) {
        char key[8];
        snprintf(key, sizeof key, "%#06x", port->pkeys[i].key);
        append(&keys, ", ", key);
    }
    return keys;
}

static rf_status check_partition(const rf_rdma_port *port, int key)
{
    if (!key || find_partition(port, key))
        return RF_OK;
    return rf_error(RF_ERR_UNSUPPORTED, "%s port %d has no partition key %#06x, %s%s", port->device,
                    port->number, (unsigned)key, port->n_pkeys ? "only " : "nor any other",
                    list_pkeys(port).text);
}

static rf_status check_port(const rf_rdma_port *port, const rf_rdma_options *options)
{
    const char *device = port->device;
    if (!port->number)
        return rf_error(RF_ERR_UNSUPPORTED, "%s is %s", device, port->state);
    if (!port->is_active)
        return rf_error(RF_ERR_UNSUPPORTED, "%s port %d is %s%s", device, port->number, port->state,
                        strcmp(port->state, "initializing") ? "" : " (no subnet manager runs)");
    if (port->link == RF_LINK_OTHER)
        return rf_error(RF_ERR_UNSUPPORTED, "%s is neither InfiniBand nor RoCE", device);
    if (port->link == RF_LINK_ROCE && !port->n_gids)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "%s port %d has no GID (its interface needs an address)", device,
                        port->number);
    RF_TRY(check_partition(port, options->pkey));
    if (!options->has_gid_index || find_gid(port, options->gid_index))
        return RF_OK;
    list gids = { "" };
    for (size_t i = 0; i < port->n_gids; i++)
        append(&gids, ", ", rf_gid_text(&port->gids[i]).text);
    return rf_error(RF_ERR_UNSUPPORTED, "%s port %d has no GID %d, only %s", device, port->number,
                    options->gid_index, gids.text);
}

/* Whether other hosts are likely to reach it: a RoCE port with no IP address is seldom in use. */
static bool is_configured(const rf_rdma_port *port)
{
    for (size_t i = 0; i < port->n_gids; i++)
        if (rf_gid_is_routable(&port->gids[i]))
            return true;
    return port->link == RF_LINK_INFINIBAND;
}

static int compare_names(const void *first, const void *second)
{
    const rf_rdma_port *a = first, *b = second;
    int order = strverscmp(a->device, b->device);
    return order ? order : a->number - b->number;
}

/* Names break ties, because hosts list their devices in any order. */
static bool port_is_better(const rf_rdma_port *a, const rf_rdma_port *b)
{
    if (is_configured(a) != is_configured(b))
        return is_configured(a);
    if (a->gbps != b->gbps)
        return a->gbps > b->gbps;
    if (a->link != b->link)
        return a->link == RF_LINK_INFINIBAND;
    return compare_names(a, b) < 0;
}

static rf_status refuse_options(const rf_rdma_ports *ports, const rf_rdma_options *options)
{
    list present = { "" };
    char number[24] = "";
    for (const rf_rdma_port *p = ports->at; p < ports->at + ports->count; p++) {
        append(&present, ", ", p->device);
        snprintf(number, sizeof number, "port %d", p->number);
        if (p->number)
            append(&present, " ", number);
    }
    number[0] = '\0';
    if (options->port)
        snprintf(number, sizeof number, " with a port %d", options->port);
    return rf_error(RF_ERR_UNSUPPORTED, "there is no RDMA device%s%s%s, only %s",
                    options->device ? " " : "", options->device ? options->device : "", number,
                    present.text);
}

static bool is_named(const rf_rdma_port *port, const rf_rdma_options *options)
{
    return (!options->device || strcmp(port->device, options->device) == 0) &&
           (!options->port || !port->number || port->number == options->port);
}

/* Of a port that has passed check_port(). */
static void copy_what_is_allowed(const rf_rdma_port *port, const rf_rdma_options *options,
                                 rf_rdma_port *out)
{
    *out = *port;
    if (options->mtu)
        out->mtu = RF_MIN(out->mtu, options->mtu);
    if (options->has_gid_index) {
        out->gids[0] = *find_gid(port, options->gid_index);
        out->n_gids = 1;
    }
    if (options->pkey) {
        out->pkeys[0] = *find_partition(port, options->pkey);
        out->n_pkeys = 1;
    }
}

rf_status rf_rdma_choose_port(const rf_rdma_ports *ports, const rf_rdma_options *options,
                              rf_rdma_port *out)
{
    if (!ports->count)
        return rf_error(RF_ERR_UNSUPPORTED, "no RDMA device found");
    const rf_rdma_port *best = NULL;
    list problems = { "" };
    for (const rf_rdma_port *p = ports->at; p < ports->at + ports->count; p++) {
        if (!is_named(p, options))
            continue;
        if (check_port(p, options) != RF_OK)
            append(&problems, "; ", rf_error_message());
        else if (!best || port_is_better(p, best))
            best = p;
    }
    if (!best)
        return problems.text[0] ? rf_error(RF_ERR_UNSUPPORTED, "%s", problems.text)
                                : refuse_options(ports, options);
    copy_what_is_allowed(best, options, out);
    return RF_OK;
}

rf_status rf_rdma_choose_equals(const rf_rdma_ports *ports, const rf_rdma_options *options,
                                rf_rdma_ports *out)
{
    const rf_rdma_port *best = &out->at[0];
    RF_TRY(rf_rdma_choose_port(ports, options, &out->at[0]));
    out->count = 1;
    for (const rf_rdma_port *p = ports->at; p < ports->at + ports->count; p++) {
        if (!compare_names(p, best) || !is_named(p, options) || check_port(p, options) != RF_OK)
            continue;
        rf_rdma_port port;
        rf_rdma_path path;
        copy_what_is_allowed(p, options, &port);
        if (is_configured(p) && p->gbps == best->gbps && port.mtu >= best->mtu &&
            rf_rdma_choose_path(best, &port, &path) == RF_OK)
            out->at[out->count++] = port;
    }
    qsort(out->at + 1, out->count - 1, sizeof *out->at, compare_names);
    return RF_OK;
}

/* ---- The path ---- */

/* 0 if the two cannot talk. Routable comes first, then IPv4, then being on one subnet. */
static int pair_merit(const rf_gid *a, const rf_gid *b)
{
    if (a->kind != b->kind || is_ipv4(a) != is_ipv4(b) || is_link_local(a) != is_link_local(b))
        return 0;
    int class = rf_gid_is_routable(a) ? 3 + is_ipv4(a) : 1 + (a->kind == RF_GID_ROCE_V2);
    return class * 256 + common_bits(a, b);
}

/* Orders pairs of equal merit by their addresses alone, and alike from either end. */
static bool comes_first(const rf_gid *a, const rf_gid *b, const rf_rdma_path *other)
{
    const uint8_t *pair[] = { a->address, b->address };
    const uint8_t *rival[] = { other->local->address, other->remote->address };
    size_t size = sizeof a->address;
    int low = memcmp(pair[0], pair[1], size) > 0, rival_low = memcmp(rival[0], rival[1], size) > 0;
    int order = memcmp(pair[low], rival[rival_low], size);
    return (order ? order : memcmp(pair[!low], rival[!rival_low], size)) < 0;
}

/* 0 if the two cannot talk. Full members at both ends come first, then the earliest places in the
 * tables, and then the lowest number: the same from either end. */
static int64_t partition_merit(const rf_pkey *a, const rf_pkey *b)
{
    int64_t full_members = !!(a->key & RF_PKEY_FULL_MEMBER) + !!(b->key & RF_PKEY_FULL_MEMBER);
    int64_t places = a->index + b->index;
    return full_members ? (full_members << 40) - (places << 16) - (a->key & RF_PKEY_PARTITION) : 0;
}

static rf_status choose_partition(const rf_rdma_port *local, const rf_rdma_port *remote,
                                  rf_pkey *out)
{
    int64_t best = 0;
    for (size_t i = 0; i < local->n_pkeys; i++) {
        const rf_pkey *ours = find_partition(local, local->pkeys[i].key);
        const rf_pkey *theirs = find_partition(remote, ours->key);
        if (theirs && partition_merit(ours, theirs) > best)
            *out = *ours, best = partition_merit(ours, theirs);
    }
    if (best || !local->n_pkeys || !remote->n_pkeys)
        return RF_OK;
    return rf_error(RF_ERR_NETWORK,
                    "they share no partition of which either is a full member (with 0x8000 in its "
                    "key); one has %s, and the other %s",
                    list_pkeys(local).text, list_pkeys(remote).text);
}

rf_status rf_rdma_choose_path(const rf_rdma_port *local, const rf_rdma_port *remote,
                              rf_rdma_path *out)
{
    if (local->link != remote->link)
        return rf_error(RF_ERR_NETWORK, "one is on InfiniBand and the other on Ethernet");
    rf_rdma_path path = { .mtu = RF_MIN(local->mtu, remote->mtu) };
    int best = 0;
    for (const rf_gid *a = local->gids; a < local->gids + local->n_gids; a++)
        for (const rf_gid *b = remote->gids; b < remote->gids + remote->n_gids; b++) {
            int merit = pair_merit(a, b);
            if (merit > best || (merit && merit == best && comes_first(a, b, &path)))
                path.local = a, path.remote = b, best = merit;
        }
    if (local->link == RF_LINK_ROCE && !best)
        return rf_error(RF_ERR_NETWORK, "they have no GIDs of one kind");
    if (local->link == RF_LINK_INFINIBAND) {
        if (local->n_gids && remote->n_gids && common_bits(local->gids, remote->gids) < SUBNET_BITS)
            return rf_error(RF_ERR_NETWORK, "they are on different InfiniBand subnets");
        RF_TRY(choose_partition(local, remote, &path.pkey));
        if (!local->needs_gids && !remote->needs_gids)
            path.local = path.remote = NULL;
    }
    *out = path;
    return RF_OK;
}
