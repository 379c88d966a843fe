/* Threads that allocate, copy and free while the main one forks: work for an allocator, a collector or a checker. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef COLLECTED
#define GC_THREADS
#include <gc.h>
#define malloc GC_MALLOC
#define realloc GC_REALLOC
#define free(block) (void)(block)
#endif

enum { THREADS = 4, SLOTS = 251, STEPS = 25000 };

static void *churn(void *seed) {
    size_t state = (size_t)seed, sum = 0;
    unsigned char *blocks[SLOTS] = {0};
    for (int step = 0; step < STEPS; step++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        size_t slot = (state >> 40) % SLOTS, size = 1 + (state >> 20) % (step % 997 ? 700 : 300000);
        if (blocks[slot]) sum += blocks[slot][0];
        if (step % 3) {
            free(blocks[slot]);
            blocks[slot] = malloc(size);
        } else {
            blocks[slot] = realloc(blocks[slot], size);
        }
        memset(blocks[slot], step, size);
    }
    for (int slot = 0; slot < SLOTS; slot++) free(blocks[slot]);
    return (void *)sum;
}

int main(void) {
#ifdef COLLECTED
    GC_set_handle_fork(1);
    GC_INIT();
#endif
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, churn, (void *)i)) return 2;
    for (int i = 0; i < 3; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) execl("/bin/true", "true", (char *)NULL), _exit(3);
        if (waitpid(child, &status, 0) != child || status) return 4;
    }
    for (int i = 0; i < THREADS; i++) {
        void *sum;
        pthread_join(threads[i], &sum);
        printf("%zu\n", (size_t)sum);
    }
}
