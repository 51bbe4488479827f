//! Memory and semaphores of every handle type: their descriptors, and who closes what.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};

use crosswire_cuda::*;
use crosswire_fake_drivers::fake;
use cudarc::driver::sys::CUexternalMemoryHandleType::*;
use cudarc::driver::sys::CUexternalSemaphoreHandleType::*;

use super::{NT, bytes_of, count, fail_each_call, nt_handle, open_files, with_context};
use crate::assert_says;

const SIZE: u64 = (5 << 32) + 4096;
const KMT: u64 = 0x4000_0042;

fn fd() -> OwnedFd {
    File::open("/dev/zero").unwrap().into()
}

/// The number that the next file to be opened gets.
fn next_fd() -> u64 {
    fd().as_raw_fd() as u64
}

fn kmt() -> KmtHandle {
    // SAFETY: only the fake sees the number.
    unsafe { KmtHandle::from_raw(KMT as _) }
}

pub fn memory(context: &Context, handle: MemoryHandle, dedicated: bool) -> Result<ExternalMemory> {
    // SAFETY: the fake takes any handle and size.
    unsafe { ExternalMemory::import(context, handle, SIZE, dedicated) }
}

fn timeline(context: &Context, handle: TimelineHandle) -> Result<TimelineSemaphore> {
    // SAFETY: the fake takes any handle.
    unsafe { TimelineSemaphore::import(context, handle) }
}

fn binary(context: &Context, handle: BinaryHandle) -> Result<BinarySemaphore> {
    // SAFETY: the fake takes any handle.
    unsafe { BinarySemaphore::import(context, handle) }
}

/// How to make a handle, CUDA's type for it, and the number that the descriptor should hold.
type Case<H> = (fn() -> H, u32, u64);

/// Each with the dedicated flag that its type forces, if any.
#[rustfmt::skip]
fn memory_cases() -> [(Case<MemoryHandle>, Option<bool>); 7] {
    use MemoryHandle::*;
    [
        ((|| OpaqueFd(fd()), CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD as _, next_fd()), None),
        ((|| OpaqueWin32(nt_handle()), CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32 as _, NT), None),
        ((|| OpaqueWin32Kmt(kmt()), CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_WIN32_KMT as _, KMT), None),
        ((|| D3d12Heap(nt_handle()), CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_HEAP as _, NT), Some(false)),
        ((|| D3d12Resource(nt_handle()), CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D12_RESOURCE as _, NT), Some(true)),
        ((|| D3d11Resource(nt_handle()), CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D11_RESOURCE as _, NT), Some(true)),
        ((|| D3d11ResourceKmt(kmt()), CU_EXTERNAL_MEMORY_HANDLE_TYPE_D3D11_RESOURCE_KMT as _, KMT), Some(true)),
    ]
}

#[rustfmt::skip]
fn timeline_cases() -> [Case<TimelineHandle>; 4] {
    use TimelineHandle::*;
    [
        (|| OpaqueFd(fd()), CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_FD as _, next_fd()),
        (|| OpaqueWin32(nt_handle()), CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_TIMELINE_SEMAPHORE_WIN32 as _, NT),
        (|| D3d12Fence(nt_handle()), CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D12_FENCE as _, NT),
        (|| D3d11Fence(nt_handle()), CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_D3D11_FENCE as _, NT),
    ]
}

#[rustfmt::skip]
fn binary_cases() -> [Case<BinaryHandle>; 3] {
    use BinaryHandle::*;
    [
        (|| OpaqueFd(fd()), CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_FD as _, next_fd()),
        (|| OpaqueWin32(nt_handle()), CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32 as _, NT),
        (|| OpaqueWin32Kmt(kmt()), CU_EXTERNAL_SEMAPHORE_HANDLE_TYPE_OPAQUE_WIN32_KMT as _, KMT),
    ]
}

#[test]
fn memory_descriptors_are_exact() {
    with_context(|context| {
        for ((make, kind, number), forced) in memory_cases() {
            for dedicated in [false, true] {
                memory(context, make(), dedicated).unwrap();
                let flags = u32::from(forced.unwrap_or(dedicated));
                let expected = bytes_of!(CUDA_EXTERNAL_MEMORY_HANDLE_DESC {
                    type_: kind,
                    handle: number,
                    size: SIZE,
                    flags: flags
                });
                assert_eq!(fake().last("cuImportExternalMemory").inputs, [expected]);
            }
        }
    });
}

fn check_semaphores<H, S>(cases: &[Case<H>], import: impl Fn(H) -> Result<S>) {
    for &(make, kind, number) in cases {
        import(make()).unwrap();
        let expected = bytes_of!(CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC {
            type_: kind,
            handle: number
        });
        assert_eq!(fake().last("cuImportExternalSemaphore").inputs, [expected]);
        fail_each_call(usize::from(number == NT), || import(make()));
    }
}

#[test]
fn semaphore_descriptors_are_exact_and_survive_each_failure() {
    with_context(|context| {
        check_semaphores(&timeline_cases(), |handle| timeline(context, handle));
        check_semaphores(&binary_cases(), |handle| binary(context, handle));
    });
}

