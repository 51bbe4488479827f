//! A fake `libvulkan`. It copies between buffers, and runs no shader.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_void};

#[macro_use]
mod functions;

mod adapters;
mod commands;
mod objects;
mod tracking;

#[unsafe(no_mangle)]
extern "system" fn vkGetInstanceProcAddr(_owner: u64, name: *const c_char) -> *const c_void {
    extern "system" fn ignore() {}
    // SAFETY: a function's name is a C string.
    let name = &*unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let finders = [
        adapters::find,
        objects::find,
        commands::find,
        commands::find_wait,
    ];
    let found = finders.iter().find_map(|find| find(name));
    found.unwrap_or(match name {
        "vkGetDeviceProcAddr" => vkGetInstanceProcAddr as _,
        "vkGetBufferDeviceAddress" => objects::vkGetBufferDeviceAddress as _,
        _ if name.starts_with("vkCmd") => ignore as _,
        _ => std::ptr::null(),
    })
}
