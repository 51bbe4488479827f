//! A fake `libvulkan`. It copies between buffers, and runs no shader.

#![allow(non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};

use ash::vk;

use crate::queues::Work;
use crate::state::State;

/// Defines functions whose bodies see the locked state, and `find`, which gives each by its name.
/// A handle is taken as a number. Those that are `fallible` return a `VkResult`.
macro_rules! functions {
    ($state:ident:
     fallible { $($name:ident($($argument:ident: $type:ty),*) $body:block)* }
     infallible { $($other:ident($($given:ident: $of:ty),*) $rest:block)* }
    ) => {
        pub(super) fn find(name: &str) -> Option<*const std::ffi::c_void> {
            use crate::state::{fake_drivers_state, lock};
            $(extern "system" fn $name($($argument: $type),*) -> vk::Result {
                let $state = &mut *lock(fake_drivers_state());
                if $state.begin_vulkan(stringify!($name)) {
                    return vk::Result::ERROR_OUT_OF_HOST_MEMORY;
                }
                let result: ash::prelude::VkResult<()> = $body;
                result.err().unwrap_or_default()
            })*
            $(extern "system" fn $other($($given: $of),*) {
                let $state = &mut *lock(fake_drivers_state());
                $state.note(stringify!($other));
                $rest
            })*
            match name {
                $(stringify!($name) => Some($name as _),)*
                $(stringify!($other) => Some($other as _),)*
                _ => None,
            }
        }
    };
}

mod adapters;
mod commands;
mod objects;

/// A physical device that the fake lists.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// Its name.
    pub name: &'static CStr,
    /// Each byte of its UUID. CUDA's device `n` has `0xa0 + n`.
    pub uuid: u8,
    /// Whether it says that it is a CPU.
    pub software: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Object {
    pub kind: &'static str,
    /// What must outlive it, or 0.
    parent: u64,
    size: u64,
    /// An allocation's contents.
    bytes: Vec<u8>,
    /// The allocation that a buffer or image is bound to.
    memory: u64,
    /// What a command buffer holds.
    work: Vec<Work>,
}

#[derive(Debug, Default)]
pub(crate) struct Vulkan {
    pub objects: BTreeMap<u64, Object>,
    /// By descriptor, what it was exported from, and that device's UUID.
    pub exported: BTreeMap<i32, (u64, u8)>,
    pub lost: bool,
    uuid: u8,
}

impl State {
    /// Says whether the call is to fail for lack of memory.
    fn begin_vulkan(&mut self, name: &'static str) -> bool {
        self.note(name);
        self.strikes(crate::Side::Vulkan, name)
    }

    fn object(&mut self, handle: u64) -> &mut Object {
        if !self.vulkan.objects.contains_key(&handle) {
            self.complain("the object is not alive");
        }
        self.vulkan.objects.entry(handle).or_default()
    }

    fn make(&mut self, out: &mut u64, kind: &'static str, parent: u64) -> &mut Object {
        if parent != 0 {
            self.object(parent);
        }
        *out = self.new_handle();
        let object = Object {
            kind,
            parent,
            ..Object::default()
        };
        self.vulkan.objects.entry(*out).or_insert(object)
    }

    fn unmake(&mut self, handle: u64) {
        self.object(handle);
        self.check_unused(handle);
        // A pool takes its command buffers with it.
        (self.vulkan.objects)
            .retain(|_, object| (object.parent, object.kind) != (handle, "CommandBuffer"));
        let mut children = self.vulkan.objects.values().map(|object| object.parent);
        if children.any(|parent| parent == handle) {
            self.complain("something still depends on the object");
        }
        if self.objects.values().any(|object| object.imports == handle) {
            self.complain("CUDA still has its import");
        }
        self.vulkan.objects.remove(&handle);
        self.queues.timelines.remove(&handle);
    }

    fn alive(&self) -> ash::prelude::VkResult<()> {
        match self.vulkan.lost {
            true => Err(vk::Result::ERROR_DEVICE_LOST),
            false => Ok(()),
        }
    }
}

/// The items of a list that a call was given.
fn list<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: Vulkan asks that a list which is not empty is valid throughout the call.
    unsafe { std::slice::from_raw_parts(first, count as usize) }
}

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
