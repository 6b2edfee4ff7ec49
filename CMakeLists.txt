# The C library alone, without Python. docs/building.md says how to use it.
#
#   pyfence::fences     header-only: <pyfence/fences.h>, <pyfence/atomics.h>, <pyfence/seqlock.h>,
#                       <pyfence/cuda/*.cuh>
#   pyfence::pyfence    all of it; static unless BUILD_SHARED_LIBS is on
cmake_minimum_required(VERSION 3.21)

file(STRINGS pyfence/__init__.py version REGEX "^__version__ = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(pyfence VERSION "${version}" LANGUAGES C
        DESCRIPTION "Memory fences, atomics and the hand-offs built on them")

option(PYFENCE_INSTALL "Add pyfence to the install target" ${PROJECT_IS_TOP_LEVEL})

include(GNUInstallDirs)
find_package(Threads REQUIRED)

set(src "${PROJECT_SOURCE_DIR}/src")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${src}/*.c")
list(FILTER sources EXCLUDE REGEX "/selftest/[^/]*$")
file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${src}" "${src}/*.h" "${src}/cuda/*.cuh")

# A build tree has the headers under the same names as an installation.
foreach(header IN LISTS headers)
  configure_file("${src}/${header}" "include/pyfence/${header}" COPYONLY)
endforeach()

add_library(pyfence_fences INTERFACE)
add_library(pyfence::fences ALIAS pyfence_fences)
set_target_properties(pyfence_fences PROPERTIES EXPORT_NAME fences)
target_include_directories(pyfence_fences INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

add_library(pyfence ${sources})
add_library(pyfence::pyfence ALIAS pyfence)
set_target_properties(pyfence PROPERTIES
  C_STANDARD 99
  POSITION_INDEPENDENT_CODE ON
  VERSION "${PROJECT_VERSION}"
  SOVERSION "${PROJECT_VERSION_MAJOR}")
target_link_libraries(pyfence PUBLIC pyfence::fences PRIVATE Threads::Threads)

if(WIN32)
  target_link_libraries(pyfence PRIVATE synchronization)
  set(system_libraries -lsynchronization)
else()
  set(system_libraries -pthread)
endif()

if(BUILD_SHARED_LIBS)
  include(cmake/exports.cmake)
endif()

# Without a build type nothing is optimised, which nobody wants of an installed copy.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

if(PYFENCE_INSTALL)
  include(cmake/install.cmake)
endif()
