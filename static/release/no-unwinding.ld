/* A panic aborts, so nothing reads the unwinding tables that a stock standard library and the C library bring. */
SECTIONS {
  /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .eh_frame) }
} INSERT AFTER .bss;
