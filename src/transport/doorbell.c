#include "transport/doorbell.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

void rf_doorbell_sleep(rf_doorbell *bell, rf_sleeper who, unsigned ticket, double seconds)
{
    struct timespec until = rf_timespec(rf_now() + seconds);
    atomic_fetch_add(&bell->asleep[who], 1);
    syscall(SYS_futex, &bell->rings, FUTEX_WAIT_BITSET, ticket, &until, NULL, 1U << who);
    atomic_fetch_sub(&bell->asleep[who], 1);
}

static void wake_sleepers(rf_doorbell *bell, rf_sleeper who)
{
    if (!atomic_load(&bell->asleep[who]))
        return;
    int kept = errno;
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL, 1U << who);
    errno = kept;
}

void rf_doorbell_wake(rf_doorbell *bell, rf_sleeper who)
{
    atomic_fetch_add(&bell->rings, 1);
    wake_sleepers(bell, who);
}

void rf_doorbell_ring(rf_doorbell *bell)
{
    /* Count the ring first: a caller that is just leaving then sees it, and passes it on. */
    atomic_fetch_add(&bell->rings, 1);
    wake_sleepers(bell, atomic_load(&bell->callers) ? RF_CALLER : RF_SERVICE);
}

rf_doorbell *rf_doorbells_map(const char *name, size_t count)
{
    int fd = shm_open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    size_t bytes = count * sizeof(rf_doorbell);
    void *bells = posix_fallocate(fd, 0, (off_t)bytes) == 0
                      ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    close(fd);
    return bells == MAP_FAILED ? NULL : bells;
}

void rf_doorbells_unlink(const char *name)
{
    shm_unlink(name);
}

void rf_doorbells_unmap(rf_doorbell *bells, size_t count)
{
    if (bells)
        munmap(bells, count * sizeof *bells);
}
