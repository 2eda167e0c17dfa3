/* The part of the NCCL and RCCL API that is used. tests/headers checks it against nccl.h. */
#ifndef LIB_COLL_NCCL_API_H
#define LIB_COLL_NCCL_API_H

#include <stddef.h>

enum {
    NCCL_ID_SIZE = 128,
    NCCL_BAD_USAGE = 5,
    NCCL_REMOTE_FAILURE = 6,
    NCCL_OP_SUM = 0,
    NCCL_OP_PROD = 1,
    NCCL_OP_MAX = 2,
    NCCL_OP_MIN = 3,
    NCCL_OP_AVG = 4,
    NCCL_TYPE_INT8 = 0,
    NCCL_TYPE_INT32 = 2,
    NCCL_TYPE_INT64 = 4,
    NCCL_TYPE_FLOAT16 = 6,
    NCCL_TYPE_FLOAT32 = 7,
    NCCL_TYPE_FLOAT64 = 8,
    NCCL_TYPE_BFLOAT16 = 9,
};

#ifndef NCCL_MAJOR
struct CUstream_st;
struct ncclComm;

typedef struct {
    char internal[NCCL_ID_SIZE];
} ncclUniqueId;
#endif

// clang-format off
#define NCCL_CALLS(X) \
    X(unsigned, ncclGetVersion, (int *)) \
    X(const char *, ncclGetErrorString, (unsigned)) \
    X(unsigned, ncclGetUniqueId, (ncclUniqueId *)) \
    X(unsigned, ncclCommInitRank, (struct ncclComm **, int, ncclUniqueId, int)) \
    X(unsigned, ncclCommDestroy, (struct ncclComm *)) \
    X(unsigned, ncclCommGetAsyncError, (struct ncclComm *, unsigned *)) \
    X(unsigned, ncclAllReduce, (const void *, void *, size_t, unsigned, unsigned, struct ncclComm *, struct CUstream_st *)) \
    X(unsigned, ncclBroadcast, (const void *, void *, size_t, unsigned, int, struct ncclComm *, struct CUstream_st *)) \
    X(unsigned, ncclAllGather, (const void *, void *, size_t, unsigned, struct ncclComm *, struct CUstream_st *)) \
    X(unsigned, ncclReduceScatter, (const void *, void *, size_t, unsigned, unsigned, struct ncclComm *, struct CUstream_st *)) \
    X(unsigned, ncclSend, (const void *, size_t, unsigned, int, struct ncclComm *, struct CUstream_st *)) \
    X(unsigned, ncclRecv, (void *, size_t, unsigned, int, struct ncclComm *, struct CUstream_st *)) \
    X(unsigned, ncclGroupStart, (void)) \
    X(unsigned, ncclGroupEnd, (void))

/* From NCCL 2.13 on. */
#define NCCL_LATER_CALLS(X) \
    X(const char *, ncclGetLastError, (struct ncclComm *))

#define RCCL_CALLS(X) \
    X(unsigned, ncclAllToAll, (const void *, void *, size_t, unsigned, struct ncclComm *, struct CUstream_st *))
// clang-format on

#endif
