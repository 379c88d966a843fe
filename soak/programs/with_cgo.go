// Adds calls into C to work.go, and lets C call it.
package main

// #include <stdlib.h>
// #include <string.h>
import "C"
import (
	"strings"
	"unsafe"
)

func init() {
	outside = func(n int) int {
		text := C.CString(strings.Repeat("x", 50*n))
		defer C.free(unsafe.Pointer(text))
		return int(C.strlen(text))
	}
}

//export Work
func Work() C.long { return C.long(work()) }
