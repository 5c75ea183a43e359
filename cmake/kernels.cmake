# Only a tuned kernel's own file gets its instruction set's flags, and only its own processor compiles it.
get_filename_component(x86 ${CMAKE_CURRENT_LIST_DIR}/../src/kernels/x86 ABSOLUTE)
get_filename_component(arm ${x86}/../arm ABSOLUTE)
option(MOTET_WATCH_KERNELS "ThreadSanitizer checks the x86 inner loops too, which is tens of times slower" OFF)
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" MOTET_X86_64)
if(MOTET_X86_64)
    set(avx2 -mavx2 -mfma -mf16c)
    if(MOTET_SANITIZE MATCHES fuzzer)
        list(APPEND avx2 -O2 -fno-sanitize=all -Qunused-arguments) # Checked, they take minutes to compile.
    elseif(MOTET_SANITIZE MATCHES address)
        # In unrolled code these take minutes to compile, and ASan still checks every access.
        list(APPEND avx2 -fno-sanitize-address-use-after-scope
             -fno-sanitize=pointer-overflow,null,object-size,bounds,alignment)
    elseif(MOTET_SANITIZE MATCHES thread AND NOT MOTET_WATCH_KERNELS)
        list(APPEND avx2 -O2 -fno-sanitize=thread)
    elseif(MOTET_SANITIZE MATCHES thread)
        list(APPEND avx2 -O2) # With less, a tile's sums stay in memory, where every access is checked.
    endif()
    set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    set_property(SOURCE ${x86}/avx2.c PROPERTY COMPILE_OPTIONS ${avx2})
    set_property(SOURCE ${x86}/avx512.c PROPERTY COMPILE_OPTIONS ${avx512})
    set_property(SOURCE ${x86}/avx512_vnni.c PROPERTY COMPILE_OPTIONS ${avx512} -mavx512vnni)
else()
    set_property(SOURCE ${x86}/avx2.c ${x86}/avx512.c ${x86}/avx512_vnni.c PROPERTY HEADER_FILE_ONLY ON)
endif()

check_symbol_exists(__aarch64__ "" MOTET_AARCH64)
if(MOTET_AARCH64)
    # GCC's first scheduling pass moves loads so far up that a tile's sums no longer fit the registers.
    set_property(SOURCE ${arm}/neon.c PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod
                 $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
else()
    set_property(SOURCE ${arm}/neon.c PROPERTY HEADER_FILE_ONLY ON)
endif()
