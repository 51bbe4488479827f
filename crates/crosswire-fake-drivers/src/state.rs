//! What the fake remembers: calls, live objects and broken rules.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::queues::{Queues, Side};
use crate::vulkan::{Adapter, Vulkan};

/// The `CUresult` of a failure.
pub(crate) type Outcome = Result<(), u32>;

pub(crate) const DEVICES: usize = 2;
const INVALID_CONTEXT: u32 = 201;
const INVALID_HANDLE: u32 = 400;

thread_local! {
    pub(crate) static CONTEXT_STACK: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

#[unsafe(no_mangle)]
pub(crate) fn fake_drivers_state() -> &'static Mutex<State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        Mutex::new(State {
            version: 13_000,
            // In the opposite order to CUDA's, behind one that CUDA does not list.
            adapters: [(c"Integrated", 0x11), (c"Second", 0xa1), (c"First", 0xa0)]
                .map(|(name, uuid)| Adapter {
                    name,
                    uuid,
                    software: false,
                })
                .into(),
            next_handle: 1 << 40,
            ..State::default()
        })
    });
    &STATE
}

/// A failed assertion may hold the lock, and the test's objects must still drop.
pub(crate) fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One call to the driver.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// The symbol that was called.
    pub name: &'static str,
    /// The bytes of each descriptor or number that is worth checking.
    pub inputs: Vec<Vec<u8>>,
    /// For an import by name, that name.
    pub object_name: Option<String>,
}

/// A failure that is to come at one call.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// The call's name.
    pub call: &'static str,
    /// How many calls of that name pass first.
    pub after: usize,
    /// Whether the call's side is lost there. Otherwise that one call finds no memory.
    pub loses: bool,
}

#[derive(Debug)]
pub(crate) struct Object {
    pub kind: &'static str,
    pub context: u64,
    /// What must outlive it, or 0.
    pub parent: u64,
    pub size: u64,
    /// The Vulkan object that it was imported from, or 0.
    pub imports: u64,
}

/// The fake's state, which tests read and set.
#[derive(Debug, Default)]
pub struct State {
    /// Every call so far.
    pub calls: Vec<Call>,
    /// What `cuDriverGetVersion` gives.
    pub version: i32,
    /// Fails the call that comes after this many more, not counting those that free something.
    pub fail_after: Option<usize>,
    /// Fails all work with this code, as a lost context does.
    pub lost: Option<u32>,
    /// Whether streams and events have unfinished work.
    pub busy: bool,
    /// What the linker makes of any PTX.
    pub linked: Vec<u8>,
    /// How often each device's primary context is retained.
    pub retained: [usize; DEVICES],
    /// The failure to come. It is taken when it strikes.
    pub fault: Option<Fault>,
    /// The side whose work never ends.
    pub stalled: Option<Side>,
    /// Whether CUDA's signals fail to reach Vulkan's timelines.
    pub mute: bool,
    /// The devices that Vulkan lists.
    pub adapters: Vec<Adapter>,
    /// The calls that `fault` could have struck.
    pub fallible: Vec<&'static str>,
    /// The rules that were broken.
    pub violations: Vec<String>,
    pub(crate) vulkan: Vulkan,
    pub(crate) queues: Queues,
    pub(crate) objects: BTreeMap<u64, Object>,
    /// Handles that need no destructor, such as mip levels, each with the object that owns it.
    pub(crate) parts: BTreeMap<u64, u64>,
    pub(crate) link_log: usize,
    next_handle: u64,
}

impl State {
    /// A device's primary context.
    pub fn primary_context(device: usize) -> u64 {
        0x100 + device as u64
    }

    /// A context on a device that some other library made.
    pub fn foreign_context(device: usize) -> u64 {
        0x200 + device as u64
    }

    /// The last call of this name.
    pub fn last(&self, name: &str) -> Call {
        let found = self.calls.iter().rfind(|call| call.name == name);
        found
            .unwrap_or_else(|| panic!("{name} was not called"))
            .clone()
    }

