# SPDX-License-Identifier: MIT
# A user's project: the README's program as fit.c, and C++ beside it. -DRANKS=ON adds MPI.
cmake_minimum_required(VERSION 3.19)
project(user C CXX)
set(CMAKE_CXX_STANDARD 20)

find_package(libtensor 0.1 REQUIRED)
add_executable(fit fit.c)
target_link_libraries(fit PRIVATE libtensor::libtensor)
add_executable(sum sum.cpp)
target_link_libraries(sum PRIVATE libtensor::libtensor)

if(RANKS)
  find_package(libtensor 0.1 REQUIRED COMPONENTS mpi)
  add_executable(ranks ranks.cpp)
  target_link_libraries(ranks PRIVATE libtensor::mpi)
endif()
