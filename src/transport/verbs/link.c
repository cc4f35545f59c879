#ifdef RF_HAVE_VERBS
#include "transport/verbs/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

#define MAX_INLINE 220 /* with its headers, fills four cache lines of a ConnectX's queue */
#define RETRIES 6      /* to Soft-RoCE, 7 means for ever */

/* A request's id. A failed completion has nothing else that says what failed. */
typedef union {
    uint64_t number;
    struct {
        uint32_t count; /* of a send, the lane's `posted` after it; of a receive, its slot */
        unsigned peer : 30, lane : 1, receives : 1;
    };
} request_id;

static uint64_t name_request(const rf_verbs_link *link, unsigned lane, bool receives,
                             uint32_t count)
{
    request_id id = { .count = count,
                      .peer = (unsigned)link->peer & 0x3fffffff,
                      .lane = lane & 1,
                      .receives = receives };
    return id.number;
}

static rf_status post_receive(rf_verbs_link *link, unsigned lane, uint32_t slot)
{
    struct ibv_sge span = { (uintptr_t)&link->incoming[slot], sizeof(rf_credit),
                            link->region->keys->lkey };
    struct ibv_recv_wr *refused, request = {
        .wr_id = name_request(link, lane, true, slot),
        .sg_list = &span,
        .num_sge = lane == RF_CREDIT_LANE, /* a write brings its own address */
    };
    int error = ibv_post_recv(link->lanes[lane].pair, &request, &refused);
    return error ? rf_error(RF_ERR_NETWORK, "cannot post a receive: %s", strerror(error)) : RF_OK;
}

/* ---- Connecting ---- */

static rf_status modify(struct ibv_qp *pair, struct ibv_qp_attr *attr, int fields,
                        const char *doing)
{
    int error = ibv_modify_qp(pair, attr, IBV_QP_STATE | fields);
    return error ? rf_verbs_error(error, doing, 0) : RF_OK;
}

/* No query tells how much a device takes inline, so we ask for less until it agrees. */
static rf_status create_pair(rf_lane *lane, rf_verbs_device *device, uint32_t max_inline)
{
    for (;; max_inline /= 2) {
        struct ibv_qp_init_attr attr = {
            .send_cq = device->completions,
            .recv_cq = device->completions,
            .cap = { .max_send_wr = device->depth,
                     .max_recv_wr = device->depth,
                     .max_send_sge = 1,
                     .max_recv_sge = 1,
                     .max_inline_data = max_inline },
            .qp_type = IBV_QPT_RC,
        };
        lane->pair = ibv_create_qp(device->domain, &attr);
        lane->max_inline = RF_MIN(max_inline, attr.cap.max_inline_data);
        device->n_pairs += lane->pair != NULL;
        if (lane->pair)
            return RF_OK;
        if (!max_inline)
            return rf_verbs_pair_error(device, errno);
    }
}

static rf_status create_lane(rf_verbs_link *link, rf_verbs_device *device,
                             const rf_link_route *route, unsigned lane)
{
    bool is_data = lane == RF_DATA_LANE;
    RF_TRY(create_pair(&link->lanes[lane], device, is_data ? MAX_INLINE : sizeof(rf_credit)));
    struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
                                .pkey_index = route->path.pkey.index,
                                .port_num = (uint8_t)device->port.number,
                                .qp_access_flags = is_data ? IBV_ACCESS_REMOTE_WRITE : 0 };
    RF_TRY(modify(link->lanes[lane].pair, &attr,
                  IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "set up a queue pair"));
    for (uint32_t slot = 0; slot < link->depth; slot++)
        RF_TRY(post_receive(link, lane, slot));
    return RF_OK;
}

rf_status rf_link_create(rf_verbs_link *link, rf_verbs_device *device, rf_verbs_memory *memory,
                         int peer, const rf_link_route *route)
{
    /* A packet left over from an earlier job must not fit into this one's sequence. */
    uint32_t first_packet = (uint32_t)((uint64_t)(rf_now() * 1e9) & 0xffffff);
    *link = (rf_verbs_link){ .peer = peer, .depth = device->depth, .first_packet = first_packet };
    size_t bytes = 2 * sizeof(rf_credit) * link->depth;
    link->incoming = rf_alloc_buffer(bytes);
    if (!link->incoming)
        return RF_ERR_MEMORY;
    link->outgoing = link->incoming + link->depth;
    RF_TRY(rf_verbs_claim(memory, link->incoming, bytes, IBV_ACCESS_LOCAL_WRITE, &link->region));
    RF_TRY(rf_verbs_register(memory, link->region));
    for (unsigned lane = 0; lane < RF_N_LANES; lane++)
        RF_TRY(create_lane(link, device, route, lane));
    return RF_OK;
}

