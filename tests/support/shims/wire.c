/* Sits between the command and MPI, and sees every message that is sent to another rank.
 *
 *   WIRE_COUNT=PREFIX          writes the bytes for each peer to PREFIX.RANK, at the end
 *   WIRE_LINK="FROM TO SIZE"   picks the messages of that size for one of the two below
 *   WIRE_DELAY=MICROSECONDS    holds each of them back
 *   WIRE_DAMAGE=N              flips a bit in the last byte, from the Nth of them on
 *   WIRE_WRONG_SUM=N           adds 1 to the last float of the Nth MPI_Allreduce, on rank 1 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_RANKS 16
#define MAX_SENDS 4096

typedef struct {
    MPI_Request request;
    char *data;
    int bytes, to;
} send;

static send prepared[MAX_SENDS];
static size_t n_prepared;
static long long counts[MAX_RANKS];

static long setting(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

static void see(const send *s)
{
    static long seen;
    int rank = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (s->to != rank && s->bytes > 1) /* one byte is a signal or a heartbeat */
        counts[s->to] += s->bytes;
    char *link = getenv("WIRE_LINK");
    if (!link || strtol(link, &link, 10) != rank || strtol(link, &link, 10) != s->to ||
        strtol(link, &link, 10) != s->bytes)
        return;
    usleep((useconds_t)setting("WIRE_DELAY"));
    if (++seen == setting("WIRE_DAMAGE"))
        s->data[s->bytes - 1] ^= 0x10;
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    see(&(send){ .data = (char *)buf, .bytes = count, .to = dest });
    return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Send_init(const void *buf, int count, MPI_Datatype datatype, int dest, int tag,
                  MPI_Comm comm, MPI_Request *request)
{
    int code = PMPI_Send_init(buf, count, datatype, dest, tag, comm, request);
    if (n_prepared == MAX_SENDS)
        abort();
    prepared[n_prepared++] = (send){ *request, (char *)buf, count, dest };
    return code;
}

int MPI_Start(MPI_Request *request)
{
    for (size_t i = 0; i < n_prepared; i++)
        if (prepared[i].request == *request)
            see(&prepared[i]);
    return PMPI_Start(request);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    static long seen;
    int rank = 0, code = PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (datatype == MPI_FLOAT && rank == 1 && ++seen == setting("WIRE_WRONG_SUM"))
        ((float *)recvbuf)[count - 1] += 1;
    return code;
}

int MPI_Request_free(MPI_Request *request)
{
    for (size_t i = 0; i < n_prepared; i++)
        if (prepared[i].request == *request)
            prepared[i] = prepared[--n_prepared];
    return PMPI_Request_free(request);
}

int MPI_Finalize(void)
{
    int rank = 0, size = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *prefix = getenv("WIRE_COUNT");
    char path[256];
    snprintf(path, sizeof path, "%s.%d", prefix ? prefix : "", rank);
    FILE *file = prefix ? fopen(path, "w") : NULL;
    for (int to = 0; file && to < size; to++)
        fprintf(file, "%lld\n", counts[to]);
    if (file)
        fclose(file);
    return PMPI_Finalize();
}
