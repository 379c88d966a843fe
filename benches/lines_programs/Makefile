# One of four files takes most of the build. Run it in an empty folder: make -f PATH/Makefile
VPATH = $(dir $(MAKEFILE_LIST))

all: index.o small-1.o small-2.o small-3.o

small-%.o:
	echo 'int value_$*(void) { return $*; }' | $(CC) -O2 -x c -c - -o $@

index.o: index.cc
	$(CXX) -O2 -g -c $< -o $@
