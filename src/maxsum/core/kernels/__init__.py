"""How kernels are compiled and cached, and the SIMD pieces that they are written in."""
