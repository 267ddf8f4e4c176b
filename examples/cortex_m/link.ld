/* Arm's MPS2 board, as QEMU has it: 4 MB for code and constants, and 4 MB of RAM. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    /* Only libm has any: the errno that it writes and nothing here reads. */
    .data : { *(.data*) *(.bss*) } > RAM
}
