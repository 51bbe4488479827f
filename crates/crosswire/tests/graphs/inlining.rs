//! Kernels at the edge of what can be inlined, each between two shaders: where it runs, and its result.

use crosswire::{Args, Buffer, ByValue, Format, Gpu, Graph, ImageDesc, Kernel, Result, Size};
use crosswire_cuda::{Inlinable, Version, nvrtc_info};

use crate::common::*;

const SOURCE: &str = include_str!("programs/inlining.cu");
const THREADS: usize = 256;

/// `Line` of inlining.cu: a slope of 3, and offsets that add up to 10 + 2 * 30 + 500.
const LINE: ByValue<[u32; 6]> = ByValue([3, 10, 20, 30, 40, 500]);

fn on_line(i: usize) -> u32 {
    3 * i as u32 + 570
}

/// Why a struct with no pointer stays in CUDA: older compilers cannot look inside it.
fn plain_struct_stays() -> Option<&'static str> {
    (nvrtc_info().unwrap().version < Version::new(12, 8)).then_some("may hold CUDA pointers")
}

/// Checks a graph in which `middle` turns a shader's ramp into `expected`, for another shader. It
/// has no crossing, unless the kernel `stays` in CUDA for that reason.
fn check_graph(
    gpu: &Gpu,
    stays: Option<&str>,
    mut expected: Vec<u32>,
    middle: impl FnOnce(&mut Graph, Buffer<u32>),
) -> Result<()> {
    let (programs, mut graph) = (Programs::new(gpu)?, gpu.graph());
    let x = programs.ramped(&mut graph, "x", expected.len(), 0);
    middle(&mut graph, x);
    programs.stir_in_shader(&mut graph, x, 1);
    stir(&mut expected, 1);

    let (result, pipeline) = (graph.output(x), graph.compile()?);
    let plan = pipeline.plan();
    // Checked before any run, since a kernel that is wrongly inlined can hang the GPU.
    let placed = if stays.is_none() { (1, 0) } else { (0, 2) };
    assert_eq!((plan.inlined(), plan.crossings()), placed, "{plan}");
    assert!(
        stays.is_none_or(|why| plan.to_string().contains(why)),
        "{plan}"
    );
    for run in pipeline.stream([(); 3]) {
        assert!(run?.view(result)? == expected, "{plan}");
    }
    Ok(())
}

/// [`check_graph`] for one block that changes the ramp in place.
fn check<A: Args>(
    kernel: Kernel,
    args: impl FnOnce(Buffer<u32>) -> A,
    stays: Option<&str>,
    expected: impl Fn(usize) -> u32,
) -> Result<()> {
    let gpu = hardware();
    let kernel = gpu.kernel(kernel)?;
    check_graph(
        &gpu,
        stays,
        (0..THREADS).map(expected).collect(),
        |graph, x| {
            // SAFETY: each of the block's threads touches its own word.
            unsafe {
                graph.launch(
                    "kernel",
                    &kernel,
                    Size::blocks(1, [THREADS as u32, 1, 1]),
                    args(x),
                )
            };
        },
    )
}

