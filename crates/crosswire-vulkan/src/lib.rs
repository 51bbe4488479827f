//! The Vulkan side of Crosswire.
