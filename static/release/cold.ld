/* The kernel maps code in blocks of 64 KiB or more, so code that a DRA sidecar never runs stays out of
   memory only if it lies together. A pattern that no longer matches costs memory and nothing else. */
SECTIONS {
  .text.cold : {
    /* These do run, and come first so that no pattern below scatters them. */
    *(.text.unlikely.* .text.*7raw_vec* .text.*short_backtrace* .text.*13SplitInternal* .text.*7Display3fmt*)
    *libc.a:isoc99_sscanf.o(.text*) *libc.a:vfscanf-internal.o(.text*)
    /* Status files. */
    *(.text.*libyaml_safer* .text.*5check11status_file* .text.*11status_list*)
    /* Other commands and checks. */
    *(.text.*6compat* .text.*3cli4wait* .text.*3cli4help*)
    *(.text.*7command6status* .text.*6server6status* .text.*5model5tally* .text.*6plugin4deep* .text.*6plugin7devices*)
    *(.text.*7command4list* .text.*7command4wait* .text.*7command7install* .text.*6engine4gate*)
    *(.text.*5check3csi* .text.*5check4http* .text.*5check6device* .text.*5check7plugins* .text.*10reflection*)
    *(.text.*9discovery* .text.*10discovered* .text.*6plugin10connection* .text.*6plugin8presence*)
    *(.text.*5fetch3get* .text.*5fetch7reading* .text.*11http_client* .text.*11http_server* .text.*8httparse*)
    *(.text.*6server4http* .text.*6server7metrics* .text.*6server7systemd* .text.*12socket_table*)
    /* What the standard library needs to run a thread. */
    *(.text.*6thread7builder*)
    /* Looking up a host name, and the stdio that comes with it. */
    *(.text.*3net7resolve*)
    *libc.a:*addrinfo.lo(.text*) *libc.a:lookup_*(.text*) *libc.a:res[_o]*(.text*) *libc.a:dn*(.text*)
    *libc.a:inet_*(.text*) *libc.a:*printf.lo(.text*) *libc.a:*scan.lo(.text*) *libc.a:*qsort*(.text*)
    *libc.a:strto*.lo(.text*) *libc.a:strstr.lo(.text*) *libc.a:memmem.lo(.text*)
    /* The same in glibc, and the backtraces of a stock standard library, for "make static". */
    *(.text.*backtrace* .text.*gimli* .text.*addr2line* .text.*miniz_oxide* .text.*rustc_demangle*)
    *libc.a:*printf*.o(.text*) *libc.a:*scanf*.o(.text*) *libc.a:strto[df]*.o(.text*) *libc.a:strtold*.o(.text*)
    *libc.a:*nss*.o(.text*) *libc.a:nscd*.o(.text*) *libc.a:*dns*.o(.text*) *libc.a:ns_*.o(.text*)
    *libc.a:files-*.o(.text*) *libc.a:getaddrinfo.o(.text*) *libc.a:get*_r.o(.text*) *libc.a:gconv*.o(.text*)
    *libc.a:*gettext*.o(.text*) *libc.a:w*ops.o(.text*) *libc.a:*ftime*.o(.text*) *libc.a:tz*.o(.text*)
    *libc.a:*case*-*.o(.text*) *libc.a:wcs*-*.o(.text*)
    *libc.a:dl-open.o(.text*) *libc.a:dl-close.o(.text*)
  }
} INSERT AFTER .fini;

/* glibc's tables for that code. */
SECTIONS {
  .rodata.cold : {
    *libc.a:C-collate.o(.rodata*) *libc.a:fpioconst.o(.rodata*) *libc.a:*printf*.o(.rodata*) *libc.a:gconv*.o(.rodata*)
  }
} INSERT AFTER .rodata;

/* A panic aborts, so nothing reads the unwinding tables that a stock standard library and glibc bring. */
SECTIONS {
  /DISCARD/ : { *(EXCLUDE_FILE(*crtbegin*.o *crtend*.o) .eh_frame) }
} INSERT AFTER .bss;
