/* What RDMA hardware a host has, and which of it to use. The structs are plain bytes, which ranks
 * can exchange. Only rf_rdma_survey() looks at the machine; the choices are pure functions. */
#ifndef RF_TRANSPORT_VERBS_RDMA_H
#define RF_TRANSPORT_VERBS_RDMA_H

#include <sched.h>

#include "base/text.h"

#define RF_RDMA_MAX_PORTS 32 /* a survey leaves out any more */
#define RF_RDMA_MAX_GIDS 32
#define RF_RDMA_MAX_PKEYS 32
#define RF_RDMA_MAX_SERVICE_LEVEL 15
#define RF_RDMA_MTUS "256, 512, 1024, 2048 or 4096"

static inline bool rf_rdma_is_mtu(int bytes)
{
    return bytes >= 256 && bytes <= 4096 && !(bytes & (bytes - 1));
}

/* A partition key is the partition's number, and a bit for its membership. Two ports of a partition
 * can talk unless both are limited members. */
#define RF_PKEY_PARTITION 0x7fff
#define RF_PKEY_FULL_MEMBER 0x8000
#define RF_RDMA_PKEYS "a partition key from 0x1 to 0x7fff, or 0x8001 to 0xffff"

static inline bool rf_rdma_is_pkey(int64_t key)
{
    return key > 0 && key <= UINT16_MAX && (key & RF_PKEY_PARTITION);
}

/* The user's wishes. Zeroed, it leaves everything to us. */
typedef struct rf_rdma_options {
    const char *device;
    int port;
    bool has_gid_index;
    int gid_index;
    int service_level, traffic_class;
    int mtu;  /* the most to use, in bytes */
    int pkey; /* with or without the bit for membership */
} rf_rdma_options;

/* Refuses values that no device takes. */
rf_status rf_rdma_check_options(const rf_rdma_options *options);

typedef enum rf_gid_kind {
    RF_GID_INFINIBAND,
    RF_GID_ROCE_V1,
    RF_GID_ROCE_V2,
} rf_gid_kind;

typedef struct rf_gid {
    int index; /* in the port's table */
    rf_gid_kind kind;
    uint8_t address[16];
} rf_gid;

typedef struct rf_pkey {
    uint16_t index; /* in the port's table */
    uint16_t key;
} rf_pkey;

typedef enum rf_link_layer {
    RF_LINK_INFINIBAND,
    RF_LINK_ROCE,
    RF_LINK_OTHER, /* iWARP, EFA and the like, which lack what we need */
} rf_link_layer;

typedef struct rf_rdma_port {
    char device[64];
    int number; /* from 1; 0 if the device could not be opened */
    bool is_active;
    bool needs_gids; /* although it is InfiniBand, as some virtual functions do */
    char state[64];  /* "active", "down", "initializing", or why it could not be opened */
    rf_link_layer link;
    char interface[16]; /* RoCE only: the network interface of its first GID */
    int lid;            /* InfiniBand only */
    int mtu, max_mtu;   /* the active one and the largest, in bytes */
    double gbps;        /* nominal; 0 if unknown */
    size_t max_message;
    size_t n_gids;
    rf_gid gids[RF_RDMA_MAX_GIDS]; /* the table's filled entries */
    size_t n_pkeys;                /* 0 for RoCE, which has no partitions */
    rf_pkey pkeys[RF_RDMA_MAX_PKEYS];
    cpu_set_t near_cores; /* empty if the kernel does not say */
} rf_rdma_port;

typedef struct rf_rdma_ports {
    size_t count;
    rf_rdma_port at[RF_RDMA_MAX_PORTS];
} rf_rdma_ports;

/* Local, and changes nothing. Finding no port is no error.
 * Errors: RF_ERR_UNSUPPORTED in a build without libibverbs. */
rf_status rf_rdma_survey(rf_rdma_ports *out);

/* The best port, with only the GIDs, the partition and the MTU that the options allow. Without
 * wishes it is the fastest active one. The error says why there is none, and what there is. */
rf_status rf_rdma_choose_port(const rf_rdma_ports *ports, const rf_rdma_options *options,
                              rf_rdma_port *out);

/* The two together. */
rf_status rf_rdma_find_port(const rf_rdma_options *options, rf_rdma_port *out);

/* The best port, and after it by name those that are as good, and may be on its fabric. */
rf_status rf_rdma_choose_equals(const rf_rdma_ports *ports, const rf_rdma_options *options,
                                rf_rdma_ports *out);

typedef struct rf_rdma_path {
    const rf_gid *local, *remote; /* in the two ports; NULL where LIDs are enough */
    int mtu;
    rf_pkey pkey; /* in the local port; all zero if it has no partitions */
} rf_rdma_path;

/* The way between two chosen ports. Both ends come to the same answer. */
rf_status rf_rdma_choose_path(const rf_rdma_port *local, const rf_rdma_port *remote,
                              rf_rdma_path *out);

/* RoCE v2, with an address that is not link-local. */
bool rf_gid_is_routable(const rf_gid *gid);

/* "GID 3 (RoCE v2, 10.0.0.7)". */
rf_short_text rf_gid_text(const rf_gid *gid);

/* "mlx5_0 port 1, LID 12", or with a GID "mlx5_0 port 1, GID 3 (RoCE v2, 10.0.0.7)". */
rf_short_text rf_rdma_port_text(const rf_rdma_port *port, const rf_gid *gid);

#endif
