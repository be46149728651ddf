cmake_minimum_required(VERSION 3.18)
project(segment CXX)

find_path(ORT_INCLUDE onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)

add_executable(segment segment.cpp)
target_compile_features(segment PRIVATE cxx_std_17)
target_include_directories(segment PRIVATE ${ORT_INCLUDE})
target_link_libraries(segment PRIVATE ${ORT_LIBRARY})
# conda-forge's build needs the C++ library that lies beside it, which may be newer than the compiler's.
get_filename_component(ORT_FOLDER ${ORT_LIBRARY} DIRECTORY)
target_link_directories(segment PRIVATE ${ORT_FOLDER})
