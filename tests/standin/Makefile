# Run by scripts/with-standin, in the folder that receives the libraries.
# `source` and `sdk` are links there, so no path with a space in it reaches make.
VPATH := source
CXXFLAGS := -std=c++17 -O2 -g1 -fPIC -fno-semantic-interposition -pthread -Wall -Wextra -Werror \
  -Isource -isystem sdk/include -MD -MP

driver := $(patsubst source/%.cc,%.o,$(wildcard source/core/*.cc source/cuda/driver_*.cc)) \
  cuda/attributes.o cuda/errors.o cuda/image.o

# cudarc tries the unversioned names first, and must not find a real library by them.
all: libcuda.so libcudart.so libcublas.so libcublasLt.so

libcuda.so: libcuda.so.1
	ln -sf $< $@
lib%.so: lib%.so.13
	ln -sf $< $@

# The core lives in the driver, which has no symbol versions. The other libraries version their
# symbols by their own name, as NVIDIA's do.
libcuda.so.1: $(driver)
libcudart.so.13: cuda/runtime.o libcuda.so.1
libcublas.so.13: cuda/blas.o libcuda.so.1
libcublasLt.so.13: cuda/blas_lt.o libcuda.so.1
libcudart.so.13 libcublas.so.13 libcublasLt.so.13: private VERSIONS := -Wl,--default-symver

# The rename leaves programs that are still running with their old copy.
libcuda.so.1 libcudart.so.13 libcublas.so.13 libcublasLt.so.13:
	$(CXX) -shared -pthread -o $@.new $^ $(VERSIONS) \
	  -Wl,-soname,$@,-rpath,'$$ORIGIN',-z,nodelete,-z,defs,-Bsymbolic-functions
	mv $@.new $@

%.o: %.cc source/Makefile
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -c -o $@ $<

-include $(wildcard */*.d)
