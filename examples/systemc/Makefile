TRYST ?= tryst
CXXFLAGS ?= -O2

all: cpu decoder

%: %.cpp tryst.hpp
	$(CXX) -std=c++17 $(CXXFLAGS) $< -lsystemc -o $@

tryst.hpp:
	$(TRYST) header >$@

.DELETE_ON_ERROR:
