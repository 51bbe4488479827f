//! Runs Vulkan passes, CUDA kernels and host work as one graph.
