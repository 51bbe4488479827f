//! Decides whether a kernel is plain enough to run outside CUDA, in another API's command buffer.
//!
//! Nobody documents what works there, so this is an allow-list: whatever is not known is an obstacle.

use elf::abi::STT_FUNC;

use super::cubin::Cubin;
use crate::{FunctionAttributes, ParamType, Signature, ValueType};

/// What the system takes from each block's shared memory, which cubins count from `sm_90` on.
const RESERVED_SHARED: u64 = 1024;

/// The first reason why a kernel must be launched by CUDA itself, as a clause such as "it uses
/// local memory", or `None` if it needs nothing but its code and its arguments.
///
/// `attributes` are the loaded function's, where there is a driver to ask. `shared_limit` is the
/// most static shared memory to allow, in bytes. The whole cubin is loaded, so a global variable in
/// it counts against every kernel. The caller checks the launch: no dynamic shared memory, and no
/// address that only CUDA knows.
pub fn inline_obstacle(
    cubin: &[u8],
    signature: &Signature,
    attributes: Option<&FunctionAttributes>,
    shared_limit: u32,
) -> Option<String> {
    let check = || {
        let cubin = Cubin::parse(cubin).map_err(unreadable)?;
        let kernel = cubin.kernel(&signature.lowered_name).map_err(unreadable)?;
        parameters(signature)?;
        kernel_attributes(&cubin, kernel)?;
        code(&cubin, kernel)?;
        sections(&cubin, cubin.symbols[kernel].name)?;
        shared_memory(&cubin, signature, shared_limit.into())?;
        attributes.map_or(Ok(()), |attributes| loaded(attributes, shared_limit.into()))
    };
    check().err()
}

type Verdict = Result<(), String>;

fn refuse_if(condition: bool, obstacle: &str) -> Verdict {
    if condition {
        Err(obstacle.into())
    } else {
        Ok(())
    }
}

fn unreadable(error: crate::Error) -> String {
    format!(
        "its cubin cannot be read ({})",
        error.to_string().lines().next().unwrap_or_default()
    )
}

fn parameters(signature: &Signature) -> Verdict {
    for parameter in &signature.parameters {
        let may_hide_pointer = match parameter.ty {
            ParamType::Pointer { to, .. } => to == Some(ValueType::Pointer),
            ParamType::Value(ValueType::Struct(_)) => true,
            ParamType::Value(ValueType::Bytes(size)) => size >= 8,
            _ => false,
        };
        if may_hide_pointer {
            return Err(format!(
                "its parameter `{}` may hold CUDA pointers",
                parameter.declaration
            ));
        }
    }
    Ok(())
}

fn kernel_attributes(cubin: &Cubin, kernel: usize) -> Verdict {
    let own = format!(".nv.info.{}", cubin.symbols[kernel].name);
    for attribute in cubin.attributes(&own).map_err(unreadable)? {
        let is_zero = attribute.value.iter().all(|&byte| byte == 0);
        match attribute.id {
            // Parameters and their constant bank.
            0x0a | 0x17 | 0x19 => {}
            // Use of blockIdx.z, bounds on the block's size, registers and barriers.
            0x04 | 0x05 | 0x10 | 0x1b | 0x4c => {}
            // Where exits, block index reads, warp-wide operations, 16-bit atomics and unused loads are.
            0x1c | 0x1d | 0x28 | 0x29 | 0x2e | 0x31 | 0x44 => {}
            // Tensor cores, hardware workarounds, and versions.
            0x2b | 0x2a | 0x30 | 0x35 | 0x36 | 0x37 | 0x5f => {}
            // A call stack, tensor memory and sparse matrix instructions, when there are none.
            0x1e | 0x4a | 0x50 if is_zero => {}
            0x1e => return Err("it needs a call stack".into()),
            0x0f | 0x46 => {
                return Err("it calls the driver, as printf, assert and malloc do".into());
            }
            0x3d..=0x3f => return Err("it is launched in clusters".into()),
            0x34 => return Err("the compiler gave it a jump table".into()),
            0x45 => return Err("it has more than 4 KiB of parameters".into()),
            id => {
                return Err(format!(
                    "it has attribute {id:#04x}, which is not known to be safe"
                ));
            }
        }
    }
    // Frame size, and the least and greatest stack size: each a symbol, then a number of bytes.
    let uses_stack = cubin
        .attributes(".nv.info")
        .map_err(unreadable)?
        .iter()
        .any(|attribute| {
            matches!(attribute.id, 0x11 | 0x12 | 0x23)
                && attribute.word(0) == Some(kernel as u32)
                && attribute.word(1) != Some(0)
        });
    refuse_if(uses_stack, "it uses local memory")
}

