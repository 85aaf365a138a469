lanewise_library(lanewise_test_support SOURCES *.cpp LINKS lanewise_harness)
# Like the references, it must be quick in every build type.
target_compile_options(lanewise_test_support PRIVATE -O2 -ffp-contract=off)
