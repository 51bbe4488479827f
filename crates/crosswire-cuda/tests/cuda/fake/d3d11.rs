//! Direct3D 11's register and map calls.

use crosswire_cuda::{ChannelKind, Context, D3d11Resource, Result, Stream, Texel};
use crosswire_fake_drivers::fake;
use cudarc::driver::sys::CUgraphicsRegisterFlags::CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST;

use super::{count, fail_each_call, with_context};
use crate::assert_says;

const D3D: u64 = 0xd3d0;
const R8G8B8A8_UNORM: u32 = 28;

fn texture(context: &Context, format: u32, samples: u32) -> Result<D3d11Resource> {
    // SAFETY: the fake never follows the pointer.
    unsafe { D3d11Resource::register_texture(context, D3D as _, format, samples) }
}

fn frame(resource: &mut D3d11Resource, stream: &Stream) -> Result<u64> {
    // SAFETY: there is no Direct3D to race with.
    let mut mapping = unsafe { resource.map(stream)? };
    let surface = mapping.surface(2, 1)?;
    mapping.unmap().map(|()| surface)
}

#[test]
fn each_mapping_gets_new_surfaces_which_outlive_their_work() {
    with_context(|context| {
        let stream = Stream::new(context).unwrap();
        let mut resource = texture(context, R8G8B8A8_UNORM, 1).unwrap();
        let inputs = fake().last("cuGraphicsD3D11RegisterResource").inputs;
        assert_eq!(inputs[0], D3D.to_le_bytes());
        assert_eq!(
            inputs[1],
            (CU_GRAPHICS_REGISTER_FLAGS_SURFACE_LDST as u32).to_le_bytes()
        );

        fake().busy = true;
        assert_ne!(
            frame(&mut resource, &stream).unwrap(),
            frame(&mut resource, &stream).unwrap()
        );
        assert_eq!(
            fake().last("cuGraphicsSubResourceGetMappedArray").inputs,
            [[2, 1]]
        );
        assert_eq!(count("cuSurfObjectDestroy"), 0);
        fake().busy = false;
        frame(&mut resource, &stream).unwrap();
        assert_eq!(count("cuSurfObjectDestroy"), 2);
    });
}

#[test]
fn a_buffer_maps_to_an_address_and_a_drop_unmaps_it() {
    with_context(|context| {
        let stream = Stream::new(context).unwrap();
        // SAFETY: the fake never follows the pointer, and there is no Direct3D to race with.
        unsafe {
            let mut resource = D3d11Resource::register_buffer(context, D3D as _).unwrap();
            assert_eq!(resource.map(&stream).unwrap().buffer().unwrap().1, 4096);
        }
        assert_eq!(
            fake().last("cuGraphicsD3D11RegisterResource").inputs[1],
            [0; 4]
        );
        assert_eq!(count("cuGraphicsUnmapResources"), 1);
    });
}

#[test]
fn a_frame_survives_each_failure() {
    with_context(|context| {
        let stream = Stream::new(context).unwrap();
        fail_each_call(0, || {
            let mut resource = texture(context, R8G8B8A8_UNORM, 1)?;
            frame(&mut resource, &stream).map(|_| resource)
        });
    });
}

#[test]
fn what_cannot_be_shared_is_refused_with_an_alternative() {
    with_context(|context| {
        assert_says(texture(context, 27, 1), &["typeless", "R8G8B8A8_UNORM"]);
        assert_says(texture(context, 40, 1), &["depth", "R32_FLOAT"]);
        assert_says(texture(context, 6, 1), &["three-channel", "R32G32B32A32"]);
        assert_says(texture(context, 71, 1), &["compressed"]);
        assert_says(
            texture(context, R8G8B8A8_UNORM, 4),
            &["4 samples", "resolve"],
        );
        assert_eq!(count("cuGraphicsD3D11RegisterResource"), 0);
    });
}

#[test]
fn dxgi_formats_are_recognised() {
    use ChannelKind::*;
    let formats = [
        (2, Float, 32, 4),
        (13, Snorm, 16, 4),
        (18, Sint, 32, 2),
        (29, Srgb, 8, 4),
        (36, Uint, 16, 2),
        (42, Uint, 32, 1),
        (49, Unorm, 8, 2),
        (54, Float, 16, 1),
        (59, Sint, 16, 1),
        (63, Snorm, 8, 1),
        (87, Unorm, 8, 4),
        (93, Srgb, 8, 4),
    ];
    for (format, kind, bits, channels) in formats {
        assert_eq!(
            Texel::from_dxgi(format).unwrap(),
            Texel::new(kind, bits, channels).unwrap()
        );
    }
}
