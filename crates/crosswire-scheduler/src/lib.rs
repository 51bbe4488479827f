//! Plans graphs of Vulkan, CUDA and host steps, and decides what to issue next.
