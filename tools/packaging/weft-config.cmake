# find_package(weft) defines weft::weft: the C++ and the C API.

if(TARGET weft::weft)
  return()
endif()

get_filename_component(_weft_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
add_library(weft::weft SHARED IMPORTED)

# A program must load this C++ runtime, which may be newer than its compiler's.
set_target_properties(weft::weft PROPERTIES
  IMPORTED_LOCATION "${_weft_prefix}/lib/libweft.so.0"
  IMPORTED_SONAME libweft.so.0
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_weft_prefix}/include"
  INTERFACE_LINK_LIBRARIES "${_weft_prefix}/@RUNTIME@/libstdc++.so.6;-pthread")
unset(_weft_prefix)
