//! Each frame, Direct3D 11 clears a shared texture, CUDA paints it, and Direct3D reads it back.

use anyhow::{Context as _, Result};
use crosswire_cuda::{Issued, MemoryHandle, TimelineHandle};
use crosswire_examples::direct3d::*;
use windows::Win32::Foundation::{GENERIC_ALL, HMODULE};
use windows::Win32::Graphics::Direct3D::D3D_DRIVER_TYPE_UNKNOWN;
use windows::Win32::Graphics::Direct3D11::*;
use windows::Win32::Graphics::Dxgi::{
    DXGI_SHARED_RESOURCE_READ, DXGI_SHARED_RESOURCE_WRITE, IDXGIResource1,
};
use windows::core::Interface;

/// Runs a Direct3D 11 call that returns its object through a pointer.
fn create<T>(call: impl FnOnce(*mut Option<T>) -> windows::core::Result<()>) -> Result<T> {
    let mut object = None;
    call(&mut object)?;
    object.context("Direct3D returned no object")
}

pub fn run() -> Result<()> {
    let (context, adapter) = pair_by_luid()?;
    // SAFETY: the only pointer is the output.
    let device: ID3D11Device5 = create(|out| unsafe {
        let (kind, flags) = (D3D_DRIVER_TYPE_UNKNOWN, D3D11_CREATE_DEVICE_FLAG(0));
        D3D11CreateDevice(
            &adapter,
            kind,
            HMODULE::default(),
            flags,
            None,
            D3D11_SDK_VERSION,
            Some(out),
            None,
            None,
        )
    })?
    .cast()?;

    let plain = D3D11_TEXTURE2D_DESC {
        Width: WIDTH,
        Height: HEIGHT,
        MipLevels: 1,
        ArraySize: 1,
        Format: FORMAT,
        SampleDesc: ONE_SAMPLE,
        ..Default::default()
    };
    let shared = D3D11_TEXTURE2D_DESC {
        BindFlags: (D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE).0 as u32,
        MiscFlags: (D3D11_RESOURCE_MISC_SHARED | D3D11_RESOURCE_MISC_SHARED_NTHANDLE).0 as u32,
        ..plain
    };
    let staging = D3D11_TEXTURE2D_DESC {
        Usage: D3D11_USAGE_STAGING,
        CPUAccessFlags: D3D11_CPU_ACCESS_READ.0 as u32,
        ..plain
    };
    // SAFETY: the descriptions and the outputs outlive their calls.
    let (commands, texture, readback, [cleared, painted]) = unsafe {
        let fence =
            || create::<ID3D11Fence>(|out| device.CreateFence(0, D3D11_FENCE_FLAG_SHARED, out));
        (
            device
                .GetImmediateContext()?
                .cast::<ID3D11DeviceContext4>()?,
            create(|out| device.CreateTexture2D(&shared, None, Some(out)))?,
            create(|out| device.CreateTexture2D(&staging, None, Some(out)))?,
            [fence()?, fence()?],
        )
    };
    // SAFETY: the texture was created as a render target.
    let view = create(|out| unsafe { device.CreateRenderTargetView(&texture, None, Some(out)) })?;

    // SAFETY: each handle is new, and its object was declared earlier, so it drops later.
    let painter = unsafe {
        let access = (DXGI_SHARED_RESOURCE_READ | DXGI_SHARED_RESOURCE_WRITE).0;
        let memory = own(texture
            .cast::<IDXGIResource1>()?
            .CreateSharedHandle(None, access, None)?);
        let share = |fence: &ID3D11Fence| {
            let handle = fence.CreateSharedHandle(None, GENERIC_ALL.0, None);
            handle.map(|handle| TimelineHandle::D3d11Fence(own(handle)))
        };
        // Direct3D 11 does not report an allocation's size. This texture's dimensions need no padding.
        let size = u64::from(WIDTH * HEIGHT * 4);
        Painter::new(
            &context,
            MemoryHandle::D3d11Resource(memory),
            size,
            [share(&cleared)?, share(&painted)?],
        )?
    };

    for frame in 1..=FRAMES {
        // SAFETY: only this thread uses the immediate context, and the mapping is read while it lasts.
        unsafe {
            commands.ClearRenderTargetView(&view, &background(frame));
            commands.Signal(&cleared, frame)?;
            // Until the flush the signal sits in a buffer on the host: it has not been issued.
            commands.Flush();
            let issued = painter.paint(Issued::assume(frame))?;
            commands.Wait(&painted, issued.value())?;
            commands.CopyResource(&readback, &texture);

            // `Map` would wait too, but with no deadline.
            wait_for(frame, || painted.GetCompletedValue())?;
            let mut mapped = D3D11_MAPPED_SUBRESOURCE::default();
            commands.Map(&readback, 0, D3D11_MAP_READ, 0, Some(&mut mapped))?;
            check(mapped.pData, mapped.RowPitch, frame)?;
            commands.Unmap(&readback, 0);
        }
    }
    println!(
        "CUDA painted {FRAMES} Direct3D 11 frames on {}",
        context.device().name
    );
    Ok(())
}
