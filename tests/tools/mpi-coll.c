/*
 * usage: mpirun mpi-coll OP SIZE ITERATIONS
 *
 * Times MPI's own collective as `ucxtool coll` times its engines, for scripts/bench-coll: each call
 * after a barrier, and by its slowest rank. Prints the median in microseconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <mpi.h>

#define HUGE_PAGE ((size_t)2 << 20)

/* On huge pages, like ucxtool's own. */
static float *allocate(size_t bytes)
{
    const size_t rounded = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    float *data = aligned_alloc(HUGE_PAGE, rounded);
    if (data == NULL)
        abort();
    madvise(data, rounded, MADV_HUGEPAGE);
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        data[i] = (float)(i % 100);
    return data;
}

static void call(long op, const float *in, float *out, int count, int share)
{
    if (op == 0)
        MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    else if (op == 1)
        MPI_Bcast(out, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
    else if (op == 2)
        MPI_Allgather(in, share, MPI_FLOAT, out, share, MPI_FLOAT, MPI_COMM_WORLD);
    else if (op == 3)
        MPI_Reduce_scatter_block(in, out, share, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    else
        MPI_Alltoall(in, share, MPI_FLOAT, out, share, MPI_FLOAT, MPI_COMM_WORLD);
}

static int by_value(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

int main(int argc, char **argv)
{
    int rank = 0;
    int ranks = 0;
    if (argc != 4)
        return EXIT_FAILURE;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const long op = strtol(argv[1], NULL, 10);
    const size_t bytes = strtoul(argv[2], NULL, 10);
    const int iterations = (int)strtol(argv[3], NULL, 10);
    const int count = (int)(bytes / sizeof(float));
    float *in = allocate(bytes);
    float *out = allocate(bytes);
    double *times = calloc((size_t)iterations, sizeof(double));
    for (int i = -iterations / 4; i < iterations && times != NULL; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        call(op, in, out, count, count / ranks);
        times[i < 0 ? 0 : i] = MPI_Wtime() - start;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, iterations, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0 && times != NULL) {
        qsort(times, (size_t)iterations, sizeof(double), by_value);
        printf("%.4f\n", 1e6 * times[iterations / 2]);
    }
    free(in);
    free(out);
    free(times);
    return MPI_Finalize();
}
