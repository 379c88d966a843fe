"""The agent waits for nobody, whoever forks, jumps, stops threads or unloads libraries."""

import signal
import sys
import time

import pytest
from profiles import MIB, build, site, start, total, warnings
from unharmed import COUNTING, both_agents, counted, messages, same_as_alone

approx = pytest.approx

CHURN = """
    #include <fcntl.h>
    #include <sys/wait.h>
    static volatile int is_over;
    static void *churn(void *unused) {
        while (!is_over) {
            void *volatile block = malloc(90000);
            int file = open("/dev/zero", O_RDONLY);
            if (read(file, block, 1) != 1) abort();
            close(file);
            free(block);
        }
        return 0;
    }
"""


@pytest.mark.parametrize("fork", ["fork()", "syscall(SYS_fork)"])
def test_a_child_may_allocate_before_or_without_the_fork_handlers(sh, fork):
    library = """
        void *volatile state;
        static void renew(void) { state = malloc(1000003); }
        __attribute__((constructor)) static void begin(void) { pthread_atfork(0, 0, renew); }
    """
    build(sh, library, "-shared", "-fPIC", name="renew.so")
    source = f"""
        #include <sys/syscall.h>
        {CHURN}
        KEEP void in_parent(int file) {{ if (write(file, "x", 1) != 1) abort(); }}
        int main(void) {{
            pthread_t thread;
            pthread_create(&thread, 0, churn, 0);
            for (int i = 0, null = open("/dev/null", O_WRONLY); i < 100; i++) {{
                if ({fork} == 0) _exit(write(null, "xx", 2) != 2);
                in_parent(null);
                wait(0);
            }}
            is_over = 1;
            pthread_join(thread, 0);
        }}
    """
    program = build(sh, source, "-Wl,--no-as-needed", "./renew.so")
    _, seen = same_as_alone(sh, program, flags=COUNTING, timeout=60)
    assert site(seen, "in_parent", "write(", by="writes")["written_bytes"] == 100


def test_counting_goes_on_after_jumps_out_of_a_signal_handler(sh):
    source = """
        #include <fcntl.h>
        #include <setjmp.h>
        #include <sys/time.h>
        static sigjmp_buf again;
        static volatile int jumps;
        static void jump(int number) { siglongjmp(again, 1); }
        KEEP void afterwards(int file) { for (int i = 0; i < 1009; i += write(file, "x", 1)); }
        int main(void) {
            int null = open("/dev/null", O_WRONLY), copy = dup(null);
            signal(SIGALRM, jump);
            sigsetjmp(again, 1);
            if (jumps++ < 300) {
                setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200}}, 0);
                while (dup2(null, copy) == copy && write(copy, "x", 1) == 1);
            }
            afterwards(null);
        }
    """
    _, seen = same_as_alone(sh, build(sh, source), flags=COUNTING, timeout=60)
    assert site(seen, "afterwards", "write(", by="writes")["writes"] == 1009


@both_agents
def test_a_collector_parks_a_thread_on_its_own_stack_and_works_meanwhile(sh, flags):
    source = f"""
        #include <semaphore.h>
        #include <sys/mman.h>
        {CHURN}
        static char stack[1 << 20] __attribute__((aligned(4096)));
        static sem_t parked, resumed;
        static void park(int number) {{
            char here;
            if (&here < stack || &here > stack + sizeof stack) abort();
            sem_post(&parked);
            while (sem_wait(&resumed));
        }}
        int main(void) {{
            pthread_t thread;
            pthread_attr_t attributes;
            sigaction(SIGUSR1, &(struct sigaction){{{{park}}, .sa_flags = SA_RESTART}}, 0);
            pthread_attr_init(&attributes);
            pthread_attr_setstack(&attributes, stack, sizeof stack);
            pthread_create(&thread, &attributes, churn, 0);
            for (int i = 0; i < 300; i++) {{
                pthread_kill(thread, SIGUSR1);
                sem_wait(&parked);
                char *heap = mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                int file = open("/dev/zero", O_RDONLY);
                if (read(file, heap, 1) != 1 || close(file) || munmap(heap, 1 << 20)) abort();
                sem_post(&resumed);
                usleep(100);
            }}
            is_over = 1;
            pthread_join(thread, 0);
        }}
    """
    same_as_alone(sh, build(sh, source), flags=flags, timeout=60)


