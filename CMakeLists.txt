cmake_minimum_required(VERSION 3.25)
project(gputend VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

option(CMAKE_UNITY_BUILD "Compile the sources of a library together" ON)
option(GPUTEND_TESTS "Build the tests" ON)
option(GPUTEND_STATIC "Link in every library but glibc, from Debian 12's archives" OFF)
set(GPUTEND_OLD_GLIBC "" CACHE PATH "With GPUTEND_STATIC, a conda-forge environment with the glibc 2.28 to link against")
set(GPUTEND_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")
set(GPUTEND_NVML_INCLUDE "" CACHE PATH "The directory of the real nvml.h and cuda.h, which only the tests need")

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections -fstack-protector-strong)
add_compile_definitions(GPUTEND_VERSION="${PROJECT_VERSION}" GPUTEND_MULTIARCH="${CMAKE_SYSTEM_PROCESSOR}-linux-gnu")
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:-z,relro,-z,now)
if(GPUTEND_SANITIZE)
  add_compile_options(-fsanitize=${GPUTEND_SANITIZE} -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${GPUTEND_SANITIZE})
else()
  add_compile_options(-Os -D_FORTIFY_SOURCE=2)
endif()

include(cmake/dependencies.cmake)
include(cmake/portable.cmake)
include(cmake/folders.cmake)
include(cmake/kernels.cmake)

# What each folder may use; tools/check_layers.py holds the includes to these lines. The program is linked in this
# order, with the code that an agent seldom runs at the end, so that its pages stay out of the agent's memory.
gputend_folder(base LIBRARIES lib::boost lib::cereal lib::expected lib::fmt lib::json)
gputend_folder(model IN base USES base)
gputend_folder(health USES base model)
gputend_folder(metrics IN health USES base model)
gputend_folder(placement USES base model)
gputend_folder(config USES base model health http/web_config.h LIBRARIES lib::yaml)
gputend_folder(store USES base model LIBRARIES lib::sqlite)
gputend_folder(agent USES base model health placement sources config store)
gputend_folder(http USES base LIBRARIES lib::crypt lib::openssl lib::zlib)
gputend_folder(control USES base model health placement status http agent/agent_api.h)
gputend_folder(status IN control USES base model)
gputend_folder(web IN control USES base model http agent/agent_api.h)
gputend_folder(kubernetes USES base model health placement http rpc agent/agent_api.h agent/cluster_api.h
               LIBRARIES lib::yaml kubernetes_proto)
gputend_folder(rpc IN kubernetes USES base LIBRARIES lib::grpc)
gputend_folder(amd_health IN kubernetes USES base model rpc agent/agent_api.h LIBRARIES amd_health_proto)
gputend_folder(daemon USES base model health sources gpu_test config store agent http batch metrics control actions amd_health
               kubernetes notify web)
gputend_folder(batch USES base model placement status http agent/agent_api.h LIBRARIES lib::pugixml)
gputend_folder(actions USES base model health sources gpu_test agent/agent_api.h agent/cluster_api.h)
gputend_folder(gpu_test IN actions USES base model placement sources kernels/interface.h LIBRARIES kernel_images)
gputend_folder(notify IN actions USES base model health http agent/agent_api.h)
gputend_folder(sources USES base model LIBRARIES lib::pugixml lib::zlib)
gputend_folder(cli USES base model health placement status sources gpu_test config agent http batch metrics control actions
               amd_health kubernetes doctor daemon store fleet LIBRARIES lib::cli11)
gputend_folder(doctor IN cli USES base model status batch LIBRARIES lib::yaml)
gputend_folder(fleet IN cli USES base model status http)

# The program is built for size, which takes less memory and compiles sooner. These libraries are the exceptions.
if(NOT GPUTEND_SANITIZE)
  foreach(target gputend_base gputend_health gputend_placement)
    target_compile_options(${target} PRIVATE -O2)
  endforeach()
  # Boost's assertions and source locations spell out the names of its templates, which takes 160 KiB.
  target_compile_definitions(gputend_http PRIVATE BOOST_DISABLE_ASSERTS BOOST_DISABLE_CURRENT_LOCATION)
endif()

if(GPUTEND_SANITIZE MATCHES thread)
  target_compile_options(gputend_http PRIVATE -Wno-tsan) # Asio has fences, which it cannot follow.
endif()

add_executable(gputend ${gputend_objects} src/cli/main.cpp)
target_link_libraries(gputend PRIVATE gputend_cli runtime)

# It must start without a loader or a C library, so it has no part in the sanitizers or the stack protector.
add_executable(gputend-hook src/hook/main.cpp)
set_target_properties(gputend-hook PROPERTIES POSITION_INDEPENDENT_CODE OFF UNITY_BUILD OFF)
target_compile_options(gputend-hook PRIVATE -O2 -fno-pie -fno-exceptions -fno-stack-protector -fno-sanitize=all)
target_link_options(gputend-hook PRIVATE -nostdlib -static -no-pie -fno-sanitize=all)
add_dependencies(gputend gputend-hook)

include(cmake/cdi_hook.cmake)
include(cmake/install.cmake)

if(GPUTEND_TESTS)
  add_subdirectory(tests)
endif()
