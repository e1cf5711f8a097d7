"""The Triton back end: fused kernels for chains and for any graph. Imported only when it runs.

Names that start with a capital are pointers, and those in capitals are known at compile time. A
vector over k labels takes `WIDTH` places in memory, and `K`, the next power of two, in a kernel.

Vectors are doubles, as on the CPU. Exponentials have the scores' own type, and so have the k²
sums of a message, unless some score is so large that singles would lose the others beside it.
"""
