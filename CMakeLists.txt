cmake_minimum_required(VERSION 3.18)
project(jaxpack LANGUAGES CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_subdirectory(lowering/kernels)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import jaxlib; print(jaxlib.__path__[0], jaxlib.__version__, sep=';', end='')"
  OUTPUT_VARIABLE jaxlib)
list(GET jaxlib 0 jaxlib_folder)
list(GET jaxlib 1 jaxlib_version)

add_library(jaxpack_native MODULE lowering/kernels/handler.cc)
set_target_properties(jaxpack_native PROPERTIES PREFIX "lib" SUFFIX ".so")
target_include_directories(jaxpack_native SYSTEM PRIVATE ${jaxlib_folder}/include)
target_compile_definitions(jaxpack_native PRIVATE JAXPACK_JAXLIB_VERSION="${jaxlib_version}")
target_link_libraries(jaxpack_native PRIVATE jaxpack_kernels)
install(TARGETS jaxpack_native LIBRARY DESTINATION jaxpack)
