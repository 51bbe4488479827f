//! Matrix products through cuBLASLt, which is loaded when first needed.

mod sys;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::{DType, Error, Result};
use sys::{Api, Owned};

/// Scratch memory that lets cuBLASLt choose its faster algorithms.
pub const WORKSPACE_BYTES: usize = 4 << 20;

/// `y = x · weightᵀ`, row-major, accumulated in f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub rows: usize,
    pub inputs: usize,
    pub outputs: usize,
    /// The type of `x` and `weight`.
    pub dtype: DType,
    /// The type of `y` and the bias: `dtype` or f32.
    pub output_dtype: DType,
    /// Adds to what `y` holds.
    pub accumulate: bool,
    /// Applies GELU's tanh form last.
    pub gelu: bool,
}

/// Device addresses for a [`Product`].
#[derive(Clone, Copy, Debug)]
pub struct Operands {
    pub x: u64,
    pub weight: u64,
    /// One value an output.
    pub bias: Option<u64>,
    pub y: u64,
    /// Aligned to 256 bytes, or 0 for none.
    pub workspace: u64,
    pub workspace_bytes: usize,
}

/// A cuBLASLt handle for one CUDA context, and the algorithm chosen for each shape. Clones share both.
///
/// The first product creates the handle, which must not happen during a stream capture. A
/// replayable step's first call is never captured, so such steps may use this freely.
#[derive(Clone, Default)]
pub struct Blas(Arc<Mutex<Option<Session>>>);

struct Session {
    choices: HashMap<Key, Choice>,
    /// Never destroyed: that would synchronise the device from whichever thread drops a model,
    /// and so spoil any stream capture that is under way.
    handle: ManuallyDrop<Owned>,
}

/// All that an algorithm's validity depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    product: Product,
    bias: bool,
    alignment: u32,
    workspace_bytes: usize,
}

struct Choice {
    operation: Owned,
    /// Of the weight, x and y.
    layouts: [Owned; 3],
    algorithm: sys::Algorithm,
}

impl Blas {
    /// Enqueues a product on `stream`.
    ///
    /// # Safety
    ///
    /// The stream's context is current, and is the same on every call. The operands are device
    /// memory of the sizes that `product` implies, and stay so until the stream has run it.
    pub unsafe fn matmul(&self, stream: *mut c_void, product: Product, at: Operands) -> Result<()> {
        if product.rows == 0 {
            return Ok(());
        }
        let api = api()?;
        let mut session = self.0.lock();
        let Session { choices, handle } = match &mut *session {
            Some(session) => session,
            empty => empty.insert(Session {
                choices: HashMap::new(),
                // SAFETY: `own` passes a place for the handle, and a context is current.
                handle: ManuallyDrop::new(
                    api.own("starting", api.destroy, |out| unsafe { (api.create)(out) })?,
                ),
            }),
        };
        let addresses = at.x | at.weight | at.y | at.bias.unwrap_or(0);
        let key = Key {
            product,
            bias: at.bias.is_some(),
            alignment: 1 << (addresses | 256).trailing_zeros(),
            workspace_bytes: at.workspace_bytes,
        };
        let choice = match choices.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Choice::new(api, handle, key, at.bias)?),
        };
        if let Some(bias) = at.bias {
            set(
                api,
                api.set_operation,
                &choice.operation,
                sys::DESC_BIAS_POINTER,
                bias,
            )?;
        }
        let [weight, x, y] = choice.layouts.each_ref().map(|layout| layout.raw);
        let keep = f32::from(u8::from(product.accumulate));
        // SAFETY: the descriptors were made for this product and alignment, the lock keeps them
        // unchanged during the call, and the caller vouches for the addresses and the stream.
        let status = unsafe {
            (api.matmul)(
                handle.raw,
                choice.operation.raw,
                &1.0,
                at.weight,
                weight,
                at.x,
                x,
                &keep,
                at.y,
                y,
                at.y,
                y,
                &choice.algorithm,
                at.workspace,
                at.workspace_bytes,
                stream,
            )
        };
        api.check("multiplying", status)
    }
}

