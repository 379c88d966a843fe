/* A C program that is linked to a Go library. */
#include <stdio.h>

long Work(void);

int main(void) { printf("%ld\n", Work()); }
