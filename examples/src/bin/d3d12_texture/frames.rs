//! Each frame, Direct3D 12 clears a shared texture, CUDA paints it, and Direct3D reads it back.

use anyhow::{Context as _, Result};
use crosswire_cuda::{Issued, MemoryHandle, TimelineHandle};
use crosswire_examples::direct3d::*;
use windows::Win32::Foundation::GENERIC_ALL;
use windows::Win32::Graphics::Direct3D::D3D_FEATURE_LEVEL_11_0;
use windows::Win32::Graphics::Direct3D12::*;
use windows::Win32::Graphics::Dxgi::Common::DXGI_FORMAT_UNKNOWN;

/// A multiple of 256, as a copy to a buffer requires.
const PITCH: u32 = WIDTH * 4;

const TEXTURE: D3D12_RESOURCE_DESC = D3D12_RESOURCE_DESC {
    Dimension: D3D12_RESOURCE_DIMENSION_TEXTURE2D,
    Alignment: 0,
    Width: WIDTH as u64,
    Height: HEIGHT,
    DepthOrArraySize: 1,
    MipLevels: 1,
    Format: FORMAT,
    SampleDesc: ONE_SAMPLE,
    Layout: D3D12_TEXTURE_LAYOUT_UNKNOWN,
    // With simultaneous access it needs no barriers, and is in the common state after every submission.
    Flags: D3D12_RESOURCE_FLAGS(
        D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET.0 | D3D12_RESOURCE_FLAG_ALLOW_SIMULTANEOUS_ACCESS.0,
    ),
};

const READBACK: D3D12_RESOURCE_DESC = D3D12_RESOURCE_DESC {
    Dimension: D3D12_RESOURCE_DIMENSION_BUFFER,
    Width: (PITCH * HEIGHT) as u64,
    Height: 1,
    Format: DXGI_FORMAT_UNKNOWN,
    Layout: D3D12_TEXTURE_LAYOUT_ROW_MAJOR,
    Flags: D3D12_RESOURCE_FLAG_NONE,
    ..TEXTURE
};

fn committed(
    device: &ID3D12Device,
    desc: &D3D12_RESOURCE_DESC,
    (heap, flags): (D3D12_HEAP_TYPE, D3D12_HEAP_FLAGS),
    state: D3D12_RESOURCE_STATES,
) -> Result<ID3D12Resource> {
    let (heap, mut resource) = (
        D3D12_HEAP_PROPERTIES {
            Type: heap,
            ..Default::default()
        },
        None,
    );
    // SAFETY: the descriptions and the output outlive the call.
    unsafe { device.CreateCommittedResource(&heap, flags, desc, state, None, &mut resource)? };
    resource.context("Direct3D returned no resource")
}

/// Records a copy of the whole texture to the buffer.
fn copy(list: &ID3D12GraphicsCommandList, buffer: &ID3D12Resource, texture: &ID3D12Resource) {
    let footprint = D3D12_PLACED_SUBRESOURCE_FOOTPRINT {
        Offset: 0,
        Footprint: D3D12_SUBRESOURCE_FOOTPRINT {
            Format: FORMAT,
            Width: WIDTH,
            Height: HEIGHT,
            Depth: 1,
            RowPitch: PITCH,
        },
    };
    // SAFETY: `pResource` is a bare interface pointer that is never released, so it can borrow.
    unsafe {
        let to = D3D12_TEXTURE_COPY_LOCATION {
            pResource: std::mem::transmute_copy(buffer),
            Type: D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT,
            Anonymous: D3D12_TEXTURE_COPY_LOCATION_0 {
                PlacedFootprint: footprint,
            },
        };
        let from = D3D12_TEXTURE_COPY_LOCATION {
            pResource: std::mem::transmute_copy(texture),
            Type: D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX,
            Anonymous: D3D12_TEXTURE_COPY_LOCATION_0 {
                SubresourceIndex: 0,
            },
        };
        list.CopyTextureRegion(&to, 0, 0, 0, &from, None);
    }
}

