/* gcov writes its counts in an exit handler, which a rank that fails never runs. The linker sends
 * those ways out through here. A process that a signal kills still loses its counts. */
#include <mpi.h>

void __gcov_dump(void);
void __real__exit(int status), __real__Exit(int status);
int __real_MPI_Abort(MPI_Comm comm, int status);

void __wrap__exit(int status)
{
    __gcov_dump();
    __real__exit(status);
}

void __wrap__Exit(int status)
{
    __gcov_dump();
    __real__Exit(status);
}

/* Visible, since the linker sends the calls of MPI's own C++ library here too. */
__attribute__((visibility("default"))) int __wrap_MPI_Abort(MPI_Comm comm, int status)
{
    __gcov_dump();
    return __real_MPI_Abort(comm, status);
}
