//! Keeps track of Vulkan's calls and objects, and of the rules that they break.

use ash::vk;

use crate::records::{Side, VulkanObject};
use crate::state::State;

impl State {
    /// Says whether the call is to fail for lack of memory.
    pub(super) fn begin_vulkan(&mut self, name: &'static str) -> bool {
        self.note(name);
        self.strikes(Side::Vulkan, name)
    }

    pub(super) fn object(&mut self, handle: u64) -> &mut VulkanObject {
        if !self.vulkan.objects.contains_key(&handle) {
            self.complain("the object is not alive");
        }
        self.vulkan.objects.entry(handle).or_default()
    }

    pub(super) fn make(
        &mut self,
        out: &mut u64,
        kind: &'static str,
        parent: u64,
    ) -> &mut VulkanObject {
        if parent != 0 {
            self.object(parent);
        }
        *out = self.new_handle();
        let object = VulkanObject {
            kind,
            parent,
            ..VulkanObject::default()
        };
        self.vulkan.objects.entry(*out).or_insert(object)
    }

    pub(super) fn unmake(&mut self, handle: u64) {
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

    pub(super) fn alive(&self) -> ash::prelude::VkResult<()> {
        match self.vulkan.lost {
            true => Err(vk::Result::ERROR_DEVICE_LOST),
            false => Ok(()),
        }
    }
}
