//! The descriptors of arrays, surfaces and textures.

use crosswire_cuda::ChannelKind::*;
use crosswire_cuda::*;
use crosswire_fake_drivers::fake;
use cudarc::driver::sys::CUarray_format::*;
use cudarc::driver::sys::{self, CUaddress_mode, CUresourcetype};

use super::imports::memory;
use super::{bytes_of, count, nt_handle, with_context};
use crate::assert_says;

fn map(context: &Context, desc: &ImageDesc) -> Result<MappedImage> {
    memory(context, MemoryHandle::D3d12Resource(nt_handle()), true)?.map_image(desc)
}

fn image(shape: Shape, kind: ChannelKind, mip_levels: u32) -> ImageDesc {
    let mut desc = ImageDesc::new(shape, Texel::new(kind, 8, 4).unwrap());
    desc.mip_levels = mip_levels;
    desc
}

fn mapped() -> Vec<u8> {
    fake()
        .last("cuExternalMemoryGetMappedMipmappedArray")
        .inputs
        .remove(0)
}

#[test]
fn every_format_has_its_array_format() {
    let formats = [
        (&[Uint, Unorm, Srgb][..], 8, CU_AD_FORMAT_UNSIGNED_INT8),
        (&[Uint, Unorm], 16, CU_AD_FORMAT_UNSIGNED_INT16),
        (&[Uint], 32, CU_AD_FORMAT_UNSIGNED_INT32),
        (&[Sint, Snorm], 8, CU_AD_FORMAT_SIGNED_INT8),
        (&[Sint, Snorm], 16, CU_AD_FORMAT_SIGNED_INT16),
        (&[Sint], 32, CU_AD_FORMAT_SIGNED_INT32),
        (&[Float], 16, CU_AD_FORMAT_HALF),
        (&[Float], 32, CU_AD_FORMAT_FLOAT),
    ];
    with_context(|context| {
        for (kinds, bits, format) in formats {
            for (kind, channels) in kinds
                .iter()
                .flat_map(|&kind| [1u32, 2, 4].map(|n| (kind, n)))
            {
                let texel = Texel::new(kind, bits, channels).unwrap();
                map(context, &ImageDesc::new(Shape::Flat([1000, 3]), texel)).unwrap();
                let expected = bytes_of!(CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC {
                    arrayDesc.Width: 1000u64, arrayDesc.Height: 3u64, arrayDesc.Format: format as u32,
                    arrayDesc.NumChannels: channels, arrayDesc.Flags: sys::CUDA_ARRAY3D_SURFACE_LDST,
                    numLevels: 1u32,
                });
                assert_eq!(mapped(), expected, "{texel:?}");
            }
        }
    });
}

#[test]
fn shapes_set_the_depth_and_the_flags() {
    let shapes = [
        (Shape::Flat([17, 5]), 0u64, 0),
        (Shape::Layered([17, 5], 1), 1, sys::CUDA_ARRAY3D_LAYERED),
        (Shape::Volume([17, 5, 6]), 6, 0),
    ];
    with_context(|context| {
        for (shape, depth, flags) in shapes {
            let mut desc = image(shape, Unorm, 5);
            (desc.offset, desc.color_attachment, desc.surfaces) = (1 << 32, true, false);
            assert_says(
                map(context, &desc).unwrap().surface(0),
                &["without surfaces"],
            );
            let expected = bytes_of!(CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC {
                offset: 1u64 << 32, arrayDesc.Width: 17u64, arrayDesc.Height: 5u64,
                arrayDesc.Depth: depth, arrayDesc.Format: CU_AD_FORMAT_UNSIGNED_INT8 as u32,
                arrayDesc.NumChannels: 4u32,
                arrayDesc.Flags: flags | sys::CUDA_ARRAY3D_COLOR_ATTACHMENT, numLevels: 5u32,
            });
            assert_eq!(mapped(), expected, "{shape:?}");
        }
    });
}

#[test]
fn each_mip_level_has_its_own_surface() {
    with_context(|context| {
        let image = map(context, &image(Shape::Flat([8, 8]), Uint, 3)).unwrap();
        assert_eq!(count("cuSurfObjectCreate"), 3);
        assert_eq!(
            fake().last("cuMipmappedArrayGetLevel").inputs,
            [2u32.to_le_bytes()]
        );
        let last = bytes_of!(CUDA_RESOURCE_DESC {
            res: image.array(2).unwrap() as u64
        });
        assert_eq!(fake().last("cuSurfObjectCreate").inputs, [last]);
        assert_ne!(image.surface(1).unwrap(), image.surface(2).unwrap());
        assert_says(image.surface(3), &["no mip level 3"]);
    });
}

#[test]
fn textures_follow_their_sampler() {
    with_context(|context| {
        let srgb = map(context, &image(Shape::Flat([8, 8]), Srgb, 3)).unwrap();
        let smooth = Sampler::new(Filter::Linear, AddressMode::Mirror);
        assert_eq!(srgb.texture(smooth).unwrap(), srgb.texture(smooth).unwrap());
        let inputs = fake().last("cuTexObjectCreate").inputs;
        assert_eq!(
            inputs[0][0],
            CUresourcetype::CU_RESOURCE_TYPE_MIPMAPPED_ARRAY as u8
        );
        let expected = bytes_of!(CUDA_TEXTURE_DESC {
            addressMode: [CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR as u32; 3],
            filterMode: 1u32,
            flags: sys::CU_TRSF_SRGB | sys::CU_TRSF_NORMALIZED_COORDINATES,
            maxAnisotropy: 1u32,
            mipmapFilterMode: 1u32,
            maxMipmapLevelClamp: 2f32,
        });
        assert_eq!(inputs[1], expected);

        let integers = map(context, &image(Shape::Flat([8, 8]), Sint, 3)).unwrap();
        let mut exact = Sampler::default();
        exact.texel_coordinates = true;
        integers.texture(exact).unwrap();
        let level_zero = bytes_of!(CUDA_RESOURCE_DESC {
            res: integers.array(0).unwrap() as u64
        });
        let expected = bytes_of!(CUDA_TEXTURE_DESC {
            addressMode: [CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP as u32; 3],
            flags: sys::CU_TRSF_READ_AS_INTEGER,
            maxAnisotropy: 1u32,
        });
        assert_eq!(
            fake().last("cuTexObjectCreate").inputs,
            [level_zero, expected]
        );

        assert_says(integers.texture(smooth), &["cannot be filtered"]);
        exact.address = AddressMode::Repeat;
        assert_says(srgb.texture(exact), &["cannot repeat"]);
    });
}

#[test]
fn impossible_images_never_reach_the_driver() {
    assert_says(Texel::new(Unorm, 8, 3), &["not 3", "RGBA"]);
    assert_says(Texel::new(Unorm, 32, 1), &["32 bits", "[8, 16]"]);
    with_context(|context| {
        let refusals = [
            (Shape::Flat([0, 4]), 1, "empty"),
            (Shape::Layered([4, 4], 0), 1, "empty"),
            (Shape::Flat([4, 4]), 0, "1 to 3 mip levels"),
            (Shape::Layered([4, 4], 64), 4, "1 to 3 mip levels"),
            (Shape::Volume([u32::MAX; 3]), 1, "does not fit"),
        ];
        for (shape, levels, why) in refusals {
            assert_says(map(context, &image(shape, Unorm, levels)), &[why]);
        }
        assert_eq!(count("cuExternalMemoryGetMappedMipmappedArray"), 0);
    });
}
