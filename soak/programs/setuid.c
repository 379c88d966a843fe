/* Its children work for a while and then execute a setuid program, which prints less without its privilege. */
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    for (int turn = 0; turn < 40; turn++) {
        if (!fork()) {
            for (volatile int step = 0; step < 5000000 + 200000 * turn; step++) {}
            _exit(execl("/usr/bin/passwd", "passwd", "--status", (char *)0));
        }
        int status;
        if (wait(&status) < 0 || status) return 1;
    }
}