#[test]
fn memory_survives_each_failure() {
    with_context(|context| {
        let mut image = ImageDesc::new(Shape::Flat([17, 5]), Texel::from_dxgi(28).unwrap());
        image.mip_levels = 3;
        for ((make, _, number), _) in memory_cases() {
            fail_each_call(usize::from(number == NT), || {
                let memory = memory(context, make(), false)?;
                memory.map_buffer()?;
                let image = memory.map_image(&image)?;
                image.texture(Sampler::default()).map(|_| (memory, image))
            });
        }
    });
}

#[test]
fn a_name_replaces_the_handle_and_bad_ones_are_refused() {
    with_context(|context| {
        timeline(
            context,
            TimelineHandle::D3d12Fence(NtHandle::named("Local\\clôture 🎞")),
        )
        .unwrap();
        let call = fake().last("cuImportExternalSemaphore");
        assert_eq!(call.object_name.as_deref(), Some("Local\\clôture 🎞"));

        let heap = |handle| memory(context, MemoryHandle::D3d12Heap(handle), false);
        assert_says(heap(NtHandle::named("")), &["cannot be empty"]);
        assert_says(heap(NtHandle::named("a\0b")), &["NUL"]);
        // SAFETY: the handle is refused before it is used.
        assert_says(
            heap(unsafe { NtHandle::borrowed(std::ptr::null_mut()) }),
            &["null"],
        );
        // SAFETY: so is the size.
        let empty = unsafe {
            ExternalMemory::import(context, MemoryHandle::D3d12Heap(nt_handle()), 0, false)
        };
        assert_says(empty, &["empty"]);
        assert_eq!(
            (count("cuImportExternalMemory"), count("CloseHandle")),
            (0, 1)
        );
    });
}

#[test]
fn a_file_that_reuses_an_imported_descriptor_is_left_alone() {
    with_context(|context| {
        let before = open_files();
        for _ in 0..1000 {
            let number = next_fd();
            let imported = memory(context, MemoryHandle::OpaqueFd(fd()), false).unwrap();
            imported.map_buffer().unwrap();
            let semaphore = timeline(context, TimelineHandle::OpaqueFd(fd())).unwrap();
            let mut file = File::from(fd());
            assert_eq!(file.as_raw_fd() as u64, number);
            drop((imported, semaphore));
            file.read_exact(&mut [1]).unwrap();
        }
        assert_eq!(open_files(), before);
    });
}

#[test]
fn a_buffer_is_mapped_whole_and_once_and_torn_down_in_order() {
    with_context(|context| {
        let imported = memory(context, MemoryHandle::OpaqueWin32(nt_handle()), false).unwrap();
        assert_eq!(
            imported.map_buffer().unwrap(),
            imported.clone().map_buffer().unwrap()
        );
        assert_eq!(count("cuExternalMemoryGetMappedBuffer"), 1);
        let whole = bytes_of!(CUDA_EXTERNAL_MEMORY_BUFFER_DESC { size: SIZE });
        assert_eq!(
            fake().last("cuExternalMemoryGetMappedBuffer").inputs,
            [whole]
        );

        let desc = ImageDesc::new(Shape::Flat([1, 1]), Texel::from_dxgi(2).unwrap());
        let image = imported.map_image(&desc).unwrap();
        image.texture(Sampler::default()).unwrap();
        fake().calls.clear();
        drop(imported);
        drop(image);
        let order = [
            "cuTexObjectDestroy",
            "cuSurfObjectDestroy",
            "cuMipmappedArrayDestroy",
            "cuMemFree_v2",
            "cuDestroyExternalMemory",
            "CloseHandle",
        ];
        assert_eq!(fake().take_names(), order);
    });
}

#[test]
fn waits_and_signals_carry_their_value_and_nothing_else() {
    with_context(|context| {
        let stream = Stream::new(context).unwrap();
        let fence = || timeline(context, TimelineHandle::D3d11Fence(nt_handle())).unwrap();
        let (ours, other, value) = (fence(), fence(), (1u64 << 40) + 7);
        let issued = stream.signal(&ours, value).unwrap();
        stream.wait(&ours, issued).unwrap();
        let signal = bytes_of!(CUDA_EXTERNAL_SEMAPHORE_SIGNAL_PARAMS { params.fence.value: value });
        let wait = bytes_of!(CUDA_EXTERNAL_SEMAPHORE_WAIT_PARAMS { params.fence.value: value });
        assert_eq!(
            fake().last("cuSignalExternalSemaphoresAsync").inputs,
            [signal]
        );
        assert_eq!(fake().last("cuWaitExternalSemaphoresAsync").inputs, [wait]);

        assert_says(stream.wait(&other, issued), &["another semaphore"]);
        assert_eq!(count("cuWaitExternalSemaphoresAsync"), 1);
        // SAFETY: the fake never waits.
        stream.wait(&other, unsafe { Issued::assume(3) }).unwrap();

        let once = binary(context, BinaryHandle::OpaqueWin32Kmt(kmt())).unwrap();
        stream
            .wait_binary(&once, stream.signal_binary(&once).unwrap())
            .unwrap();
        assert_eq!(
            fake().last("cuWaitExternalSemaphoresAsync").inputs,
            [[0; 144]]
        );
    });
}
