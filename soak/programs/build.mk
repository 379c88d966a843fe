# Two compilers, an assembler and a linker at work on the C++ library's templates. What they make must not change.
sources := $(dir $(MAKEFILE_LIST))

all: by-g++ by-clang++ by-lto
	cksum $^
	./by-g++ && ./by-clang++ && ./by-lto

by-%: $(sources)words.cpp
	$* -O1 $< -o $@

by-lto: $(sources)churn.c
	gcc -O2 -flto -pthread $< -o $@
