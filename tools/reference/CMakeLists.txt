lanewise_library(lanewise_reference SOURCES *.cpp LINKS lanewise_shared Threads::Threads)
# Checks must be quick in every build type, and float32 emulation must round at every step.
target_compile_options(lanewise_reference PRIVATE -O2 -ffp-contract=off)
