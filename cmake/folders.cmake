# A folder under src/ is a library of all its sources; its *_test.cpp files belong to the unit tests. The common
# headers cost more than a small folder's own code, so such a folder is compiled IN another's library.
# gputend_objects collects the libraries' objects, in the order of the calls.
function(gputend_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 FOLDER "" "IN" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cpp$")
  if(FOLDER_IN)
    set(library gputend_${FOLDER_IN})
    add_library(gputend_${name} INTERFACE)
    target_link_libraries(gputend_${name} INTERFACE ${library})
  else()
    set(library gputend_${name})
    add_library(${library} STATIC)
    target_include_directories(${library} PUBLIC src)
    set(gputend_objects ${gputend_objects} $<TARGET_OBJECTS:${library}> PARENT_SCOPE)
  endif()
  target_sources(${library} PRIVATE ${sources})
  gputend_unity(${library} ${sources})
  if(FOLDER_IN)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${FOLDER_IN})
  endif()
  list(FILTER FOLDER_USES EXCLUDE REGEX "\\.h$")
  list(TRANSFORM FOLDER_USES PREPEND gputend_)
  list(REMOVE_ITEM FOLDER_USES ${library})
  target_link_libraries(${library} PUBLIC ${FOLDER_USES} ${FOLDER_LIBRARIES})

  file(GLOB protos CONFIGURE_DEPENDS src/${name}/proto/*.proto)
  if(protos)
    gputend_protos(${name}_proto ${protos})
  endif()

  file(GLOB assets CONFIGURE_DEPENDS src/${name}/assets/*)
  if(assets)
    gputend_embed(${library} ${assets})
  endif()
endfunction()

# Headers take most of the compiler's time, so the sources of each library are compiled as one. Names in their
# anonymous namespaces must therefore differ. -DCMAKE_UNITY_BUILD=OFF compiles each file by itself.
function(gputend_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_compile_options(${target} PRIVATE -Wno-subobject-linkage) # It takes each included source for a header.
  foreach(source IN LISTS ARGN)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src OUTPUT_VARIABLE name)
    string(REGEX REPLACE "/.*" "" group ${name})
    if(name MATCHES "^sources/captured/") # It is large enough by itself.
      set(group sources_captured)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

function(gputend_embed target)
  set(source ${PROJECT_BINARY_DIR}/${target}_assets.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(OUTPUT ${source} COMMAND ${CMAKE_COMMAND} -DOUTPUT=${source} "-DFILES=${ARGN}" -P ${script}
                     DEPENDS ${script} ${ARGN} VERBATIM)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -w)
endfunction()

add_custom_target(proto_headers) # All that the linter needs.

function(gputend_protos target)
  set(out ${PROJECT_BINARY_DIR}/${target})
  file(MAKE_DIRECTORY ${out})
  add_library(${target} STATIC)
  foreach(proto IN LISTS ARGN)
    cmake_path(GET proto STEM stem)
    cmake_path(GET proto PARENT_PATH directory)
    set(generated ${out}/${stem}.pb.cc ${out}/${stem}.grpc.pb.cc)
    add_custom_command(
      OUTPUT ${generated} ${out}/${stem}.pb.h ${out}/${stem}.grpc.pb.h
      COMMAND ${PROTOC} -I${directory} --cpp_out=${out} --grpc_out=${out}
              --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${proto}
      DEPENDS ${proto})
    target_sources(${target} PRIVATE ${generated})
    add_custom_target(${target}_${stem} DEPENDS ${generated})
    add_dependencies(proto_headers ${target}_${stem})
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC ${out})
  target_compile_options(${target} PRIVATE -w)
  target_link_libraries(${target} PUBLIC lib::grpc)
endfunction()
