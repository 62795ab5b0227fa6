/* Each inline function has sections of its own, whose headers and names outweigh the code. */
SECTIONS {
  .text 0 : { *(.text .text.*) }
  .rodata 0 : { *(.rodata._Z*) }
  .gcc_except_table 0 : { *(.gcc_except_table*) }
  .data.rel.ro 0 : { *(.data.rel.ro*) }
}
