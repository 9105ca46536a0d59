# The kernels without XLA, for sanitizers and other CPUs. .ci/kernels builds this.
cmake_minimum_required(VERSION 3.18)
project(jaxpack_driver LANGUAGES CXX)

add_subdirectory(../../../lowering/kernels kernels)
add_executable(driver driver.cc)
target_link_libraries(driver PRIVATE jaxpack_kernels)
add_executable(driver_race driver_race.cc)
target_link_libraries(driver_race PRIVATE jaxpack_kernels)
