/* Writes down what CUPTI tells a profiler. The driver loads it through CUDA_INJECTION64_PATH.
 *
 * CUPTI_LIBRARY names the CUPTI to use where the program has loaded none. Without RECORDER_LOG it writes nothing, and
 * so costs what CUPTI itself does. */
#define _GNU_SOURCE
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COUNT(list) (sizeof list / sizeof *list)
#define FIND(function) ((__typeof__(function) *)dlsym(cupti, #function))
#define MUST(function, ...) check(#function, FIND(function)(__VA_ARGS__))

static void *cupti;
static FILE *out;

static void check(const char *function, CUptiResult result) {
    if (result == CUPTI_SUCCESS) return;
    fprintf(stderr, "recorder: %s gave %d\n", function, result);
    abort();
}

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *size = 64 << 10;
    *buffer = malloc(*size);
    *most_records = 0;
}

static void write_record(const CUpti_Activity *record, const uint8_t *end) {
    const char *name = "";
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) name = ((CUpti_ActivityKernel9 *)record)->name;
    if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE) name = ((CUpti_ActivityDevice5 *)record)->name;
    fputs("record ", out);
    for (const uint8_t *byte = (const uint8_t *)record; byte < end; byte++) fprintf(out, "%02x", *byte);
    fprintf(out, " %s\n", name);
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    if (out) {
        __typeof__(cuptiActivityGetNextRecord) *advance = FIND(cuptiActivityGetNextRecord);
        flockfile(out);
        fprintf(out, "buffer %d %lu\n", gettid(), now_ns());
        CUpti_Activity *next = NULL;
        for (int has_more = advance(buffer, used, &next) == CUPTI_SUCCESS; has_more;) {
            CUpti_Activity *record = next;
            has_more = advance(buffer, used, &next) == CUPTI_SUCCESS;
            write_record(record, has_more ? (uint8_t *)next : buffer + used);
        }
        funlockfile(out);
    }
    free(buffer);
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    const CUpti_CallbackData *call = data;
    if (!out || call->callbackSite != CUPTI_API_ENTER) return;
    flockfile(out);
    fprintf(out, "call %s %u %u %d %lu\n", call->functionName, id, call->correlationId, gettid(), now_ns());
    /* faulthandler's way to a thread's frames, which needs no GIL. */
    void *(*own_state)(void) = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    void (*dump)(int, void *) = dlsym(RTLD_DEFAULT, "_Py_DumpTraceback");
    if (own_state && dump && own_state()) {
        fflush(out);
        dump(fileno(out), own_state());
    }
    funlockfile(out);
}

static int is_wanted(const char *name) {
    static const char *const starts[] = {"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0) return 1;
    return out && strstr(name, "Synchronize");
}

static void finish(void) {
    MUST(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

int InitializeInjection(void) {
    static const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMORY2,
        CUPTI_ACTIVITY_KIND_MEMORY_POOL,
    };
    const char *library = getenv("CUPTI_LIBRARY"), *log = getenv("RECORDER_LOG");
    cupti = dlopen(basename(library), RTLD_NOW | RTLD_NOLOAD) ?: dlopen(library, RTLD_NOW);
    out = log ? fopen(log, "ae") : NULL;
    uint32_t version;
    MUST(cuptiGetVersion, &version);
    if (out) fprintf(out, "cupti %u %d\n", version, getpid());

    CUpti_SubscriberHandle subscriber;
    MUST(cuptiSubscribe, &subscriber, on_call, NULL);
    for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; id++) {
        const char *name;
        if (FIND(cuptiGetCallbackName)(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS && is_wanted(name))
            MUST(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
    MUST(cuptiActivityRegisterTimestampCallback, now_ns);
    MUST(cuptiActivityRegisterCallbacks, give_buffer, take_buffer);
    for (size_t i = 0; i < COUNT(kinds); i++) MUST(cuptiActivityEnable, kinds[i]);
    atexit(finish);
    return 1;
}
