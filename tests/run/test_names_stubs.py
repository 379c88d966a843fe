"""Time in the procedure linkage table belongs to the call."""

import pytest
from profiles import build, total

# The thread is put at a place in a stub, with the stack that it would have there, and loops on the spot.
IN_STUB = """
    #include <sys/mman.h>
    #include <sys/time.h>
    extern char __executable_start[];
    static void end(int number) { _exit(0); }
    void enter(char *place, long pushed, void *loader);
    __asm__(".text; enter: test %rsi, %rsi; jz 1f; push $3; cmp $1, %rsi; je 1f; push %rdx; 1: jmp *%rdi");
    KEEP void caller(char *place, long pushed) { enter(place, pushed, malloc(1)); NO_TAIL_CALL; }
    int main(int count, char **words) {
        char *place = __executable_start + atol(words[1]);
        if (mprotect((void *)((long)place & -4096), 4096, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
        memcpy(place, "\\xeb\\xfe", 2);
        signal(SIGVTALRM, end);
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 0}, {0, 100000}}, 0);
        caller(place, atol(words[2]));
        NO_TAIL_CALL;
    }
"""


@pytest.mark.parametrize("rules", ["", ",--no-ld-generated-unwind-info"])
@pytest.mark.parametrize(
    ("section", "offset", "pushed"),
    [
        (".plt", 0, 1),
        (".plt", 6, 2),
        (".plt", 48, 0),
        (".plt", 57, 1),
        (".plt.got", 0, 0),
        (".plt.sec", 11, 0),
    ],
)
def test_a_sample_in_a_linkage_stub_goes_to_the_call(sh, rules, section, offset, pushed):
    program = build(sh, IN_STUB, "-pie", "-fPIE", f"-Wl,-z,now,-z,ibtplt{rules}")
    rows = map(str.split, sh.check("objdump", "-h", program).stdout.splitlines())
    size, start = next((int(row[2], 16), int(row[3], 16)) for row in rows if row[1:2] == [section])
    _, seen = sh.profile(program, start + offset, pushed)
    # A tick may also fall in the start-up code, whose symbols have no size.
    unnamed = [row["name"].removeprefix("program+") for row in seen["functions"] if "program+" in row["name"]]
    assert not [address for address in unnamed if start <= int(address, 16) < start + size]
    assert 0.05 < total(seen, "caller", "self_cpu_s") <= total(seen, "main")