def test_threads_that_free_at_once_keep_their_parts_of_the_peak(sh):
    source = """
        static pthread_barrier_t all_full;
        static void *volatile kept;
        KEEP void *hold(void *unused) {
            void *block = kept = memset(malloc(30 << 20), 1, 30 << 20);
            pthread_barrier_wait(&all_full);
            free(block);
            return 0;
        }
        int main(void) {
            pthread_t threads[4];
            pthread_barrier_init(&all_full, 0, 4);
            for (int i = 0; i < 4; i++) pthread_create(threads + i, 0, hold, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
        }
    """
    _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=["--memory", "--one-run"])
    assert counted(seen, "hold", "peak_resident_bytes") == approx(120 * MIB, rel=0.02)


@both_agents
def test_an_entry_of_the_loaders_list_that_is_unmapped_is_not_followed(sh, flags):
    """As another thread's `dlclose` leaves it for a moment, here made to last and to come and go."""
    source = """
        #include <link.h>
        #include <sys/mman.h>
        static struct link_map *entry;
        static volatile int is_over;
        static void *flicker(void *unused) {
            while (!is_over) mprotect(entry, 4096, PROT_NONE), mprotect(entry, 4096, PROT_READ);
            return 0;
        }
        int main(void) {
            struct link_map *last = _r_debug.r_map;
            pthread_t thread;
            while (last->l_next) last = last->l_next;
            entry = mmap(0, 4096, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            char *name = memset(entry + 1, '/', 3900);
            *entry = (struct link_map){.l_name = name, .l_ld = _DYNAMIC, .l_prev = last};
            pthread_create(&thread, 0, flicker, 0);
            last->l_next = entry;
            spend(0.5);
            last->l_next = 0;
            is_over = 1;
            pthread_join(thread, 0);
        }
    """
    _, seen = same_as_alone(sh, build(sh, source, "-Wl,-z,now"), flags=flags)
    assert total(seen, "spend") > 0.1


def test_a_block_begins_and_ends_beside_threads_that_load_libraries_and_read_the_environment(sh):
    plugin = """
        static int one;
        int *const slow_to_relocate[200000] = {[0 ... 199999] = &one};
        int spawn(pthread_t *thread) { return pthread_create(thread, 0, 0, 0); }
    """
    host = """
        #include <dlfcn.h>
        static void *load(void *unused) { for (;;) dlclose(dlopen("./plugin.so", RTLD_NOW)); }
        static void *look(void *unused) { while (!getenv("ABSENT") && getenv("PRESENT")); abort(); }
        void begin(void) { pthread_t t; pthread_create(&t, 0, load, 0); pthread_create(&t, 0, look, 0); }
    """
    build(sh, plugin, "-shared", "-fPIC", "-w", "-Wl,-z,now", name="plugin.so")
    build(sh, host, "-shared", "-fPIC", "-fno-builtin", name="host.so")
    source = """
        import ctypes, os, subprocess, tare
        os.environ["PRESENT"] = "1"
        before = subprocess.check_output("env")
        ctypes.CDLL("./host.so").begin()
        for _ in range(12):
            with tare.profile(): pass
        os._exit(subprocess.check_output("env") != before)
    """
    sh.check(sys.executable, sh.write("s.py", source))


PAUSED = """
    import sys
    def target(): pass
    print("ready", flush=True)
    sys.stdin.readline()
    for number in range({functions}):
        scope = {{}}
        exec(compile("def f(): pass", "x" * 2000, "exec"), scope), scope["f"]()
    for _ in range(100_003): target()
    print("finished", flush=True)
"""


@pytest.mark.parametrize(("functions", "is_counted"), [(2_000, True), (12_000, False)])
def test_a_stopped_tare_holds_nothing_up_and_counts_rightly_or_not_at_all(sh, functions, is_counted):
    script = sh.write("s.py", PAUSED.format(functions=functions))
    process, _ = start(sh, "--calls", "--one-run", "taskset", "-c", "0", sys.executable, script)
    process.send_signal(signal.SIGSTOP)
    while open(f"/proc/{process.pid}/stat").read().split()[2] != "T":  # noqa: SIM115
        time.sleep(0.01)
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "finished\n"
    process.send_signal(signal.SIGCONT)
    process.communicate(timeout=120)
    seen = sh.report("out.tare")
    if is_counted:
        assert (total(seen, "target", "calls"), total(seen, "f", "calls")) == (100_003, functions)
    else:
        assert {row["calls"] for row in seen["functions"]} == {None}
    assert ("counts_missing" in warnings(seen)) != is_counted


def test_a_crash_of_the_counting_run_alone_is_laid_at_tares_door(sh):
    source = "import os\nif os.path.exists('ran'): os.abort()\nopen('ran', 'w')"
    done, seen = sh.profile_python(source, flags=["--all"])
    assert done.returncode == 0 and "runs_differ" not in warnings(seen)
    assert "tare's counting is the likely cause" in messages(seen, "counts_missing")
    assert "--one-run" not in messages(seen, "counts_missing")
