//! Declares the fake's Vulkan functions.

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
