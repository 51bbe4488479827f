//! A launch's arguments.

use std::ffi::c_void;
use std::ops::Range;

/// What [`Params::push`] takes: a number, a `bool`, or an array of either. It is sealed.
pub trait ParamValue: sealed::Bytes {}

mod sealed {
    pub trait Bytes {
        fn bytes(&self) -> &[u8];
    }
}

macro_rules! param_values {
    ($($type:ty),*) => {$(
        impl ParamValue for $type {}
        impl sealed::Bytes for $type {
            fn bytes(&self) -> &[u8] {
                bytemuck::bytes_of(self)
            }
        }

        impl<const N: usize> ParamValue for [$type; N] {}
        impl<const N: usize> sealed::Bytes for [$type; N] {
            fn bytes(&self) -> &[u8] {
                bytemuck::cast_slice(self)
            }
        }
    )*};
}
param_values!(
    bool, i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, f32, f64
);

/// A kernel's arguments, packed into one block. Refilling it allocates nothing.
#[derive(Debug, Default)]
pub struct Params {
    words: Vec<u64>,
    /// Each argument's bytes within `words`.
    spans: Vec<Range<usize>>,
    /// Each argument's address.
    addresses: Vec<usize>,
}

impl Params {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a value. Buffers, surfaces and textures are passed as a `u64`.
    pub fn push<T: ParamValue>(&mut self, value: T) -> &mut Self {
        self.push_bytes(value.bytes())
    }

    /// Appends a value given as its bytes, such as a struct or a 16-bit float.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        let (start, old_base) = (self.words.len() * 8, self.words.as_ptr());
        self.words
            .resize(self.words.len() + bytes.len().div_ceil(8), 0);
        let span = start..start + bytes.len();
        bytemuck::cast_slice_mut(&mut self.words)[span.clone()].copy_from_slice(bytes);
        self.spans.push(span);
        // Growing may have moved the block, and every argument with it.
        if self.words.as_ptr() != old_base {
            self.addresses.clear();
        }
        let (base, unplaced) = (
            self.words.as_ptr() as usize,
            &self.spans[self.addresses.len()..],
        );
        self.addresses
            .extend(unplaced.iter().map(|span| base + span.start));
        self
    }

    /// Removes every argument.
    pub fn clear(&mut self) {
        self.words.clear();
        self.spans.clear();
        self.addresses.clear();
    }

    /// How many arguments there are.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Each argument's size in bytes.
    pub(super) fn sizes(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().map(Range::len)
    }

    /// The `void**` that `cuLaunchKernel` takes: [`len`](Self::len) pointers, or null for none. It
    /// is for reading only, and lasts until the list is changed.
    #[doc(hidden)]
    pub fn as_ptr(&self) -> *mut *mut c_void {
        if self.is_empty() {
            std::ptr::null_mut()
        } else {
            self.addresses.as_ptr().cast_mut().cast()
        }
    }
}

impl Clone for Params {
    fn clone(&self) -> Self {
        let mut copy = Params::new();
        for span in &self.spans {
            copy.push_bytes(&bytemuck::cast_slice(&self.words)[span.clone()]);
        }
        copy
    }
}

impl PartialEq for Params {
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words && self.spans == other.spans
    }
}

impl Eq for Params {}
