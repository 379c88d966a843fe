// Loads a Python, runs it and unloads it, while another thread allocates: python-host LIBRARY WORD ...
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *allocate(void *unused) {
    for (;; usleep(200)) {
        void *volatile block = malloc(100000);
        free(block);
    }
    return unused;
}

int main(int count, char **words) {
    pthread_t thread;
    pthread_create(&thread, 0, allocate, 0);
    void *library = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
    if (!library) return 2;
    int status = ((int (*)(int, char **))dlsym(library, "Py_BytesMain"))(count - 1, words + 1);
    dlclose(library);
    usleep(20000);
    return status;
}