fn code(cubin: &Cubin, kernel: usize) -> Verdict {
    // The low 12 bits of the two 128-bit instructions that `griddepcontrol` becomes.
    const GRID_DEPENDENCY: [u16; 2] = [0x82d, 0x82e];
    refuse_if(
        cubin.architecture < 70,
        "it is built for a GPU older than Volta",
    )?;
    let section = cubin.symbols[kernel].section;
    // Division and square roots have slow paths that the assembler places inside the kernel.
    let calls = cubin.symbols.iter().enumerate().any(|(index, symbol)| {
        let is_slow_path = symbol.name.contains("$__cuda_sm");
        index != kernel && symbol.section == section && symbol.kind == STT_FUNC && !is_slow_path
    });
    refuse_if(calls, "it calls a device function that was not inlined")?;
    let text = cubin
        .sections
        .get(section)
        .map_or(&[][..], |text| text.data);
    refuse_if(text.is_empty(), "its cubin holds no code for it")?;
    let mut opcodes = text
        .as_chunks::<16>()
        .0
        .iter()
        .map(|i| u16::from_le_bytes([i[0], i[1]]) & 0xfff);
    refuse_if(
        cubin.architecture >= 90 && opcodes.any(|opcode| GRID_DEPENDENCY.contains(&opcode)),
        "it uses programmatic dependent launch (griddepcontrol)",
    )
}

fn sections(cubin: &Cubin, kernel: &str) -> Verdict {
    const HARMLESS: [&str; 10] = [
        ".shstrtab",
        ".strtab",
        ".symtab",
        ".nv.info",
        ".nv.callgraph",
        ".nv.prototype",
        ".nv.rel.action",
        ".nv.compat",
        ".nv.shared.reserved.0",
        ".nv.shared.reserved.1",
    ];
    const HARMLESS_FAMILIES: [&str; 13] = [
        ".text.",
        ".nv.info.",
        ".nv.constant0.",
        ".nv.shared.",
        ".note.nv.",
        ".debug_",
        ".rel.debug_",
        ".rela.debug_",
        ".nv_debug",
        ".rel.nv_debug",
        ".rela.nv_debug",
        ".nv.merc.",
        ".nv.capmerc.",
    ];
    const PER_KERNEL: [(&str, &str); 4] = [
        (
            ".rel.text.",
            "it refers to a function or variable outside itself",
        ),
        (
            ".rela.text.",
            "it refers to a function or variable outside itself",
        ),
        (
            ".nv.constant2.",
            "the compiler gave it a table of constants",
        ),
        (".nv.local.", "it uses local memory"),
    ];
    for name in cubin
        .sections
        .iter()
        .filter(|section| section.size > 0)
        .map(|section| section.name)
    {
        let owned = PER_KERNEL
            .iter()
            .find_map(|(kind, why)| Some((name.strip_prefix(kind)?, why)));
        if let Some((owner, obstacle)) = owned {
            refuse_if(owner == kernel, obstacle)?;
        } else if name.contains(".nv.global") || name.ends_with(".nv.constant4") {
            return Err(
                "its module has global variables or tables, as sinf and printf need".into(),
            );
        } else if name == ".nv.constant3" {
            return Err("its module has __constant__ variables".into());
        } else if !HARMLESS.contains(&name)
            && !HARMLESS_FAMILIES.iter().any(|f| name.starts_with(f))
        {
            return Err(format!(
                "its module has section {name}, which is not known to be safe"
            ));
        }
    }
    Ok(())
}

fn shared_memory(cubin: &Cubin, signature: &Signature, limit: u64) -> Verdict {
    refuse_if(
        signature.uses_dynamic_shared == Some(true),
        "it uses dynamic shared memory",
    )?;
    let kernel = &signature.lowered_name;
    let Some(section) = cubin.section(&format!(".nv.shared.{kernel}")) else {
        return Ok(());
    };
    let counts_reserve = cubin.architecture >= 90
        && cubin
            .symbols
            .iter()
            .any(|symbol| symbol.name == ".nv.reservedSmem.offset0");
    let bytes = section
        .size
        .saturating_sub(if counts_reserve { RESERVED_SHARED } else { 0 });
    // All that an extern array leaves in a cubin is this alignment, on every kernel's section.
    refuse_if(
        signature.uses_dynamic_shared.is_none() && section.alignment >= 16,
        "its cubin may use dynamic shared memory",
    )?;
    let obstacle =
        format!("it has {bytes} bytes of static shared memory, over the limit of {limit}");
    refuse_if(bytes > limit, &obstacle)
}

fn loaded(attributes: &FunctionAttributes, shared_limit: u64) -> Verdict {
    refuse_if(attributes.local_bytes > 0, "it uses local memory")?;
    refuse_if(attributes.constant_bytes > 0, "it uses constant memory")?;
    refuse_if(attributes.needs_clusters, "it is launched in clusters")?;
    refuse_if(
        u64::from(attributes.static_shared_bytes) > shared_limit + RESERVED_SHARED,
        "the driver reports more static shared memory than the limit",
    )
}
