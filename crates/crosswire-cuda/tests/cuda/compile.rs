//! NVRTC: what it builds, and how its failures read.

use std::sync::Arc;

use crosswire_cuda::{Error, Signature, compile, compile_all, find_library, nvrtc_info};

use crate::{HOPPER, SIGNATURES, WORK, assert_says};

#[test]
fn kernels_compiled_together_share_one_cubin() {
    let entries = [
        "half_to_float",
        "norm<__half>",
        "norm<float, 4>",
        "layers::vectors",
    ];
    let kernels = compile_all(SIGNATURES, &entries, &[], HOPPER).unwrap();
    assert_eq!(kernels[0].lowered_name, "half_to_float");
    assert!(kernels[1].lowered_name.starts_with("_Z4normI6__half"));
    for kernel in &kernels {
        assert!(Arc::ptr_eq(&kernel.code, &kernels[0].code));
        let built = Signature::from_cubin(kernel.cubin().unwrap(), &kernel.lowered_name).unwrap();
        assert_eq!(built.parameters.len(), kernel.signature.parameters.len());
    }
}

#[test]
fn a_gpu_newer_than_nvrtc_gets_ptx() {
    let kernel = compile(WORK, "fill", &[], (25, 0)).unwrap();
    assert!(kernel.cubin().is_none());
    let newest = nvrtc_info().unwrap().architectures.iter().max().unwrap();
    let ptx = std::str::from_utf8(&kernel.code).unwrap();
    assert!(ptx.contains(&format!(".target sm_{newest}")) && !ptx.contains('\0'));
}

#[test]
fn a_gpu_older_than_nvrtc_is_named() {
    assert_says(compile(WORK, "fill", &[], (2, 1)), &["sm_21", "help:"]);
}

#[test]
fn an_error_shows_its_source_line_and_nothing_of_the_probe() {
    let source = "__global__ void k(float* x) {\n    x[0] = missing;\n}";
    let message = compile(source, "k", &[], HOPPER).unwrap_err().to_string();
    assert!(
        message.contains("kernel.cu(2)") && message.contains("x[0] = missing;"),
        "{message}"
    );
    assert!(!message.contains("cw_"), "{message}");

    let unknown_type = compile("__global__ void k(flaot* x) {}", "k", &[], HOPPER);
    assert_says(unknown_type, &["kernel.cu(1)", "flaot"]);
}

#[test]
fn a_source_that_is_cut_short_is_an_error() {
    for source in [
        "__global__ void k(float* x) { x[0] = 1;",
        "#include <cuda_fp16.h>\n__global__ void k(float* x,",
    ] {
        assert_says(
            compile(source, "k", &[], HOPPER),
            &["did not compile", "error"],
        );
    }
}

#[test]
fn an_unknown_entry_lists_the_kernels() {
    for entry in ["fil", "", "fill\n#error", "fill(", "size_t"] {
        let error = compile_all(WORK, &["step", entry], &[], HOPPER).unwrap_err();
        assert!(
            matches!(&error, Error::NoKernel { entry: e, .. } if e == entry),
            "{entry}: {error}"
        );
        assert!(
            error.to_string().contains("`fill`, `step`, `reverse`"),
            "{error}"
        );
    }
    assert_says(
        compile(SIGNATURES, "norm", &[], HOPPER),
        &["`norm`", "template needs its arguments"],
    );
    let device_only = "__device__ void helper(int) {} __device__ int variable;";
    for entry in ["helper", "variable"] {
        assert_says(
            compile(device_only, entry, &[], HOPPER),
            &[entry, "__global__"],
        );
    }
}

#[test]
fn bad_options_and_nul_characters_are_named() {
    assert_says(
        compile(WORK, "fill", &["--no-such-option"], HOPPER),
        &["--no-such-option"],
    );
    assert_says(
        compile("//\0", "fill", &[], HOPPER),
        &["NUL character at byte 2"],
    );
}

#[test]
fn the_probe_survives_strict_options_and_a_programs_own_half() {
    let source = "typedef unsigned short __half; __global__ void k(const __half* x) {}";
    for option in ["-std=c++11", "-std=c++20", "-default-device", "-lineinfo"] {
        let kernel = compile(source, "k", &[option], HOPPER).unwrap();
        assert_eq!(
            kernel.signature.parameters[0].ty.to_string(),
            "const unsigned short*"
        );
    }
}

#[test]
fn a_missing_library_says_where_it_was_sought() {
    assert_says(
        // SAFETY: there is no such library.
        unsafe { find_library("nothing") },
        &["nothing", "CROSSWIRE_CUDA_ROOT", "pip install"],
    );
}
