/* The engine of UCC, the Unified Collective Communication library. UCC has its own UCX context. */
#include "lib/coll/coll.h"

#ifndef HAVE_UCC

const struct engine engine_ucc = {
    .name = "ucc",
    .absent = "this ucxtool was built without UCC; see ucxtool-coll(1)",
};

#else

#include <stdio.h>
#include <stdlib.h>

#include <ucc/api/ucc.h>

struct state {
    ucc_lib_h library;
    ucc_context_h context;
    ucc_team_h team;
    /* For sendrecv, by rank. All but one of the counts, and all offsets, are 0. */
    uint64_t sent[TEAM_MAX_RANKS], received[TEAM_MAX_RANKS], offsets[TEAM_MAX_RANKS];
};

static int check(ucc_status_t status, const char *activity, struct error *err)
{
    if (status == UCC_OK)
        return 0;
    return fail(err, status == UCC_ERR_NOT_SUPPORTED ? ERROR_USAGE : ERROR_SYSTEM,
                "UCC cannot %s: %s", activity, ucc_status_string(status));
}

static ucc_status_t gather_now(void *own, void *all, size_t length, void *team, void **request)
{
    *request = team;
    return doubling_all_gather(team, own, all, length) == 0 ? UCC_OK : UCC_ERR_NO_MESSAGE;
}

static ucc_status_t is_done(void *request)
{
    (void)request;
    return UCC_OK;
}

static void progress(void *context)
{
    ucc_context_progress(context);
}

static int open_context(struct state *state, const ucc_oob_coll_t *exchange, struct error *err)
{
    const ucc_lib_params_t library = {.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCC_THREAD_SINGLE};
    const ucc_context_params_t context = {.mask = UCC_CONTEXT_PARAM_FIELD_OOB, .oob = *exchange};
    ucc_lib_config_h library_settings = NULL;
    ucc_context_config_h context_settings = NULL;
    if (check(ucc_lib_config_read(NULL, NULL, &library_settings), "read its settings", err) != 0)
        return -1;
    ucc_status_t status = ucc_init(&library, library_settings, &state->library);
    ucc_lib_config_release(library_settings);
    if (check(status, "start", err) != 0 ||
        check(ucc_context_config_read(state->library, NULL, &context_settings), "read its settings",
              err) != 0)
        return -1;
    status = ucc_context_create(state->library, &context, context_settings, &state->context);
    ucc_context_config_release(context_settings);
    return check(status, "open its transports", err);
}

