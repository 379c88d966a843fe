/* Speeds up tare's sampling, for LD_PRELOAD: each thread gets the agent's signal after every 40 µs that it runs.
 *
 * The clock is a perf event that fires only in user mode. So, unlike a wall-clock timer, it cuts no system call
 * short. Without the agent this library does nothing.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TICK_SIGNAL = 33, PERIOD_NS = 40000, PAGE = 4096 };

typedef void *Start(void *);
typedef int Main(int, char **, char **);

static atomic_bool agent_seen;
/* Holds the page that keeps the thread's event alive. */
static pthread_key_t page_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;

static void stop_ticks(void *page) { munmap(page, PAGE); }

static void make_key(void) { pthread_key_create(&page_key, stop_ticks); }

/* Before the agent's key where possible, so that the ticks end before the agent forgets the thread. */
__attribute__((constructor)) static void on_load(void) { pthread_once(&key_once, make_key); }

static void start_ticks(void) {
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof event,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD_NS,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .remove_on_exec = 1,
    };
    int saved_errno = errno;
    void *page = MAP_FAILED;
    int file = syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file >= 0) {
        /* A mapping and not a descriptor, which the program would see and might close. */
        page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, 0);
        fcntl(file, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()});
        fcntl(file, F_SETSIG, TICK_SIGNAL);
        fcntl(file, F_SETFL, O_ASYNC);
        /* Only now. The kernel keeps a tick from before O_ASYNC, and sends it in exec, where it kills. */
        ioctl(file, PERF_EVENT_IOC_ENABLE, 0);
        /* Not close(), which is a cancellation point. */
        syscall(SYS_close, file);
    }
    /* This also forgets a parent's page, which fork does not copy. */
    pthread_setspecific(page_key, page == MAP_FAILED ? NULL : page);
    errno = saved_errno;
}

/* libc refuses to show this signal's handler. One that is not libc's own is the agent's. */
static int agent_handles_signal(void) {
    struct { void *handler; unsigned long flags, restorer, mask; } action = {0};
    Dl_info handler, libc;
    syscall(SYS_rt_sigaction, TICK_SIGNAL, NULL, &action, sizeof action.mask);
    if (action.handler == SIG_DFL || action.handler == SIG_IGN) return 0;
    return !dladdr(action.handler, &handler) || !dladdr(pthread_self, &libc) || handler.dli_fbase != libc.dli_fbase;
}

static void hurry_caller(void) {
    on_load();
    /* Registered this late so that it runs after the agent's own fork handler. */
    if (!agent_seen && agent_handles_signal() && !atomic_exchange(&agent_seen, 1))
        pthread_atfork(NULL, NULL, start_ticks);
    if (agent_seen && !pthread_getspecific(page_key)) start_ticks();
}

/* The agent's constructor runs after this library's, but before this. */
int __libc_start_main(Main *main, int count, char **words, void *init, void *fini, void *loader_fini, void *top) {
    __typeof__(__libc_start_main) *real = dlsym(RTLD_NEXT, "__libc_start_main");
    hurry_caller();
    return real(main, count, words, init, fini, loader_fini, top);
}

struct launch { Start *start; void *argument; };

static void *run(void *place) {
    struct launch launch = *(struct launch *)place;
    free(place);
    start_ticks();
    return launch.start(launch.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, Start *start, void *argument) {
    static __typeof__(pthread_create) *_Atomic real;
    if (!real) real = dlsym(RTLD_NEXT, "pthread_create");
    /* Go starts without __libc_start_main. */
    hurry_caller();
    struct launch *launch = agent_seen ? malloc(sizeof *launch) : NULL;
    if (!launch) return real(thread, attributes, start, argument);
    *launch = (struct launch){start, argument};
    int error = real(thread, attributes, run, launch);
    if (error) free(launch);
    return error;
}