rf_link_address rf_link_address_of(const rf_verbs_link *link)
{
    rf_link_address address = { .first_packet = link->first_packet, .depth = link->depth };
    for (unsigned lane = 0; lane < RF_N_LANES; lane++)
        address.pairs[lane] = link->lanes[lane].pair->qp_num;
    return address;
}

static struct ibv_ah_attr describe_way(const rf_verbs_device *device, const rf_link_route *route)
{
    struct ibv_ah_attr way = { .dlid = (uint16_t)route->remote->lid,
                               .sl = (uint8_t)route->service_level,
                               .port_num = (uint8_t)device->port.number };
    if (route->path.local) {
        way.is_global = 1;
        way.grh.sgid_index = (uint8_t)route->path.local->index;
        way.grh.hop_limit = 64;
        way.grh.traffic_class = (uint8_t)route->traffic_class;
        memcpy(way.grh.dgid.raw, route->path.remote->address, sizeof way.grh.dgid.raw);
    }
    return way;
}

/* A try lasts 4.096 us times 2 to this power, and a device may take up to four times as long. */
static uint8_t timeout_exponent(double patience)
{
    double exponent = floor(log2(patience / (4 * (RETRIES + 1) * 4.096e-6)));
    return (uint8_t)fmin(fmax(exponent, 14), 20); /* from 67 ms to 4.3 s */
}

rf_status rf_link_connect(rf_verbs_link *link, const rf_verbs_device *device,
                          const rf_link_route *route, const rf_link_address *remote)
{
    for (unsigned lane = 0; lane < RF_N_LANES; lane++) {
        struct ibv_qp_attr attr = {
            .qp_state = IBV_QPS_RTR,
            .ah_attr = describe_way(device, route),
            .path_mtu = (enum ibv_mtu)__builtin_ctz((unsigned)route->path.mtu / 128),
            .dest_qp_num = remote->pairs[lane],
            .rq_psn = remote->first_packet,
            .max_dest_rd_atomic = 1,
            .min_rnr_timer = 12, /* 0.64 ms */
            .sq_psn = link->first_packet,
            .max_rd_atomic = 1,
            .timeout = timeout_exponent(route->patience),
            .retry_cnt = RETRIES,
            .rnr_retry = RETRIES,
        };
        RF_TRY(modify(link->lanes[lane].pair, &attr,
                      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                      "resolve the address"));
        attr.qp_state = IBV_QPS_RTS;
        RF_TRY(modify(link->lanes[lane].pair, &attr,
                      IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                          IBV_QP_RNR_RETRY,
                      "make a queue pair ready to send"));
    }
    return RF_OK;
}

void rf_link_take_tokens(rf_verbs_link *link, const rf_link_address *remote)
{
    for (unsigned lane = 0; lane < RF_N_LANES; lane++)
        link->lanes[lane].tokens = remote->depth;
}

void rf_link_destroy(rf_verbs_link *link, rf_verbs_device *device, rf_verbs_memory *memory)
{
    for (unsigned lane = 0; lane < RF_N_LANES && link->lanes[lane].pair; lane++) {
        ibv_destroy_qp(link->lanes[lane].pair);
        device->n_pairs--;
    }
    rf_verbs_unclaim(memory, link->region);
    free(link->incoming);
    *link = (rf_verbs_link){ 0 };
}

/* ---- Sending ---- */

static bool has_room(const rf_verbs_link *link, const rf_lane *lane)
{
    return lane->tokens && lane->posted - lane->retired < link->depth;
}

static bool owes_half(const rf_verbs_link *link, unsigned lane)
{
    return link->lanes[lane].owed >= link->depth / 2;
}

bool rf_link_can_write(const rf_verbs_link *link)
{
    return has_room(link, &link->lanes[RF_DATA_LANE]);
}

/* The last token is kept for returning the peer's, or both ends could run out for good. */
bool rf_link_can_credit(const rf_verbs_link *link)
{
    const rf_lane *lane = &link->lanes[RF_CREDIT_LANE];
    return has_room(link, lane) && (lane->tokens > 1 || owes_half(link, RF_CREDIT_LANE));
}

