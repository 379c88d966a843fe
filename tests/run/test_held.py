"""Memory that is given back in part, or shared, or too small for malloc."""

import pytest
from profiles import MIB, build, regions
from test_leaks import marked

approx = pytest.approx
MAPPING = """
    #include <sys/mman.h>
    #define M (1 << 20)
    #define MAP(size) memset(mmap(0, size, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size)
"""


def test_pages_that_were_given_back_are_not_held(sh):
    source = f"""{MAPPING}
        int main(void) {{
            for (int i = 0; i < 10; i++) {{
                char *tail = MAP(4 * M);  // tail
                munmap(tail + M, 3 * M);
                char *middle = MAP(4 * M);  // middle
                munmap(middle + M, M), munmap(middle + 3 * M, M);
                char *halves = MAP(4 * M);  // halves
                munmap(halves + M, M), munmap(halves, 4 * M);
                char *purged = MAP(4 * M);  // purged
                madvise(purged + M, 3 * M, MADV_DONTNEED);
                char *refilled = MAP(4 * M);  // refilled
                madvise(refilled, 4 * M, MADV_DONTNEED), memset(refilled, 1, 3 * M);
                char *block = memset(aligned_alloc(4096, 4 * M), 1, 4 * M);  // block
                madvise(block, 2 * M, MADV_DONTNEED);
                if (i % 2) free(block);
                char *refused = MAP(M);  // refused
                munmap(refused + 1, M / 2), madvise(refused + 1, M / 2, MADV_DONTNEED);
            }}
        }}
    """
    _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=["--leaks"])
    truth = {"tail": 10, "middle": 20, "halves": 0, "purged": 10, "refilled": 30, "block": 10, "refused": 10}
    held = {mark: marked(sh, seen, mark, name="program.c") / MIB for mark in truth}
    # A huge page may fill more than was written.
    assert 30 <= held.pop("refilled") <= 40
    assert held == {mark: approx(truth[mark], abs=0.1) for mark in held}


def test_threads_that_give_back_parts_of_one_block_at_once_leave_it_held_once(sh):
    source = f"""{MAPPING}
        static char *block;
        static void *purge(void *part) {{
            for (int i = 0; i < 5000; i++) madvise(block + (long)part * M, M, MADV_DONTNEED);
            return 0;
        }}
        int main(void) {{
            pthread_t threads[4];
            block = MAP(10 * M);  // block
            for (long i = 0; i < 4; i++) pthread_create(&threads[i], 0, purge, (void *)i);
            for (long i = 0; i < 4; i++) pthread_join(threads[i], 0);
        }}
    """
    _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=["--leaks"])
    assert marked(sh, seen, "block", name="program.c") == approx(6 * MIB, rel=0.01)
    assert marked(sh, seen, "block", "peak_resident_bytes", "program.c") == approx(10 * MIB, rel=0.05)


def test_a_purge_just_before_pythons_exit_counts(sh):
    source = """
        import mmap
        kept = mmap.mmap(-1, 40 << 20, mmap.MAP_PRIVATE)  # keep
        for page in range(0, len(kept), 4096): kept[page] = 1
        kept.madvise(mmap.MADV_DONTNEED, 10 << 20)
    """
    assert marked(sh, sh.profile_python(source, flags=["--leaks"])[1], "keep") == approx(10 * MIB, rel=0.02)