    /// Empties the record, and returns the names in it other than those of context switches.
    pub fn take_names(&mut self) -> Vec<&'static str> {
        let names = self.calls.drain(..).map(|call| call.name);
        names.filter(|name| !name.contains("Current")).collect()
    }

    /// The kinds of all live objects.
    pub fn live(&self) -> Vec<&'static str> {
        let vulkan = self.vulkan.objects.values().map(|object| object.kind);
        let cuda = self.objects.values().map(|object| object.kind);
        cuda.chain(vulkan).collect()
    }

    /// Starts again with drivers that work, and gives the kinds of the objects that were left.
    pub fn restart(&mut self) -> Vec<&'static str> {
        let mut left = self.live();
        left.extend((self.retained != [0; DEVICES]).then_some("context"));
        *self = Self {
            version: self.version,
            adapters: std::mem::take(&mut self.adapters),
            violations: std::mem::take(&mut self.violations),
            next_handle: self.next_handle,
            ..Self::default()
        };
        left
    }

    pub(crate) fn assert_clean(&self) {
        assert_eq!(self.violations, [""; 0], "the driver's rules were broken");
        assert_eq!(self.live(), [""; 0], "objects were leaked");
        assert_eq!(
            self.retained, [0; DEVICES],
            "primary contexts were not released"
        );
    }

    pub(crate) fn note(&mut self, name: &'static str) {
        self.calls.push(Call {
            name,
            ..Call::default()
        });
    }

    /// Lets the fault strike if this is its call, and says whether the call finds no memory.
    pub(crate) fn strikes(&mut self, side: Side, name: &'static str) -> bool {
        self.fallible.push(name);
        let Some(fault) = self.fault.take_if(|fault| fault.call == name) else {
            return false;
        };
        match fault.after.checked_sub(1) {
            Some(after) => self.fault = Some(Fault { after, ..fault }),
            None if fault.loses => self.lose(side),
            None => return true,
        }
        false
    }

    pub(crate) fn begin(&mut self, name: &'static str) -> Outcome {
        const OUT_OF_MEMORY: u32 = 2;
        self.note(name);
        let frees = [
            "Destroy",
            "Free",
            "Release",
            "Unload",
            "Unregister",
            "Unmap",
            "Pop",
            "EndCapture",
        ];
        if frees.iter().any(|word| name.contains(word)) {
            return Ok(());
        }
        // Switching contexts only changes a value of the calling thread.
        let struck = !name.contains("Current") && self.strikes(Side::Cuda, name);
        let due = struck || self.fail_after == Some(0);
        self.fail_after = self.fail_after.and_then(|count| count.checked_sub(1));
        match self.lost {
            _ if due => Err(OUT_OF_MEMORY),
            Some(code) if !name.contains("Current") => Err(code),
            _ => Ok(()),
        }
    }

    pub(crate) fn call(&mut self) -> &mut Call {
        self.calls.last_mut().expect("`begin` recorded it")
    }

    pub(crate) fn record(&mut self, bytes: &[u8]) {
        self.call().inputs.push(bytes.into());
    }

    pub(crate) fn complain(&mut self, rule: &str) {
        let name = self.call().name;
        self.violations.push(format!("{name}: {rule}"));
    }

    pub(crate) fn violate<T>(&mut self, code: u32, rule: &str) -> Result<T, u32> {
        self.complain(rule);
        Err(code)
    }

    pub(crate) fn context(&mut self) -> Result<u64, u32> {
        match CONTEXT_STACK.with_borrow(|stack| stack.last().copied()) {
            Some(context) => Ok(context),
            None => self.violate(INVALID_CONTEXT, "no context is current"),
        }
    }

    pub(crate) fn new_handle(&mut self) -> u64 {
        // Far apart, so that a handle can be the address of an allocation.
        self.next_handle += 1 << 32;
        self.next_handle
    }

    /// The live object that `handle` is, or is a part of, checking that its context is current.
    pub(crate) fn find(&mut self, handle: u64) -> Result<u64, u32> {
        let (handle, current) = (*self.parts.get(&handle).unwrap_or(&handle), self.context()?);
        match self.objects.get(&handle) {
            None => self.violate(INVALID_HANDLE, "the object is not alive"),
            Some(object) if object.context != current => {
                self.violate(INVALID_CONTEXT, "the object's context is not current")
            }
            Some(_) => Ok(handle),
        }
    }

    pub(crate) fn uses(&mut self, handles: &[u64]) -> Outcome {
        handles
            .iter()
            .try_for_each(|&handle| self.find(handle).map(drop))
    }

    pub(crate) fn create(&mut self, out: &mut u64, kind: &'static str, parent: u64) -> Outcome {
        let context = self.context()?;
        let parent = if parent == 0 { 0 } else { self.find(parent)? };
        *out = self.new_handle();
        self.objects.insert(
            *out,
            Object {
                kind,
                context,
                parent,
                size: 0,
                imports: 0,
            },
        );
        Ok(())
    }

    pub(crate) fn create_part(&mut self, out: &mut u64, owner: u64) -> Outcome {
        let owner = self.find(owner)?;
        *out = self.new_handle();
        self.parts.insert(*out, owner);
        Ok(())
    }

    pub(crate) fn child(&self, parent: u64, kind: &str) -> Option<u64> {
        let mut objects = self.objects.iter();
        objects
            .find(|(_, o)| o.parent == parent && o.kind == kind)
            .map(|(&handle, _)| handle)
    }

    pub(crate) fn destroy(&mut self, handle: u64, kind: &str) -> Outcome {
        self.find(handle)?;
        if self
            .objects
            .get(&handle)
            .is_none_or(|object| object.kind != kind)
        {
            return self.violate(INVALID_HANDLE, "the object is of another kind");
        }
        if self.objects.values().any(|object| object.parent == handle) {
            return self.violate(INVALID_HANDLE, "something still depends on the object");
        }
        self.check_unused(handle);
        self.objects.remove(&handle);
        Ok(())
    }
}
