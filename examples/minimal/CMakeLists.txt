# For an installed weft: cmake -B build -DCMAKE_PREFIX_PATH=WEFT && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(minimal CXX)

find_package(weft REQUIRED)
add_executable(minimal minimal.cc)
target_link_libraries(minimal PRIVATE weft::weft)