bool rf_link_owes_tokens(const rf_verbs_link *link)
{
    return owes_half(link, RF_DATA_LANE) || owes_half(link, RF_CREDIT_LANE);
}

static rf_status post_send(rf_verbs_link *link, unsigned which, struct ibv_send_wr *request,
                           bool signal)
{
    rf_lane *lane = &link->lanes[which];
    lane->tokens--;
    request->wr_id = name_request(link, which, false, ++lane->posted);
    if (signal || lane->posted - lane->signalled >= link->depth / 2) {
        request->send_flags |= IBV_SEND_SIGNALED;
        lane->signalled = lane->posted;
    }
    struct ibv_send_wr *refused;
    int error = ibv_post_send(lane->pair, request, &refused);
    return error ? rf_error(RF_ERR_NETWORK, "cannot post a send: %s", strerror(error)) : RF_OK;
}

rf_status rf_link_post_write(rf_verbs_link *link, const rf_link_write *write)
{
    struct ibv_sge span = { (uintptr_t)write->data, write->bytes,
                            write->region ? write->region->keys->lkey : 0 };
    struct ibv_send_wr request = {
        .sg_list = &span,
        .num_sge = write->bytes > 0, /* some devices read a length of 0 as 2 GiB */
        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
        .send_flags = write->bytes && !write->region ? IBV_SEND_INLINE : 0,
        .imm_data = htonl(write->immediate),
        .wr.rdma = { write->address, write->key },
    };
    return post_send(link, RF_DATA_LANE, &request, write->signal);
}

rf_status rf_link_post_credit(rf_verbs_link *link, rf_credit credit)
{
    for (unsigned lane = 0; lane < RF_N_LANES; lane++) {
        credit.tokens[lane] = (uint16_t)link->lanes[lane].owed;
        link->lanes[lane].owed = 0;
    }
    const rf_lane *lane = &link->lanes[RF_CREDIT_LANE];
    rf_credit *slot = &link->outgoing[lane->posted % link->depth];
    *slot = credit;
    struct ibv_sge span = { (uintptr_t)slot, sizeof credit, link->region->keys->lkey };
    struct ibv_send_wr request = {
        .sg_list = &span,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = sizeof credit <= lane->max_inline ? IBV_SEND_INLINE : 0,
    };
    return post_send(link, RF_CREDIT_LANE, &request, false);
}

/* ---- Completions ---- */

int rf_link_peer_of(const struct ibv_wc *completion)
{
    return (int)(request_id){ completion->wr_id }.peer;
}

static rf_status refuse_completion(const struct ibv_wc *completion, request_id id)
{
    const char *meaning = "";
    if (completion->status == IBV_WC_RETRY_EXC_ERR)
        meaning = "; the peer has died, or packets do not reach it";
    if (completion->status == IBV_WC_WR_FLUSH_ERR)
        meaning = "; the connection has been shut down";
    return rf_error(RF_ERR_NETWORK, "%s %s ended with \"%s\" (status %d, vendor code %#x)%s",
                    id.receives ? "receiving" : "sending",
                    id.lane == RF_DATA_LANE ? "data" : "a credit",
                    ibv_wc_status_str(completion->status), (int)completion->status,
                    completion->vendor_err, meaning);
}

rf_status rf_link_complete(rf_verbs_link *link, const struct ibv_wc *completion, rf_link_event *out)
{
    request_id id = { completion->wr_id };
    if (completion->status != IBV_WC_SUCCESS)
        return refuse_completion(completion, id);
    if (!id.receives) {
        link->lanes[id.lane].retired = id.count;
        out->kind = RF_LINK_SENT;
        return RF_OK;
    }
    if (id.lane == RF_DATA_LANE) {
        *out = (rf_link_event){ RF_LINK_WRITTEN, completion->byte_len,
                                .immediate = ntohl(completion->imm_data) };
    } else {
        *out = (rf_link_event){ RF_LINK_CREDITED, .credit = link->incoming[id.count] };
        for (unsigned lane = 0; lane < RF_N_LANES; lane++)
            link->lanes[lane].tokens += out->credit.tokens[lane];
    }
    link->lanes[id.lane].owed++;
    return post_receive(link, id.lane, id.count);
}

#endif
