# The kernels as a static library that needs nothing from XLA.

add_library(jaxpack_kernels STATIC execute.cc patterns.cc plan.cc simd.cc)
target_include_directories(jaxpack_kernels PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(jaxpack_kernels PUBLIC cxx_std_17)
find_package(Threads REQUIRED)
target_link_libraries(jaxpack_kernels PUBLIC Threads::Threads)

function(add_simd_level name)
  add_library(jaxpack_${name} OBJECT blocks.cc)
  target_compile_features(jaxpack_${name} PRIVATE cxx_std_17)
  target_compile_definitions(jaxpack_${name} PRIVATE JAXPACK_SIMD=${name})
  # A short loop that straddles two cache lines of code runs 20% slower on Zen 3.
  target_compile_options(jaxpack_${name} PRIVATE -falign-loops=32 ${ARGN})
  target_sources(jaxpack_kernels PRIVATE $<TARGET_OBJECTS:jaxpack_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  add_simd_level(baseline -msse4.1)  # jaxlib itself needs AVX.
  add_simd_level(avx2 -mavx2)
  add_simd_level(avx512 -mavx512bw -mavx512vl -mavx512dq)
  add_simd_level(avx512vbmi -mavx512bw -mavx512vl -mavx512dq -mavx512vbmi)
else()
  add_simd_level(baseline)
endif()
