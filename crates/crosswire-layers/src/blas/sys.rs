//! The part of cuBLASLt's C interface that is used here. It is the same in CUDA 12 and 13.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::{DType, Error, Result};

pub type Object = *mut c_void;
pub type Status = c_int;

pub const COMPUTE_32F: c_int = 68;
pub const OP_TRANSPOSE: u32 = 1;
pub const DESC_TRANSA: c_int = 3;
pub const DESC_EPILOGUE: c_int = 7;
pub const DESC_BIAS_POINTER: c_int = 8;
pub const EPILOGUE_DEFAULT: u32 = 1;
pub const EPILOGUE_BIAS: u32 = 4;
pub const EPILOGUE_GELU: u32 = 32;
pub const PREF_MAX_WORKSPACE_BYTES: c_int = 1;
pub const PREF_REDUCTION_SCHEME_MASK: c_int = 3;
/// The attributes for B, C and D follow this one.
pub const PREF_MIN_ALIGNMENT_A_BYTES: c_int = 5;
pub const REDUCTION_SCHEME_COMPUTE_TYPE: u32 = 2;

pub fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::F32 => 0,
        DType::F16 => 2,
        DType::BF16 => 14,
    }
}

pub type Algorithm = [u64; 8];

#[repr(C)]
#[derive(Default)]
pub struct Heuristic {
    pub algorithm: Algorithm,
    workspace: usize,
    state: Status,
    waves: f32,
    reserved: [c_int; 4],
}

macro_rules! functions {
    ($($field:ident = $symbol:ident($($argument:ty),*) -> $result:ty;)*) => {
        pub struct Api {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Api {
            fn load() -> Result<Self, String> {
                // SAFETY: it is NVIDIA's.
                let library = unsafe { crosswire::cuda::find_library("cublasLt") }.map_err(|e| e.to_string())?;
                Ok(Self {
                    // SAFETY: the field has the type that cublasLt.h gives this symbol.
                    $($field: unsafe { library.function(stringify!($symbol)) }.map_err(|e| e.to_string())?,)*
                })
            }
        }
    };
}

functions! {
    create = cublasLtCreate(*mut Object) -> Status;
    status_text = cublasLtGetStatusString(Status) -> *const c_char;
    create_operation = cublasLtMatmulDescCreate(*mut Object, c_int, c_int) -> Status;
    destroy_operation = cublasLtMatmulDescDestroy(Object) -> Status;
    set_operation = cublasLtMatmulDescSetAttribute(Object, c_int, *const c_void, usize) -> Status;
    create_layout = cublasLtMatrixLayoutCreate(*mut Object, c_int, u64, u64, i64) -> Status;
    destroy_layout = cublasLtMatrixLayoutDestroy(Object) -> Status;
    create_preference = cublasLtMatmulPreferenceCreate(*mut Object) -> Status;
    destroy_preference = cublasLtMatmulPreferenceDestroy(Object) -> Status;
    set_preference = cublasLtMatmulPreferenceSetAttribute(Object, c_int, *const c_void, usize) -> Status;
    heuristic = cublasLtMatmulAlgoGetHeuristic(
        Object, Object, Object, Object, Object, Object, Object, c_int, *mut Heuristic, *mut c_int
    ) -> Status;
    matmul = cublasLtMatmul(
        Object, Object, *const f32, u64, Object, u64, Object, *const f32, u64, Object, u64, Object,
        *const Algorithm, u64, usize, *mut c_void
    ) -> Status;
}

impl Api {
    /// Loads the library, once a process.
    pub fn get() -> Result<&'static Self> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        API.get_or_init(Self::load).as_ref().map_err(Error::blas)
    }

    pub fn check(&self, doing: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: for any status the function returns a static, terminated string.
        let text = unsafe { CStr::from_ptr((self.status_text)(status)) };
        Err(Error::blas(format!("{doing}: {}", text.to_string_lossy())))
    }

    /// Takes ownership of the object that `create` stores through its argument.
    pub fn own(
        &self,
        doing: &str,
        destroy: unsafe extern "C" fn(Object) -> Status,
        create: impl FnOnce(*mut Object) -> Status,
    ) -> Result<Owned> {
        let mut raw = std::ptr::null_mut();
        self.check(doing, create(&raw mut raw))?;
        Ok(Owned { raw, destroy })
    }
}

/// A cuBLASLt descriptor.
#[derive(Debug)]
pub struct Owned {
    pub raw: Object,
    destroy: unsafe extern "C" fn(Object) -> Status,
}

// SAFETY: cuBLASLt's objects are not tied to the thread that made them.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the object is live, ours, and paired with its own destructor.
        unsafe { (self.destroy)(self.raw) };
    }
}
