# The same libraries as binding.gyp, for cmake-js: `npm run build:cmake`.
cmake_minimum_required(VERSION 3.15)
project(vramkit LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_SHARED_LIBRARY_PREFIX "")
find_package(Threads REQUIRED)

set(VRAMKIT_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address or thread")
if(VRAMKIT_SANITIZE)
  add_compile_options(-fsanitize=${VRAMKIT_SANITIZE} -fno-sanitize-recover=all -g -O1)
  add_link_options(-fsanitize=${VRAMKIT_SANITIZE})
endif()
if(NOT MSVC)
  add_compile_options(-Wall -Wextra)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The driver's thread outlives a worker thread that loaded us, so our code must never be unmapped.
  add_link_options(-Wl,-z,nodelete)
endif()

file(GLOB addon_sources native/*.cc)
add_library(vramkit SHARED ${addon_sources} ${CMAKE_JS_SRC})
set_target_properties(vramkit PROPERTIES SUFFIX ".node")
target_include_directories(vramkit SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(vramkit PRIVATE
  NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_link_libraries(vramkit PRIVATE ${CMAKE_JS_LIB} ${CMAKE_DL_LIBS} Threads::Threads)

file(GLOB simulator_sources native/simulator/*.cc)
add_library(vramkit_simulator SHARED ${simulator_sources})
target_compile_definitions(vramkit_simulator PRIVATE VRAMKIT_SIMULATOR)
target_link_libraries(vramkit_simulator PRIVATE Threads::Threads)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  file(GLOB count_sources native/limit/*.cc)
  target_sources(vramkit_simulator PRIVATE ${count_sources})

  # Preloaded into every process of a job, so it uses nothing of the C++ runtime.
  file(GLOB preload_sources native/limit/preload/*.cc)
  add_library(vramkit_limit SHARED ${count_sources} ${preload_sources})
  target_compile_options(vramkit_limit PRIVATE -fno-exceptions -fno-rtti -fvisibility-inlines-hidden)
  # These two make glibc's headers call symbols that musl lacks, and a musl program could then not start.
  target_compile_options(vramkit_limit PRIVATE -U_FILE_OFFSET_BITS -U_FORTIFY_SOURCE)
  target_link_options(vramkit_limit PRIVATE -Wl,--as-needed)
  target_link_libraries(vramkit_limit PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
endif()

# On Windows cmake-js makes Node's import library from a list of its symbols.
if(MSVC AND CMAKE_JS_NODELIB_DEF AND CMAKE_JS_NODELIB_TARGET)
  execute_process(COMMAND ${CMAKE_AR} /def:${CMAKE_JS_NODELIB_DEF} /out:${CMAKE_JS_NODELIB_TARGET} ${CMAKE_STATIC_LINKER_FLAGS})
endif()
