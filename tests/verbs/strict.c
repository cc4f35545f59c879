/* Makes any device as strict as a small real adapter, and aborts where the adapter would refuse,
 * overrun a queue or lose data. It is linked in between our code and libibverbs, with --wrap.
 * STRICT_INLINE gives the bytes that may go inline, and STRICT_PAIRS may lower max_qp. */
#ifdef RF_HAVE_VERBS
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_REQUESTS 12 /* in a work queue */
#define MAX_COMPLETIONS 200
#define MAX_MESSAGE 65536
#define MAX_PAIRS 64
#define MAX_REGIONS 4096

#define REQUIRE(condition)                                      \
    do {                                                        \
        if (!(condition)) {                                     \
            fprintf(stderr, "strict device: %s\n", #condition); \
            abort();                                            \
        }                                                       \
    } while (0)

typedef struct {
    struct ibv_qp *qp;
    struct ibv_qp_cap cap;
    unsigned sends, sends_freed, receives;
    unsigned signalled[MAX_REQUESTS], n_signalled, n_polled; /* `sends` after each such request */
} pair;

static pair pairs[MAX_PAIRS];
static int completions_left;
static struct {
    struct ibv_mr *mr;
    unsigned access;
} regions[MAX_REGIONS];

static struct ibv_context_ops real;
static int (*real_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);

static int max_pairs(void)
{
    const char *text = getenv("STRICT_PAIRS");
    return text ? (int)strtol(text, NULL, 10) : MAX_PAIRS;
}

static pair *find_pair(uint32_t number)
{
    pair *p = pairs;
    while (p < pairs + MAX_PAIRS && (p->qp ? p->qp->qp_num : 0) != number)
        p++;
    REQUIRE(p < pairs + MAX_PAIRS);
    return p;
}

/* What we send from, or take credits into, no peer may write to. */
static void check_local(const struct ibv_sge *span)
{
    int i = 0;
    while (i < MAX_REGIONS && !(regions[i].mr && regions[i].mr->lkey == span->lkey))
        i++;
    REQUIRE(i < MAX_REGIONS);
    REQUIRE(!(regions[i].access & IBV_ACCESS_REMOTE_WRITE));
    uintptr_t start = (uintptr_t)regions[i].mr->addr;
    REQUIRE(start <= span->addr && span->addr + span->length <= start + regions[i].mr->length);
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    pair *p = find_pair(qp->qp_num);
    REQUIRE(!request->next && request->num_sge <= 1);
    REQUIRE(++p->sends - p->sends_freed <= p->cap.max_send_wr);
    if (request->send_flags & IBV_SEND_SIGNALED)
        p->signalled[p->n_signalled++ % MAX_REQUESTS] = p->sends;
    if (request->num_sge) {
        REQUIRE(request->sg_list->length > 0 && request->sg_list->length <= MAX_MESSAGE);
        if (request->send_flags & IBV_SEND_INLINE)
            REQUIRE(request->sg_list->length <= p->cap.max_inline_data);
        else
            check_local(request->sg_list);
    }
    return real.post_send(qp, request, refused);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    pair *p = find_pair(qp->qp_num);
    REQUIRE(!request->next && ++p->receives <= p->cap.max_recv_wr);
    if (request->num_sge)
        check_local(request->sg_list);
    return real.post_recv(qp, request, refused);
}

/* A place in the send queue is free only once a later request's completion has been polled. */
static int poll_cq(struct ibv_cq *queue, int room, struct ibv_wc *completions)
{
    int count = real.poll_cq(queue, room, completions);
    for (struct ibv_wc *c = completions; c < completions + count; c++) {
        REQUIRE(c->status == IBV_WC_SUCCESS);
        pair *p = find_pair(c->qp_num);
        if (c->opcode & IBV_WC_RECV) {
            p->receives--;
        } else {
            p->sends_freed = p->signalled[p->n_polled++ % MAX_REQUESTS];
            c->byte_len = 0xdeadbeef; /* which only a receive defines */
        }
    }
    return count;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t size)
{
    int error = real_query_port(context, port, attr, size);
    attr->max_msg_sz = MAX_MESSAGE;
    return error;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(ibv_open_device) __real_ibv_open_device, __wrap_ibv_open_device;
__typeof__(ibv_query_device) __real_ibv_query_device, __wrap_ibv_query_device;
__typeof__(ibv_create_cq) __real_ibv_create_cq, __wrap_ibv_create_cq;
__typeof__(ibv_create_qp) __real_ibv_create_qp, __wrap_ibv_create_qp;
__typeof__(ibv_destroy_qp) __real_ibv_destroy_qp, __wrap_ibv_destroy_qp;
__typeof__(ibv_reg_mr_iova2) __real_ibv_reg_mr_iova2, __wrap_ibv_reg_mr_iova2;
__typeof__(ibv_dereg_mr) __real_ibv_dereg_mr, __wrap_ibv_dereg_mr;
__typeof__(ibv_dealloc_pd) __real_ibv_dealloc_pd, __wrap_ibv_dealloc_pd;

struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = __real_ibv_open_device(device);
    REQUIRE(context);
    real = context->ops;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.poll_cq = poll_cq;
    real_query_port = verbs_get_ctx(context)->query_port;
    verbs_get_ctx(context)->query_port = query_port;
    return context;
}

int __wrap_ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    int error = __real_ibv_query_device(context, attr);
    attr->max_qp = max_pairs();
    attr->max_qp_wr = MAX_REQUESTS;
    attr->max_cqe = MAX_COMPLETIONS;
    return error;
}

