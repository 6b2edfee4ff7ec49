# The targets of CMakeLists.txt, made of the headers and the static library in the Python package.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

if(TARGET pyfence::pyfence)
  return()
endif()

get_filename_component(_pyfence_package "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

add_library(pyfence::fences INTERFACE IMPORTED)
target_include_directories(pyfence::fences INTERFACE "${_pyfence_package}/include")

add_library(pyfence::pyfence STATIC IMPORTED)
set_target_properties(pyfence::pyfence PROPERTIES
  IMPORTED_LOCATION "${_pyfence_package}/libs/@library@")
target_link_libraries(pyfence::pyfence INTERFACE
  pyfence::fences Threads::Threads "$<$<PLATFORM_ID:Windows>:synchronization>")

unset(_pyfence_package)
