//! What the two Direct3D examples share: pairing the GPUs, CUDA's half of a frame, and the check.

use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use crosswire_cuda::{
    Context, ExternalMemory, Function, ImageDesc, Issued, Launch, MappedImage, MemoryHandle,
    Module, NtHandle, Params, Shape, Stream, Texel, TimelineHandle, TimelineSemaphore,
};
use windows::Win32::Foundation::{HANDLE, LUID};
use windows::Win32::Graphics::Dxgi::Common::{
    DXGI_FORMAT, DXGI_FORMAT_R8G8B8A8_UNORM, DXGI_SAMPLE_DESC,
};
use windows::Win32::Graphics::Dxgi::{CreateDXGIFactory1, IDXGIAdapter, IDXGIFactory4};

/// The texture's width.
pub const WIDTH: u32 = 512;
/// The texture's height.
pub const HEIGHT: u32 = 256;
/// The texture's format.
pub const FORMAT: DXGI_FORMAT = DXGI_FORMAT_R8G8B8A8_UNORM;
/// No multisampling, which CUDA cannot map.
pub const ONE_SAMPLE: DXGI_SAMPLE_DESC = DXGI_SAMPLE_DESC {
    Count: 1,
    Quality: 0,
};
/// How many frames an example paints.
pub const FRAMES: u64 = 60;

/// A CUDA context and the DXGI adapter for the same GPU. The two APIs number GPUs differently.
pub fn pair_by_luid() -> Result<(Context, IDXGIAdapter)> {
    let devices = crosswire_cuda::devices()?;
    let (ordinal, luid) = devices
        .iter()
        .find_map(|device| Some((device.ordinal, u64::from_le_bytes(device.luid?))))
        .context("no CUDA device has a LUID: Direct3D needs a GPU in WDDM mode, not TCC")?;
    let luid = LUID {
        LowPart: luid as u32,
        HighPart: (luid >> 32) as i32,
    };
    // SAFETY: neither call takes a pointer.
    let adapter = unsafe { CreateDXGIFactory1::<IDXGIFactory4>()?.EnumAdapterByLuid(luid)? };
    Ok((Context::primary(ordinal)?, adapter))
}

/// Hands a shared handle to the import, which closes it.
///
/// # Safety
/// The handle is open, and nothing else closes it.
pub unsafe fn own(handle: HANDLE) -> NtHandle {
    // SAFETY: the caller gives up the handle.
    unsafe { OwnedHandle::from_raw_handle(handle.0) }.into()
}

/// CUDA's view of the texture and the two fences, and the kernel that draws.
pub struct Painter {
    stream: Stream,
    kernel: Function,
    image: MappedImage,
    cleared: TimelineSemaphore,
    painted: TimelineSemaphore,
}

impl Painter {
    /// Imports the texture and the fences, and loads the kernel.
    ///
    /// # Safety
    /// `texture` is a render target of `WIDTH`, `HEIGHT` and `FORMAT` in an allocation of `size`
    /// bytes. It and the fences are on the context's GPU, and outlive the result.
    pub unsafe fn new(
        context: &Context,
        texture: MemoryHandle,
        size: u64,
        [cleared, painted]: [TimelineHandle; 2],
    ) -> Result<Self> {
        let mut desc = ImageDesc::new(
            Shape::Flat([WIDTH, HEIGHT]),
            Texel::from_dxgi(FORMAT.0 as u32)?,
        );
        desc.color_attachment = true;
        // SAFETY: the caller vouches for the handles.
        unsafe {
            Ok(Painter {
                stream: Stream::new(context)?,
                kernel: Module::load(context, include_bytes!("pattern.ptx"))?
                    .function("pattern")?,
                image: ExternalMemory::import(context, texture, size, true)?.map_image(&desc)?,
                cleared: TimelineSemaphore::import(context, cleared)?,
                painted: TimelineSemaphore::import(context, painted)?,
            })
        }
    }

    /// Queues the kernel behind Direct3D's clear, and returns the signal that follows it.
    pub fn paint(&self, cleared: Issued) -> Result<Issued> {
        let mut params = Params::new();
        params.push(self.image.surface(0)?);
        let launch = Launch::new([WIDTH / 128, HEIGHT, 1], [128, 1, 1]);
        self.stream.wait(&self.cleared, cleared)?;
        // SAFETY: there is one thread a texel, and the fences keep Direct3D away meanwhile.
        unsafe { self.stream.launch(&self.kernel, &launch, &params)? };
        Ok(self.stream.signal(&self.painted, cleared.value())?)
    }
}

/// What Direct3D clears the texture to: the frame's number, in blue.
pub fn background(frame: u64) -> [f32; 4] {
    [0.0, 0.0, frame as f32 / 255.0, 1.0]
}

/// Waits on the host until a fence reaches `value`.
pub fn wait_for(value: u64, completed: impl Fn() -> u64) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(10);
    loop {
        let reached = completed();
        // A removed device's fence reads as the greatest value, which would pass for success.
        ensure!(reached != u64::MAX, "the Direct3D device was removed");
        if reached >= value {
            return Ok(());
        }
        ensure!(
            Instant::now() < deadline,
            "the fence stopped at {reached}, short of {value}"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Checks that every texel has both Direct3D's blue and CUDA's red and green.
///
/// # Safety
/// `data` points to `HEIGHT` readable rows of `WIDTH` texels, `pitch` bytes apart.
pub unsafe fn check(data: *const std::ffi::c_void, pitch: u32, frame: u64) -> Result<()> {
    for (x, y) in (0..HEIGHT).flat_map(|y| (0..WIDTH).map(move |x| (x, y))) {
        // SAFETY: the texel is within row y.
        let found = unsafe {
            data.byte_add((y * pitch + x * 4) as usize)
                .cast::<[u8; 4]>()
                .read()
        };
        let expected = [x as u8, y as u8, frame as u8, 255];
        ensure!(
            found == expected,
            "frame {frame} has {found:?} at ({x}, {y}), not {expected:?}"
        );
    }
    Ok(())
}