/// Runs `mirror` with so many KiB of static and of dynamic shared memory, in more blocks than fit at once.
fn check_shared([fixed, dynamic]: [u32; 2], stays: Option<&str>) -> Result<()> {
    const BLOCKS: usize = 4096;
    let gpu = hardware();
    let kernel = gpu.kernel(Kernel::cuda_c(SOURCE, format!("mirror<{}>", fixed * 256)))?;
    let copies = |word: u32| (0..fixed).chain(0..dynamic).map(|copy| word + copy).sum();
    let expected = (0..BLOCKS * THREADS).map(|i| copies((i ^ (THREADS - 1)) as u32));
    check_graph(&gpu, stays, expected.collect(), |graph, x| {
        let size = Size::blocks(BLOCKS, [THREADS as u32, 1, 1]).shared(dynamic << 10);
        // SAFETY: each thread touches its own word, and the shared memory that it is told of.
        unsafe { graph.launch("mirror", &kernel, size, (x.update(), dynamic * 256)) };
    })
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn static_shared_memory_up_to_the_limit() -> Result<()> {
    check_shared([16, 0], None)
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn dynamic_shared_memory_up_to_the_limit() -> Result<()> {
    check_shared([0, 1], None)?;
    check_shared([0, 16], None)
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn both_kinds_of_shared_memory_up_to_the_limit() -> Result<()> {
    check_shared([1, 1], None)?;
    check_shared([12, 4], None)
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn shared_memory_past_the_limit_stays_in_cuda() -> Result<()> {
    for kibibytes in [[17, 0], [0, 17], [12, 5]] {
        check_shared(kibibytes, Some("over the limit of 16384"))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn only_variables_that_the_kernel_uses_keep_it_in_cuda() -> Result<()> {
    let kernel = |entry| Kernel::cuda_c(SOURCE, entry).option("-DVARIABLES");
    let (args, uses) = (|x: Buffer<u32>| x.update(), Some("may use its module's"));
    check(kernel("ignores_variables"), args, None, |i| i as u32 + 7)?;
    check(kernel("reads_global"), args, uses, |i| i as u32 + 5)?;
    check(kernel("reads_constant"), args, uses, |i| {
        i as u32 + [10, 20][i % 2]
    })
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cooperative_groups_within_a_block() -> Result<()> {
    let kernel = Kernel::cuda_c(SOURCE, "swaps_neighbours").option("-DGROUPS");
    check(kernel, |x| x.update(), None, |i| i as u32 ^ 1)
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn only_a_struct_with_a_pointer_keeps_it_in_cuda() -> Result<()> {
    let kernel = |entry| Kernel::cuda_c(SOURCE, entry);
    check(
        kernel("with_struct"),
        |x| (x.update(), LINE),
        plain_struct_stays(),
        on_line,
    )?;
    let (null, stays) = (ByValue([0u64]), Some("may hold CUDA pointers"));
    check(
        kernel("with_pointer"),
        |x| (x.update(), null),
        stays,
        |i| i as u32 + 7,
    )
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_struct_beside_a_surface() -> Result<()> {
    let gpu = hardware();
    let kernel = gpu.kernel(Kernel::cuda_c(SOURCE, "paints"))?;
    let expected = (0..THREADS).map(on_line).collect();
    check_graph(&gpu, plain_struct_stays(), expected, |graph, x| {
        let image = graph.image("image", ImageDesc::new(Format::R32Uint, THREADS as u32, 1));
        let size = Size::blocks(1, [THREADS as u32, 1, 1]);
        // SAFETY: each of the block's threads reads its own word, and writes its own texel.
        unsafe { graph.launch("paints", &kernel, size, (x.read(), image.write(), LINE)) };
        graph.copy("pack", image, x);
    })
}

/// With no GPU, this keeps the kernels above compiling and on the right side of the allow-list.
#[test]
fn the_allow_list_passes_the_same_kernels() {
    let structs = plain_struct_stays().is_none();
    let expected = [
        ("mirror<0>", true),
        ("mirror<4096>", true),
        ("mirror<4352>", false),
        ("ignores_variables", true),
        ("reads_global", false),
        ("reads_constant", false),
        ("swaps_neighbours", true),
        ("with_struct", structs),
        ("paints", structs),
        ("with_pointer", false),
    ];
    let (entries, options) = (
        expected.map(|(entry, _)| entry),
        ["-DVARIABLES", "-DGROUPS"],
    );
    let kernels = crosswire_cuda::compile_all(SOURCE, &entries, &options, (9, 0)).unwrap();
    for (kernel, (entry, passes)) in kernels.iter().zip(expected) {
        let verdict = Inlinable::check(&kernel.code, &kernel.signature, None);
        assert_eq!(verdict.is_ok(), passes, "{entry}: {verdict:?}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_gpu_without_inlining_keeps_a_plain_kernel_in_cuda() -> Result<()> {
    let gpu = Gpu::builder().without_inlining().open()?;
    let kernel = gpu.kernel(Kernel::cuda_c(SOURCE, "ignores_variables").option("-DVARIABLES"))?;
    let expected = (7..).take(THREADS).collect();
    check_graph(&gpu, Some("opened without it"), expected, |graph, x| {
        let size = Size::blocks(1, [THREADS as u32, 1, 1]);
        // SAFETY: each of the block's threads touches its own word.
        unsafe { graph.launch("kernel", &kernel, size, x.update()) };
    })
}