struct ibv_cq *__wrap_ibv_create_cq(struct ibv_context *context, int size, void *user,
                                    struct ibv_comp_channel *channel, int vector)
{
    REQUIRE(size <= MAX_COMPLETIONS && vector < context->num_comp_vectors);
    completions_left = size;
    return __real_ibv_create_cq(context, size, user, channel, vector);
}

struct ibv_qp *__wrap_ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *attr)
{
    const char *max_inline = getenv("STRICT_INLINE");
    REQUIRE(max_inline);
    struct ibv_qp_cap asked = attr->cap;
    if (asked.max_inline_data > strtoul(max_inline, NULL, 10)) {
        errno = EINVAL;
        return NULL;
    }
    REQUIRE(asked.max_send_wr <= MAX_REQUESTS && asked.max_recv_wr <= MAX_REQUESTS);
    completions_left -= (int)(asked.max_send_wr + asked.max_recv_wr); /* if all were flushed */
    REQUIRE(completions_left >= 0);
    pair *p = find_pair(0);
    if (p - pairs >= max_pairs()) {
        errno = ENOMEM;
        return NULL;
    }
    *p = (pair){ .qp = __real_ibv_create_qp(domain, attr), .cap = asked };
    attr->cap = asked;
    return p->qp;
}

int __wrap_ibv_destroy_qp(struct ibv_qp *qp)
{
    pair *p = find_pair(qp->qp_num);
    completions_left += (int)(p->cap.max_send_wr + p->cap.max_recv_wr);
    p->qp = NULL;
    return __real_ibv_destroy_qp(qp);
}

struct ibv_mr *__wrap_ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t bytes,
                                       uint64_t iova, unsigned access)
{
    REQUIRE(bytes > 0 && ibv_is_fork_initialized() != IBV_FORK_DISABLED);
    REQUIRE(!(access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)));
    int i = 0;
    while (i < MAX_REGIONS && regions[i].mr)
        i++;
    REQUIRE(i < MAX_REGIONS);
    regions[i].access = access;
    return regions[i].mr = __real_ibv_reg_mr_iova2(domain, start, bytes, iova, access);
}

int __wrap_ibv_dereg_mr(struct ibv_mr *mr)
{
    for (int i = 0; i < MAX_REGIONS; i++)
        if (regions[i].mr == mr)
            regions[i].mr = NULL;
    return __real_ibv_dereg_mr(mr);
}

/* The kernel refuses while any region or queue pair is left. */
int __wrap_ibv_dealloc_pd(struct ibv_pd *domain)
{
    REQUIRE(__real_ibv_dealloc_pd(domain) == 0);
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#endif
