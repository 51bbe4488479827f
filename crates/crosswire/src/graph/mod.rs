//! Declaring a graph: its resources here, its steps in [`steps`].

mod settings;
mod steps;

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::backend::Stored;
use crate::compile::{Draft, Options, compile};
use crate::decl::{
    Buffer, Home, Image, ImageDesc, Input, InputDecl, InputId, Kept, Param, Resource, ResourceDecl,
    Ring, Slot,
};
use crate::element::{Element, bytes_of};
use crate::error::{Error, Lift, Result};
use crate::gpu::Gpu;
use crate::identity::unique;
use crate::run::Pipeline;
use crate::step::StepDecl;
pub use settings::{Step, kind};
pub use steps::CopyEnd;

/// The most slots in a ring.
const MOST_SLOTS: usize = 4096;

/// Steps in the order you would run them, each saying what it touches.
///
/// A run's result is as if they had run in that order. No method here fails: [`Graph::compile`]
/// reports the first mistake.
pub struct Graph {
    gpu: Gpu,
    id: u64,
    resources: Vec<ResourceDecl>,
    inputs: Vec<InputDecl>,
    steps: Vec<StepDecl>,
    mistake: Option<Error>,
    imported: HashMap<u64, Resource>,
}

impl Gpu {
    /// Starts an empty graph.
    pub fn graph(&self) -> Graph {
        Graph {
            gpu: self.clone(),
            id: unique(),
            resources: Vec::new(),
            inputs: Vec::new(),
            steps: Vec::new(),
            mistake: None,
            imported: HashMap::new(),
        }
    }
}

impl Graph {
    /// The GPU that the graph will run on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// A buffer that belongs to one run. Those whose lives do not overlap share memory.
    pub fn buffer<T: Element>(&mut self, label: impl Into<String>, len: usize) -> Buffer<T> {
        self.buffer_in(label.into(), len, Home::Transient)
    }

    /// `slots` buffers of `len` elements, at most 4,096, shared by all runs.
    ///
    /// Writing a slot waits for its last reader, so that uploads run ahead by `slots` and no more.
    pub fn ring<T: Element>(
        &mut self,
        label: impl Into<String>,
        len: usize,
        slots: usize,
    ) -> Ring<T> {
        let label = label.into();
        if !(1..=MOST_SLOTS).contains(&slots) {
            self.refuse(format!(
                "ring {label:?} has {slots} slots, but must have 1 to {MOST_SLOTS}"
            ));
        }
        let slots = slots.clamp(1, MOST_SLOTS);
        let first = self.buffer_in(format!("{label}[0]"), len, Home::Ring);
        for slot in 1..slots {
            self.buffer_in::<T>(format!("{label}[{slot}]"), len, Home::Ring);
        }
        Ring { first, slots }
    }

    /// An image that belongs to one run.
    pub fn image(&mut self, label: impl Into<String>, desc: ImageDesc) -> Image {
        self.image_in(label.into(), desc, Home::Transient)
    }

    /// A scalar that each run sets.
    pub fn param<T: Element>(&mut self, label: impl Into<String>) -> Param<T> {
        Param(self.declare_input(label.into(), None), PhantomData)
    }

    /// A count that each run sets. `submit` refuses one above `most`, the buffers' capacity.
    pub fn size(&mut self, label: impl Into<String>, most: usize) -> Param<u32> {
        let most = u32::try_from(most).unwrap_or(u32::MAX);
        Param(self.declare_input(label.into(), Some(most)), PhantomData)
    }