pub fn run() -> Result<()> {
    const DIRECT: D3D12_COMMAND_LIST_TYPE = D3D12_COMMAND_LIST_TYPE_DIRECT;
    let (context, adapter) = pair_by_luid()?;
    let mut device: Option<ID3D12Device> = None;
    // SAFETY: the only pointer is the output.
    unsafe { D3D12CreateDevice(&adapter, D3D_FEATURE_LEVEL_11_0, &mut device)? };
    let device = device.context("Direct3D returned no device")?;

    let shared = (D3D12_HEAP_TYPE_DEFAULT, D3D12_HEAP_FLAG_SHARED);
    let texture = committed(&device, &TEXTURE, shared, D3D12_RESOURCE_STATE_COMMON)?;
    let on_host = (D3D12_HEAP_TYPE_READBACK, D3D12_HEAP_FLAG_NONE);
    let readback = committed(&device, &READBACK, on_host, D3D12_RESOURCE_STATE_COPY_DEST)?;
    let one_view = D3D12_DESCRIPTOR_HEAP_DESC {
        Type: D3D12_DESCRIPTOR_HEAP_TYPE_RTV,
        NumDescriptors: 1,
        ..Default::default()
    };
    // SAFETY: the descriptions outlive their calls.
    let (queue, allocator, views, [cleared, painted, copied]) = unsafe {
        let fence = || device.CreateFence::<ID3D12Fence>(0, D3D12_FENCE_FLAG_SHARED);
        (
            device.CreateCommandQueue::<ID3D12CommandQueue>(&D3D12_COMMAND_QUEUE_DESC::default())?,
            device.CreateCommandAllocator::<ID3D12CommandAllocator>(DIRECT)?,
            device.CreateDescriptorHeap::<ID3D12DescriptorHeap>(&one_view)?,
            [fence()?, fence()?, fence()?],
        )
    };
    // SAFETY: the heap has room for one view, and the texture allows it.
    let view = unsafe {
        let view = views.GetCPUDescriptorHandleForHeapStart();
        device.CreateRenderTargetView(&texture, None, view);
        view
    };

    // SAFETY: each handle is new, and its object was declared earlier, so it drops later.
    let painter = unsafe {
        let share = |object: &ID3D12DeviceChild| {
            device
                .CreateSharedHandle(object, None, GENERIC_ALL.0, None)
                .map(|handle| own(handle))
        };
        let size = device.GetResourceAllocationInfo(0, &[TEXTURE]).SizeInBytes;
        let fences = [share(&cleared)?, share(&painted)?].map(TimelineHandle::D3d12Fence);
        Painter::new(
            &context,
            MemoryHandle::D3d12Resource(share(&texture)?),
            size,
            fences,
        )?
    };

    // SAFETY: one list at a time records into the allocator, and each is kept until it has run.
    let submit = |record: &dyn Fn(&ID3D12GraphicsCommandList)| unsafe {
        let list: ID3D12GraphicsCommandList =
            device.CreateCommandList(0, DIRECT, &allocator, None)?;
        record(&list);
        list.Close()?;
        queue.ExecuteCommandLists(&[Some(list.clone().into())]);
        anyhow::Ok(list)
    };
    for frame in 1..=FRAMES {
        // SAFETY: a queue's signal is issued once `Signal` returns. The buffer is read, and the
        // allocator reset, only after the last fence.
        unsafe {
            let _clear =
                submit(&|list| list.ClearRenderTargetView(view, &background(frame), None))?;
            queue.Signal(&cleared, frame)?;
            let issued = painter.paint(Issued::assume(frame))?;
            queue.Wait(&painted, issued.value())?;
            let _copy = submit(&|list| copy(list, &readback, &texture))?;
            queue.Signal(&copied, frame)?;

            wait_for(frame, || copied.GetCompletedValue())?;
            let mut data = std::ptr::null_mut();
            readback.Map(0, None, Some(&mut data))?;
            check(data, PITCH, frame)?;
            readback.Unmap(0, Some(&D3D12_RANGE::default()));
            allocator.Reset()?;
        }
    }
    println!(
        "CUDA painted {FRAMES} Direct3D 12 frames on {}",
        context.device().name
    );
    Ok(())
}
