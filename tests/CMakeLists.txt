find_package(GTest CONFIG REQUIRED)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*_test.cpp)
if(NOT GPUTEND_NVML_INCLUDE)
  list(FILTER unit_tests EXCLUDE REGEX "_api_test")
endif()
add_executable(unit_tests ${unit_tests})
target_link_libraries(unit_tests PRIVATE gputend_cli GTest::gmock_main runtime)
gputend_unity(unit_tests ${unit_tests})
# Most directories' tests take less time than gtest's headers, so they share one unit.
set(small_tests ${unit_tests})
list(FILTER small_tests EXCLUDE REGEX "/src/(agent|cli|portable)/|_api_test")
set_source_files_properties(${small_tests} PROPERTIES UNITY_GROUP small)
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_compile_definitions(unit_tests PRIVATE GPUTEND_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

add_library(sanitizer_options OBJECT sanitizer_options.cpp)
target_link_options(sanitizer_options INTERFACE LINKER:--export-dynamic-symbol=__*san_default_options)
if(GPUTEND_SANITIZE)
  target_link_libraries(gputend PRIVATE sanitizer_options)
endif()

add_executable(placement_bench EXCLUDE_FROM_ALL bench/placement.cpp)
target_link_libraries(placement_bench PRIVATE gputend_placement gputend_sources runtime)

# tools/fuzz.sh builds these with clang; this is so that the linters and editors know how they compile.
file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/*.cpp)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_targets})
set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)
target_link_libraries(fuzz_targets PRIVATE gputend_config gputend_sources)

if(GPUTEND_NVML_INCLUDE)
  target_include_directories(unit_tests SYSTEM PRIVATE ${GPUTEND_NVML_INCLUDE})
  link_libraries(runtime)

  # The two runtimes share the interpreter that runs the kernels.
  add_library(fake_gpu OBJECT fake_gpu/device.cpp fake_gpu/ptx_parser.cpp fake_gpu/ptx_warp.cpp fake_nvml/state.cpp)
  target_compile_options(fake_gpu PRIVATE -O2)
  add_library(fake_cuda MODULE fake_gpu/fake_cuda.cpp)
  target_include_directories(fake_cuda SYSTEM PRIVATE ${GPUTEND_NVML_INCLUDE})
  target_link_libraries(fake_cuda PRIVATE fake_gpu)
  set_target_properties(fake_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(EXISTS /usr/include/hip/hip_runtime_api.h AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_PREFIX_PATH)
    add_library(fake_hip MODULE fake_gpu/fake_hip.cpp)
    target_link_libraries(fake_hip PRIVATE fake_gpu)
    target_compile_definitions(fake_hip PRIVATE __HIP_PLATFORM_AMD__)
    set_target_properties(fake_hip PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  endif()

  add_executable(fake_nvidia_smi fake_nvml/fake_nvidia_smi.cpp fake_nvml/state.cpp)
  target_link_libraries(fake_nvidia_smi PRIVATE sanitizer_options)

  add_library(fake_nvml_replay MODULE fake_nvml/replay.cpp fake_nvml/state.cpp)
  target_link_libraries(fake_nvml_replay PRIVATE gputend_base)
  set_target_properties(fake_nvml_replay PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

  # One fake, several libraries that export more or fewer of its symbols.
  add_library(fake_nvml OBJECT fake_nvml/fake_nvml.cpp fake_nvml/state.cpp)
  target_include_directories(fake_nvml SYSTEM PRIVATE ${GPUTEND_NVML_INCLUDE})
  foreach(variant current early535 old bare)
    set(exports ${CMAKE_CURRENT_SOURCE_DIR}/fake_nvml/${variant}.map)
    add_library(fake_nvml_${variant} MODULE $<TARGET_OBJECTS:fake_nvml>)
    target_link_options(fake_nvml_${variant} PRIVATE LINKER:--version-script=${exports})
    set_target_properties(fake_nvml_${variant} PROPERTIES LINK_DEPENDS ${exports}
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  endforeach()
endif()