impl Choice {
    /// cuBLASLt is column-major, so it is asked for `yᵀ = weight · xᵀ`.
    fn new(api: &Api, handle: &Owned, key: Key, bias: Option<u64>) -> Result<Self> {
        let Product {
            rows,
            inputs,
            outputs,
            dtype,
            output_dtype,
            gelu,
            ..
        } = key.product;
        let layout = |dtype, height: usize, width: usize| {
            let (dtype, height, width) = (sys::data_type(dtype), height as u64, width as u64);
            // SAFETY: `own` passes a place for the descriptor.
            let create =
                |out| unsafe { (api.create_layout)(out, dtype, height, width, height as i64) };
            api.own("describing a matrix", api.destroy_layout, create)
        };
        let layouts = [
            layout(dtype, inputs, outputs)?,
            layout(dtype, inputs, rows)?,
            layout(output_dtype, outputs, rows)?,
        ];

        let scale = sys::data_type(DType::F32);
        // SAFETY: `own` passes a place for the descriptor.
        let create = |out| unsafe { (api.create_operation)(out, sys::COMPUTE_32F, scale) };
        let operation = api.own("describing a product", api.destroy_operation, create)?;
        let epilogue = match (key.bias, gelu) {
            (false, false) => sys::EPILOGUE_DEFAULT,
            (true, false) => sys::EPILOGUE_BIAS,
            (false, true) => sys::EPILOGUE_GELU,
            (true, true) => sys::EPILOGUE_GELU | sys::EPILOGUE_BIAS,
        };
        set(
            api,
            api.set_operation,
            &operation,
            sys::DESC_TRANSA,
            sys::OP_TRANSPOSE,
        )?;
        set(
            api,
            api.set_operation,
            &operation,
            sys::DESC_EPILOGUE,
            epilogue,
        )?;
        if let Some(bias) = bias {
            set(
                api,
                api.set_operation,
                &operation,
                sys::DESC_BIAS_POINTER,
                bias,
            )?;
        }

        // SAFETY: `own` passes a place for the descriptor.
        let create = |out| unsafe { (api.create_preference)(out) };
        let preference = api.own("stating preferences", api.destroy_preference, create)?;
        let workspace = key.workspace_bytes as u64;
        set(
            api,
            api.set_preference,
            &preference,
            sys::PREF_MAX_WORKSPACE_BYTES,
            workspace,
        )?;
        // A product that is split along its inner dimension must add the parts in f32 too.
        let in_f32 = sys::REDUCTION_SCHEME_COMPUTE_TYPE;
        set(
            api,
            api.set_preference,
            &preference,
            sys::PREF_REDUCTION_SCHEME_MASK,
            in_f32,
        )?;
        for matrix in 0..4 {
            let attribute = sys::PREF_MIN_ALIGNMENT_A_BYTES + matrix;
            set(
                api,
                api.set_preference,
                &preference,
                attribute,
                key.alignment,
            )?;
        }

        let [weight, x, y] = layouts.each_ref().map(|layout| layout.raw);
        let (mut best, mut found) = (sys::Heuristic::default(), 0);
        // SAFETY: every object is live, and there is room for the one result asked for.
        let status = unsafe {
            (api.heuristic)(
                handle.raw,
                operation.raw,
                weight,
                x,
                y,
                y,
                preference.raw,
                1,
                &mut best,
                &mut found,
            )
        };
        let shape = format!("{rows} x {inputs} by {inputs} x {outputs} in {dtype}");
        api.check(&format!("choosing an algorithm for {shape}"), status)?;
        if found == 0 {
            return Err(Error::Blas(format!("no algorithm multiplies {shape}")));
        }
        Ok(Self {
            operation,
            layouts,
            algorithm: best.algorithm,
        })
    }
}

type Setter = unsafe extern "C" fn(sys::Object, c_int, *const c_void, usize) -> sys::Status;

fn set<V: Copy>(
    api: &Api,
    setter: Setter,
    object: &Owned,
    attribute: c_int,
    value: V,
) -> Result<()> {
    // SAFETY: every caller pairs a live object with its own setter, which reads at most the
    // given size from `value`.
    let status = unsafe {
        setter(
            object.raw,
            attribute,
            (&raw const value).cast(),
            size_of::<V>(),
        )
    };
    api.check("setting an attribute", status)
}

/// Loads the library, once a process.
fn api() -> Result<&'static Api> {
    static API: OnceLock<Result<Api, String>> = OnceLock::new();
    let loaded = API.get_or_init(Api::load);
    loaded
        .as_ref()
        .map_err(|problem| Error::Blas(problem.clone()))
}
