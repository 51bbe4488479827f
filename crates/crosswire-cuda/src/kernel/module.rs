//! Loaded modules and their kernels.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;

use super::cubin::{self, Cubin};
use super::nvrtc::c_string;
use super::ptx;
use crate::abi::Handle;
use crate::driver::{self, output};
use crate::error::ensure;
use crate::owned::Owned;
use crate::{Context, Error, Result, Signature, driver_version};

/// Code loaded into a context. Clones, and its functions, keep it loaded.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

struct Loaded {
    module: Owned,
    /// In words, since the driver reads the ELF headers in place.
    image: Vec<u64>,
    size: usize,
    /// The driver has one function for a name, so its limits are kept in one place too.
    kernels: Mutex<Vec<Arc<Kernel>>>,
}

impl Module {
    /// Loads a cubin, or PTX text, which the driver first compiles to a cubin.
    ///
    /// Like unloading, this may block until the GPU is idle.
    ///
    /// # Safety
    /// A cubin is as NVIDIA's tools wrote it: the driver trusts its contents. PTX has no conditions.
    pub unsafe fn load(context: &Context, code: &[u8]) -> Result<Self> {
        let linked;
        let cubin = match std::str::from_utf8(code) {
            Ok(text) if !code.starts_with(cubin::MAGIC) => {
                linked = link(context, text.trim_end_matches('\0'))?;
                &linked
            }
            _ => code,
        };
        let architecture = Cubin::parse(cubin)?.architecture;
        let (major, minor) = context.device().compute_capability;
        ensure!(
            architecture / 10 == major && architecture % 10 <= minor,
            "the cubin is for sm_{architecture}, but {} is sm_{major}{minor}\n\
             help: build it with `-arch=sm_{major}{minor}`, or give PTX or CUDA C",
            context.device().name
        );
        let image: Vec<u64> = bytemuck::pod_collect_to_vec(cubin);
        // SAFETY: the image is the driver's own or the caller vouches for it; the destructor is the one for modules.
        let module = unsafe {
            Owned::new(context, driver::cuModuleUnload, |out| {
                driver::cuModuleLoadData(out, image.as_ptr().cast())
            })?
        };
        Ok(Module(Arc::new(Loaded {
            module,
            image,
            size: cubin.len(),
            kernels: Mutex::default(),
        })))
    }

    /// The cubin that was loaded.
    pub fn cubin(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.0.image)[..self.0.size]
    }

    /// Finds a kernel by its symbol or plain C++ name. Even under lazy loading the kernel is loaded
    /// now, so that its first launch does not block.
    pub fn function(&self, entry: &str) -> Result<Function> {
        let signature = Signature::from_cubin(self.cubin(), entry)?;
        let mut kernels = self.0.kernels.lock();
        let known = kernels
            .iter()
            .position(|k| k.signature.lowered_name == signature.lowered_name);
        let index = known.unwrap_or(kernels.len());
        if known.is_none() {
            kernels.push(Arc::new(Kernel::load(&self.0.module, signature)?));
        }
        Ok(Function {
            kernel: kernels[index].clone(),
            module: self.clone(),
        })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("context", &self.0.module.context)
            .field("cubin", &format_args!("{} bytes", self.0.size))
            .finish_non_exhaustive()
    }
}

/// Compiles PTX with the driver's linker, which unlike its loader hands back the cubin.
fn link(context: &Context, text: &str) -> Result<Vec<u8>> {
    const ERROR_LOG_BUFFER: u32 = 5;
    const ERROR_LOG_BUFFER_SIZE: u32 = 6;
    const INPUT_PTX: u32 = 1;
    const INVALID_PTX: u32 = 218;
    const UNSUPPORTED_PTX_VERSION: u32 = 222;
    let version = ptx::version(text).ok_or_else(|| {
        Error::Invalid("this is neither a cubin nor PTX: it has no `.version` directive".into())
    })?;
    let source = c_string(text, "the PTX")?;
    let mut log = vec![0u8; 16 << 10];
    let mut options = [ERROR_LOG_BUFFER, ERROR_LOG_BUFFER_SIZE];
    let mut values = [log.as_mut_ptr() as u64, log.len() as u64];
    let _current = context.enter()?;
    // SAFETY: the options and the log outlive the link, whose cubin is copied before it is destroyed.
    let linked = unsafe {
        let link = Owned::new(context, driver::cuLinkDestroy, |out| {
            driver::cuLinkCreate_v2(2, options.as_mut_ptr(), values.as_mut_ptr(), out)
        })?;
        let (mut cubin, mut size, name) = (std::ptr::null(), 0, c"kernel.ptx".as_ptr());
        driver::cuLinkAddData_v2(
            link.handle,
            INPUT_PTX,
            source.as_ptr(),
            text.len() + 1,
            name,
            0,
            0,
            0,
        )
        .and_then(|()| driver::cuLinkComplete(link.handle, &mut cubin, &mut size))
        .map(|()| std::slice::from_raw_parts(cubin, size).to_vec())
    };
    linked.or_else(|error| {
        let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
        if error.code() == Some(UNSUPPORTED_PTX_VERSION) || log.contains("Unsupported .version") {
            Err(Error::PtxTooNew {
                ptx: version,
                driver: driver_version()?,
            })
        } else if !error.is_fatal() && (error.code() == Some(INVALID_PTX) || !log.is_empty()) {
            Err(Error::Compile {
                what: "the PTX".into(),
                log: quote_lines(&log, text),
            })
        } else {
            Err(error)
        }
    })
}