static int open_engine(struct engine_use *use, struct error *err)
{
    struct team *team = use->team;
    const ucc_team_params_t params = {
        .mask = UCC_TEAM_PARAM_FIELD_OOB | UCC_TEAM_PARAM_FIELD_EP | UCC_TEAM_PARAM_FIELD_EP_RANGE,
        .ep = team->rank,
        .ep_range = UCC_COLLECTIVE_EP_RANGE_CONTIG,
        .oob = {gather_now, is_done, is_done, team, team->size, team->rank},
    };
    struct state *state = use->state = calloc(1, sizeof(*state));
    if (state == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    /* On a GPU, UCC would otherwise prefer NCCL or its own CUDA layer to UCX, without saying so. */
    if (use->memory->gpu != NULL)
        setenv("UCC_TLS", "ucp,self", 0);
    /* UCC has no reduce_scatter that averages, unless it may divide at the end. */
    setenv("UCC_TL_UCP_REDUCE_AVG_PRE_OP", "0", 0);
    /* UCC would connect on first use, which needs its ports for the whole run. */
    char ranks[16];
    snprintf(ranks, sizeof(ranks), "%u", team->size);
    setenv("UCC_TL_UCP_PRECONNECT", ranks, 1);
    const char *layers = getenv("UCC_TLS");
    snprintf(use->version, sizeof(use->version), "UCC %s%s%s", ucc_get_version_string(),
             layers == NULL ? "" : " over ", layers == NULL ? "" : layers);
    if (open_context(state, &params.oob, err) != 0)
        return -1;
    /* A rank that has finished a collective may still have UCC messages to send to the others. */
    team->on_wait = progress;
    team->on_wait_context = state->context;
    ucc_status_t status = ucc_team_create_post(&state->context, 1, &params, &state->team);
    for (uint32_t idle = 0;
         status >= UCC_OK && (status = ucc_team_create_test(state->team)) == UCC_INPROGRESS;) {
        ucc_context_progress(state->context);
        if (worker_step(&team->worker, &idle, false) != 0)
            return worker_check(&team->worker, "connecting", err);
    }
    return check(status, "form its team", err);
}

static ucc_coll_args_t describe(const struct engine_use *use, const struct coll_call *call)
{
    static const ucc_coll_type_t ops[] = {UCC_COLL_TYPE_ALLREDUCE, UCC_COLL_TYPE_BCAST,
                                          UCC_COLL_TYPE_ALLGATHER, UCC_COLL_TYPE_REDUCE_SCATTER,
                                          UCC_COLL_TYPE_ALLTOALL,  UCC_COLL_TYPE_ALLTOALLV};
    _Static_assert(COUNT_OF(ops) == COLL_OPS, "every operation has a UCC type");
    static const ucc_datatype_t types[COLL_TYPES] = {
        UCC_DT_FLOAT32, UCC_DT_FLOAT64,  UCC_DT_INT32, UCC_DT_INT64,
        UCC_DT_FLOAT16, UCC_DT_BFLOAT16, UCC_DT_INT8};
    static const ucc_reduction_op_t reduces[COLL_REDUCES] = {UCC_OP_SUM, UCC_OP_MIN, UCC_OP_MAX,
                                                             UCC_OP_PROD, UCC_OP_AVG};
    static const ucc_memory_type_t memories[MEMORY_TYPES] = {
        UCC_MEMORY_TYPE_HOST, UCC_MEMORY_TYPE_CUDA, UCC_MEMORY_TYPE_CUDA_MANAGED,
        UCC_MEMORY_TYPE_ROCM};
    const size_t share = call->count / use->team->size;
    const union {
        const void *given;
        void *taken;
    } in = {collectives[call->op].has_root ? call->out : call->in};
    return (ucc_coll_args_t){
        .coll_type = ops[call->op],
        .src.info = {in.taken, collectives[call->op].in_is_share ? share : call->count,
                     types[call->type], memories[use->memory->choice.type]},
        .dst.info = {call->out, collectives[call->op].out_is_share ? share : call->count,
                     types[call->type], memories[use->memory->choice.type]},
        .op = reduces[call->reduce],
        .root = call->root,
    };
}

/* UCC has no send and no receive, so sendrecv is an all-to-all in which one block is not empty. */
static void describe_shift(const struct engine_use *use, ucc_coll_args_t *arguments)
{
    struct state *state = use->state;
    const struct team *team = use->team;
    const ucc_coll_buffer_info_t in = arguments->src.info;
    const ucc_coll_buffer_info_t out = arguments->dst.info;
    state->sent[(team->rank + 1) % team->size] = in.count;
    state->received[(team->rank + team->size - 1) % team->size] = out.count;
    arguments->mask |= UCC_COLL_ARGS_FIELD_FLAGS;
    arguments->flags = UCC_COLL_ARGS_FLAG_COUNT_64BIT | UCC_COLL_ARGS_FLAG_DISPLACEMENTS_64BIT;
    arguments->src.info_v = (ucc_coll_buffer_info_v_t){in.buffer, state->sent, state->offsets,
                                                       in.datatype, in.mem_type};
    arguments->dst.info_v = (ucc_coll_buffer_info_v_t){out.buffer, state->received, state->offsets,
                                                       out.datatype, out.mem_type};
}

/* The team's worker is not polled here, so that polling does not slow UCC down. */
static int run(struct engine_use *use, const struct coll_call *call, uint32_t times,
               struct error *err)
{
    const struct state *state = use->state;
    struct worker *worker = &use->team->worker;
    ucc_coll_args_t arguments = describe(use, call);
    if (collectives[call->op].shifts)
        describe_shift(use, &arguments);
    for (uint32_t i = 0; i < times; i++) {
        ucc_coll_req_h request = NULL;
        ucc_status_t status = ucc_collective_init(&arguments, &request, state->team);
        if (status == UCC_OK)
            status = ucc_collective_post(request);
        struct engine_wait wait = {0};
        while (status >= UCC_OK && (status = ucc_collective_test(request)) > UCC_OK) {
            ucc_context_progress(state->context);
            if (engine_wait_step(&wait, use->team, call, 1) < 0)
                return worker_check(worker, collectives[call->op].name, err);
        }
        if (status != UCC_OK) {
            char activity[64];
            snprintf(activity, sizeof(activity), "run %s on %s in %s memory",
                     collectives[call->op].name, coll_type_names[call->type],
                     memory_type_name(use->memory->choice.type));
            return check(status, activity, err);
        }
        ucc_collective_finalize(request);
        worker_note_progress(worker);
    }
    return 0;
}

/* The context is freed at process exit. Destroying it would need a non-blocking exchange. */
static void close_engine(struct engine_use *use)
{
    struct state *state = use->state;
    while (ucc_team_destroy(state->team) == UCC_INPROGRESS)
        worker_poll(&use->team->worker);
    free(state);
}

const struct engine engine_ucc = {
    .name = "ucc",
    .on_host = true,
    .on_gpu = true,
    .open = open_engine,
    .run = run,
    .close = close_engine,
};

#endif
