# The hook of our CDI specs runs on the host, whatever its C library, so it is static and has no part in the sanitizers.
file(GLOB cdi_hook_sources CONFIGURE_DEPENDS src/hook/cdi/*.cpp)
add_executable(gputend-cdi-hook ${cdi_hook_sources} src/base/files.cpp src/base/text.cpp)
gputend_unity(gputend-cdi-hook)
set_source_files_properties(${cdi_hook_sources} PROPERTIES UNITY_GROUP base)
target_include_directories(gputend-cdi-hook PRIVATE src)
target_compile_options(gputend-cdi-hook PRIVATE -fno-sanitize=all)
target_compile_definitions(gputend-cdi-hook PRIVATE FMT_HEADER_ONLY)
target_include_directories(gputend-cdi-hook SYSTEM PRIVATE $<TARGET_PROPERTY:lib::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_options(gputend-cdi-hook PRIVATE -static -s -fno-sanitize=all)
target_link_libraries(gputend-cdi-hook PRIVATE lib::boost lib::expected lib::json)

# gputend carries the hook inside itself, and copies it to the host. So no package or image needs another file.
set(cdi_hook_bytes ${PROJECT_BINARY_DIR}/cdi_hook_bytes.c)
file(CONFIGURE OUTPUT ${cdi_hook_bytes} CONTENT [[
__asm__(".pushsection .rodata\n"
        ".globl gputend_cdi_hook, gputend_cdi_hook_size\n"
        ".hidden gputend_cdi_hook, gputend_cdi_hook_size\n"
        "gputend_cdi_hook: .incbin \"@PROJECT_BINARY_DIR@/gputend-cdi-hook\"\n"
        "1: .balign 8\n"
        "gputend_cdi_hook_size: .quad 1b - gputend_cdi_hook\n"
        ".popsection");
]] @ONLY)
add_library(cdi_hook_bytes STATIC ${cdi_hook_bytes})
add_dependencies(cdi_hook_bytes gputend-cdi-hook)
set_target_properties(cdi_hook_bytes PROPERTIES UNITY_BUILD OFF)
set_source_files_properties(${cdi_hook_bytes} PROPERTIES OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/gputend-cdi-hook
                            COMPILE_OPTIONS -w)
target_link_libraries(gputend_kubernetes PRIVATE cdi_hook_bytes)