/// Puts the source line under each message of the form "ptxas ..., line 12; error ...".
fn quote_lines(log: &str, source: &str) -> String {
    let quoted = log.lines().map(|message| {
        let number = message
            .split_once(", line ")
            .and_then(|(_, rest)| rest.split_once(';'));
        let index = number.and_then(|(number, _)| number.parse::<usize>().ok()?.checked_sub(1));
        match index.and_then(|index| source.lines().nth(index)) {
            Some(line) => format!("{message}\n  {}", line.trim()),
            None => message.into(),
        }
    });
    quoted.collect::<Vec<_>>().join("\n")
}

/// What the driver reports of a loaded kernel. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FunctionAttributes {
    /// The most threads in a block that it can be launched with.
    pub max_block_size: u32,
    /// Its static shared memory, for each block.
    pub static_shared_bytes: u32,
    /// Its `__constant__` memory.
    pub constant_bytes: u32,
    /// Its local memory, for each thread.
    pub local_bytes: u32,
    /// Its registers, for each thread.
    pub registers: u32,
    /// Whether it must be launched in clusters.
    pub needs_clusters: bool,
}

const MAX_DYNAMIC_SHARED: u32 = 8;

#[derive(Debug)]
struct Kernel {
    handle: Handle,
    signature: Signature,
    attributes: FunctionAttributes,
    dynamic_shared_limit: AtomicU32,
}

impl Kernel {
    fn load(module: &Owned, signature: Signature) -> Result<Self> {
        let name = c_string(&signature.lowered_name, "the kernel's name")?;
        let _current = module.context.enter()?;
        // SAFETY: the module is alive, and each call writes one value.
        unsafe {
            let handle =
                output(|out| driver::cuModuleGetFunction(out, module.handle, name.as_ptr()))?;
            // The numbers are those of `CUfunction_attribute`.
            let get =
                |id| output(|out| driver::cuFuncGetAttribute(out, id, handle)).map(|v| v as u32);
            let has_clusters = module.context.device().compute_capability >= (9, 0);
            let attributes = FunctionAttributes {
                max_block_size: get(0)?,
                static_shared_bytes: get(1)?,
                constant_bytes: get(2)?,
                local_bytes: get(3)?,
                registers: get(4)?,
                needs_clusters: has_clusters && (get(10)? != 0 || get(11)? != 0),
            };
            let dynamic_shared_limit = get(MAX_DYNAMIC_SHARED)?.into();
            Ok(Kernel {
                handle,
                signature,
                attributes,
                dynamic_shared_limit,
            })
        }
    }
}

/// A loaded kernel. Clones share it.
#[derive(Clone, Debug)]
pub struct Function {
    kernel: Arc<Kernel>,
    module: Module,
}

impl Function {
    /// The `CUfunction`.
    pub fn raw(&self) -> *mut c_void {
        self.kernel.handle as *mut c_void
    }

    /// The module that holds it.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The context that it is loaded into.
    pub fn context(&self) -> &Context {
        &self.module.0.module.context
    }

    /// Its signature as the cubin gives it. That of its CUDA C or PTX says more.
    pub fn signature(&self) -> &Signature {
        &self.kernel.signature
    }

    /// What it uses.
    pub fn attributes(&self) -> &FunctionAttributes {
        &self.kernel.attributes
    }

    /// The most threads in a block that it can be launched with.
    pub fn max_block_size(&self) -> u32 {
        self.attributes().max_block_size
    }

    /// The most dynamic shared memory that a launch may ask for at present, in bytes.
    pub fn dynamic_shared_limit(&self) -> u32 {
        self.kernel.dynamic_shared_limit.load(Ordering::Acquire)
    }

    /// Raises [`dynamic_shared_limit`](Self::dynamic_shared_limit), which starts at 48 KiB less the
    /// static shared memory, to at least `bytes`.
    pub fn allow_dynamic_shared(&self, bytes: u32) -> Result<()> {
        let _one_at_a_time = self.module.0.kernels.lock();
        if bytes <= self.dynamic_shared_limit() {
            return Ok(());
        }
        let device = self.context().device();
        let most = device
            .max_shared_bytes
            .saturating_sub(self.attributes().static_shared_bytes);
        ensure!(
            bytes <= most,
            "kernel `{}` can have {most} bytes of dynamic shared memory on {}, not {bytes}",
            self.signature().name,
            device.name
        );
        let _current = self.context().enter()?;
        // SAFETY: the function is loaded.
        unsafe {
            driver::cuFuncSetAttribute(self.kernel.handle, MAX_DYNAMIC_SHARED, bytes as i32)?
        };
        self.kernel
            .dynamic_shared_limit
            .store(bytes, Ordering::Release);
        Ok(())
    }
}
