/* The agent's layout. Each segment and each page that is written costs every child process some microseconds, so there
   are two segments, and all that a start writes lies in one page. Nothing is made read-only after relocation: the hooks
   keep their targets in writable memory anyway. */

PHDRS {
    code PT_LOAD FILEHDR PHDRS FLAGS(5);
    data PT_LOAD FLAGS(6);
    dynamic PT_DYNAMIC FLAGS(6);
    locals PT_TLS FLAGS(4);
    build PT_NOTE FLAGS(4);
    unwinding PT_GNU_EH_FRAME FLAGS(4);
    /* Without it the loader would make the program's stacks executable. */
    stack PT_GNU_STACK FLAGS(6);
}

SECTIONS {
    . = SIZEOF_HEADERS;
    .note.gnu.build-id : { *(.note.gnu.build-id) } :code :build
    .dynsym : { *(.dynsym) } :code
    .gnu.hash : { *(.gnu.hash) }
    .dynstr : { *(.dynstr) }
    .rela.dyn : { *(.rela.*) }
    .rodata : { *(.rodata .rodata.*) }
    /* The kernel maps 64 KiB at a fault, so what a start runs comes first. */
    .text : {
        *(.text .text.*move_bytes* .text.*start_with* .text.*on_load* .text.*on_init* .text.*on_exit* .text.__gmon_start__)
        *(.text.*9lifecycle* .text.*6loader* .text.*10connection* .text.*5space* .text.*7sandbox* .text.*7seccomp*)
        *(.text.*7threads* .text.*signal* .text.*7session* .text.*6record* .text.*5build* .text.*7modules*)
        *(.text.*4core3str* .text.*4core3num* .text.*4core5slice* .text.*4spin*)
        *(.text.*)
    }
    /* Only samples read it. */
    .known : { *(.known) }
    .eh_frame_hdr : { *(.eh_frame_hdr) } :code :unwinding
    .eh_frame : { KEEP(*(.eh_frame)) } :code

    . = ALIGN(4096);
    .dynamic : { *(.dynamic) } :data :dynamic
    .tbss : { *(.tbss) } :data :locals
    .init_array : { KEEP(*(.init_array)) } :data
    .fini_array : { KEEP(*(.fini_array)) }
    .got : { *(.got .got.plt) }
    .data : { *(.data .data.*) }
    /* The main thread has the first entry of its table, and a start touches none of the other large ones. */
    .bss : { *(.bss .bss._*) *(.bss.threads) }
    .tables : { *(.bss.*) }
}