def test_shared_memory_is_held_once_by_the_line_that_mapped_it(sh):
    source = """
        import mmap, os, time
        named, unnamed, files, data = [], [], [], b"x" * (1 << 20)
        for _ in range(30):
            files.append(os.open("/dev/shm", os.O_TMPFILE | os.O_RDWR)), os.ftruncate(files[-1], 1 << 20)
            named.append(mmap.mmap(files[-1], 0))  # named
            unnamed.append(mmap.mmap(-1, 1 << 19))  # unnamed
            named[-1].write(data), unnamed[-1].write(data[: 1 << 19])
            scratch = data * 40  # scratch
        time.sleep(0.5)
        if not os.fork():
            again = [mmap.mmap(file, 0) for file in files]  # again
            [segment.read() for segment in again], time.sleep(0.5), os._exit(0)
        os.wait()
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    named, unnamed = (marked(sh, seen, mark) for mark in ("named", "unnamed"))
    assert (named, unnamed) == approx((30 * MIB, 15 * MIB), abs=MIB / 2)
    # The line's own small objects may be sampled.
    assert marked(sh, seen, "again") < MIB / 2
    assert marked(sh, seen, "scratch") == approx(40 * MIB, rel=0.01)


@pytest.mark.parametrize("flag", ["--leaks", "--memory"])
def test_system_v_segments_are_held_once_until_they_are_detached(sh, flag):
    source = """
        #include <sys/shm.h>
        #include <sys/wait.h>
        #define M (1 << 20)
        static int ids[20];
        #define FILL(id, size) memset(shmat(id, 0, 0), 1, size); shmctl(id, IPC_RMID, 0)
        int main(void) {
            int id = shmget(IPC_PRIVATE, 9 * M, 0600);
            char *gone = FILL(id, 9 * M);  // gone
            usleep(300000), shmdt(gone);
            char *heap = memset(malloc(8 * M), 1, 8 * M);  // heap
            for (int i = 0; i < 20; i++) {
                ids[i] = shmget(IPC_PRIVATE, M + 1, 0600);
                FILL(ids[i], M + 1);  // kept
            }
            usleep(500000);
            if (!fork()) {
                for (int i = 0; i < 20; i++) memset(shmat(ids[i], 0, 0), 2, M);  // again
                usleep(500000), _exit(0);
            }
            wait(0);
            return !heap || shmat(-1, 0, 0) != (void *)-1 || shmdt(heap) != -1;
        }
    """
    done, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=[flag])
    held = [marked(sh, seen, mark, name="program.c") / MIB for mark in ("kept", "heap", "gone", "again")]
    assert done.returncode == 0 and held == approx([20, 8, 0, 0], abs=0.6)


@pytest.mark.parametrize(
    ("take", "give_back"),
    [
        ("shmat(id = shmget(IPC_PRIVATE, 8 * M, 0600), at, 0); shmctl(id, IPC_RMID, 0)", "shmdt(at)"),
        ("mmap(at, 8 * M, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0)", "munmap(at, 8 * M)"),
    ],
)
def test_a_segment_in_the_place_of_another_is_held_by_its_own_line(sh, take, give_back):
    source = f"""{MAPPING}
        #include <sys/shm.h>
        int main(void) {{
            int id;
            char *at = 0;
            at = {take};  // gone
            memset(at, 1, 8 * M), usleep(400000), {give_back};
            at = {take};  // kept
            memset(at, 1, 8 * M), usleep(500000);
        }}
    """
    _, seen = sh.profile(build(sh, source, "-fno-builtin"), flags=["--leaks"])
    held = [marked(sh, seen, mark, name="program.c") / MIB for mark in ("kept", "gone")]
    assert held == approx([8, 0], abs=0.3)


def test_small_shared_segments_are_held_until_they_are_unmapped(sh):
    source = """
        import mmap, time
        gone = [mmap.mmap(-1, 8192) for _ in range(500)]  # gone
        [segment.write(bytes(8192)) for segment in gone], time.sleep(0.3), gone.clear(), time.sleep(0.3)
        kept = [mmap.mmap(-1, 8192) for _ in range(2000)]  # kept
        [segment.write(bytes(8192)) for segment in kept], time.sleep(1)
    """
    _, seen = sh.profile_python(source, flags=["--leaks"])
    assert marked(sh, seen, "kept") == approx(2000 * 8192, rel=0.1) and marked(sh, seen, "gone") < MIB


def test_a_window_on_the_memory_of_a_second_run_is_called_an_estimate(sh):
    for flag in ("--memory", "--leaks"):
        sh.profile_python("import time; kept = bytes(1 << 20); time.sleep(0.2)", flags=[flag])
        said = sh.check("tare", "report", "out.tare", "--from", "0.1", "--format", "json").stdout
        assert ("record with --leaks" in said) == (flag == "--memory")


@pytest.mark.parametrize(("flag", "error"), [("--memory", 0.001), ("--leaks", 0.2)])
def test_a_region_counts_small_objects(sh, flag, error):
    source = """
        import itertools, tare
        with tare.region("churn"):
            for size in itertools.repeat(100, 1_000_000): bytes(size)
    """
    _, seen = sh.profile_python(source, flags=[flag])
    assert regions(seen)["churn"]["allocations"] == approx(1_000_000, rel=error)