    /// A value that each run gives to its closures.
    pub fn input<V: Send + Sync + 'static>(&mut self, label: impl Into<String>) -> Input<V> {
        Input(self.declare_input(label.into(), None), PhantomData)
    }

    /// Keeps a buffer from [`Graph::buffer`] on the GPU, as its run leaves it, for as long as the
    /// [`Run`](crate::Run) is held.
    pub fn keep<T: Element>(&mut self, buffer: Buffer<T>) -> Kept<T> {
        match self.resource_mut(buffer.extent.resource) {
            Some(ResourceDecl {
                home: home @ (Home::Transient | Home::Kept),
                ..
            }) if buffer.extent.flaw.is_none() => {
                *home = Home::Kept;
            }
            _ => self.refuse(
                "`keep` takes a buffer that this graph's `buffer` made, or a slice within it"
                    .into(),
            ),
        }
        Kept(buffer)
    }

    /// Checks and plans the graph, with every optimisation on.
    pub fn compile(self) -> Result<Pipeline> {
        self.compile_with(Options::default())
    }

    /// Checks and plans the graph.
    pub fn compile_with(self, options: Options) -> Result<Pipeline> {
        if let Some(mistake) = self.mistake {
            return Err(mistake);
        }
        let draft = Draft {
            backend: self.gpu.backend(),
            id: self.id,
            resources: self.resources,
            inputs: self.inputs,
        };
        let compiled = compile(draft, self.steps, &options)?;
        Pipeline::new(self.gpu, compiled, &options)
    }

    fn refuse(&mut self, message: String) {
        self.mistake.get_or_insert(Error::invalid(message));
    }

    fn resource_mut(&mut self, resource: Resource) -> Option<&mut ResourceDecl> {
        let ours = resource.graph == self.id;
        self.resources
            .get_mut(resource.index as usize)
            .filter(|_| ours)
    }

    fn declare_resource(
        &mut self,
        label: String,
        bytes: u64,
        image: Option<ImageDesc>,
        home: Home,
    ) -> Resource {
        let index = self.resources.len() as u32;
        self.resources.push(ResourceDecl {
            label,
            bytes,
            image,
            home,
            on_host: false,
        });
        Resource {
            graph: self.id,
            index,
        }
    }

    pub(crate) fn slot<M>(&mut self, label: &str) -> Slot<M> {
        Slot(self.declare_input(label.into(), None), PhantomData)
    }

    fn declare_input(&mut self, label: String, most: Option<u32>) -> InputId {
        let index = self.inputs.len() as u32;
        self.inputs.push(InputDecl { label, most });
        InputId {
            graph: self.id,
            index,
        }
    }

    pub(crate) fn buffer_in<T: Element>(
        &mut self,
        label: String,
        len: usize,
        home: Home,
    ) -> Buffer<T> {
        let bytes = bytes_of::<T>(len);
        if let Err(error) = self.gpu.backend().device.check_allocation(bytes).lift() {
            self.mistake
                .get_or_insert(error.about(format_args!("buffer {label:?}")));
        }
        Buffer::whole(self.declare_resource(label, bytes, None, home), len)
    }

    pub(crate) fn image_in(&mut self, label: String, mut desc: ImageDesc, home: Home) -> Image {
        if let Err(error) = desc.0.check(&self.gpu.backend().device) {
            self.refuse(format!("image {label:?}: {error}"));
            // The handle's methods must not overflow before `compile` reports this.
            desc = ImageDesc::new(desc.format(), 1, 1);
        }
        let bytes = desc.0.level_offset(desc.0.levels);
        let resource = self.declare_resource(label, bytes, Some(desc), home);
        Image {
            resource,
            desc,
            level: None,
        }
    }

    pub(crate) fn import_stored(&mut self, stored: &Arc<Stored>) -> Resource {
        if let Err(error) = stored.check_owner(self.gpu.backend()) {
            self.mistake.get_or_insert(error);
        }
        if let Some(&resource) = self.imported.get(&stored.key) {
            return resource;
        }
        let (label, home) = (stored.label.clone(), Home::Imported(stored.clone()));
        let resource =
            self.declare_resource(label, stored.bytes, stored.desc().map(ImageDesc), home);
        self.imported.insert(stored.key, resource);
        resource
    }
}
