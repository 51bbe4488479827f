//! Reads a cubin: an ELF file whose `.nv.info` sections describe its kernels.

use elf::ElfBytes;
use elf::abi::{EM_CUDA, SHT_NOBITS};
use elf::endian::LittleEndian;

use super::mangled;
use super::signature::MAX_PARAM_BYTES;
use crate::error::ensure;
use crate::{Error, ParamType, Result, Signature, ValueType};

pub(super) const MAGIC: &[u8] = b"\x7fELF";

pub(super) struct Section<'a> {
    pub name: &'a str,
    pub size: u64,
    pub alignment: u64,
    /// Empty for a section that only reserves space.
    pub data: &'a [u8],
}

pub(super) struct Symbol<'a> {
    pub name: &'a str,
    pub section: usize,
    pub kind: u8,
    pub other: u8,
}

pub(super) struct Cubin<'a> {
    /// 90 for `sm_90`.
    pub architecture: u32,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

/// One record of an `.nv.info` section.
pub(super) struct Attribute<'a> {
    pub id: u8,
    pub value: &'a [u8],
}

impl Attribute<'_> {
    pub fn word(&self, index: usize) -> Option<u32> {
        self.value
            .as_chunks()
            .0
            .get(index)
            .copied()
            .map(u32::from_le_bytes)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!(
        "the cubin is damaged or incomplete: {cause}\nhelp: build it again with `nvcc -cubin`"
    ))
}

impl<'a> Cubin<'a> {
    /// Parses a cubin, and checks that all its parts lie inside it: the driver is not told its size.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        ensure!(
            bytes.starts_with(MAGIC),
            "this is not a cubin\nhelp: build one with `nvcc -cubin`, or take one out of a fatbin \
             with `cuobjdump -xelf`"
        );
        let file = ElfBytes::<LittleEndian>::minimal_parse(bytes).map_err(damaged)?;
        ensure!(
            file.ehdr.e_machine == EM_CUDA,
            "this ELF file holds host code, not a cubin\nhelp: build one with `nvcc -cubin`"
        );
        for segment in file.segments().into_iter().flatten() {
            file.segment_data(&segment).map_err(damaged)?;
        }
        let (Some(headers), Some(names)) = file.section_headers_with_strtab().map_err(damaged)?
        else {
            return Err(damaged("it has no sections"));
        };
        let sections = headers.iter().map(|header| {
            let name = names.get(header.sh_name as usize)?;
            // NVIDIA gives some sections that only reserve space types of its own.
            let reserves = header.sh_type == SHT_NOBITS
                || [".nv.shared.", ".nv.local.", ".nv.merc."]
                    .iter()
                    .any(|kind| name.starts_with(kind))
                || name == ".nv.global";
            let data = if reserves {
                &[]
            } else {
                file.section_data(&header)?.0
            };
            Ok(Section {
                name,
                size: header.sh_size,
                alignment: header.sh_addralign,
                data,
            })
        });
        let (table, names) = file
            .symbol_table()
            .map_err(damaged)?
            .ok_or_else(|| damaged("it has no symbols"))?;
        let symbols = table.iter().map(|symbol| {
            Ok(Symbol {
                name: names.get(symbol.st_name as usize)?,
                section: symbol.st_shndx.into(),
                kind: symbol.st_symtype(),
                other: symbol.st_other,
            })
        });
        // Version 8 of the ABI moved the architecture up a byte.
        let shift = if file.ehdr.abiversion >= 8 { 8 } else { 0 };
        Ok(Cubin {
            architecture: file.ehdr.e_flags >> shift & 0xff,
            sections: sections
                .collect::<Result<_, elf::ParseError>>()
                .map_err(damaged)?,
            symbols: symbols
                .collect::<Result<_, elf::ParseError>>()
                .map_err(damaged)?,
        })
    }

    pub fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The index of the symbol of the kernel that `entry` names.
    pub fn kernel(&self, entry: &str) -> Result<usize> {
        const STO_CUDA_ENTRY: u8 = 0x10;
        let kernels = self.symbols.iter().enumerate().filter(|(_, symbol)| {
            symbol.kind == elf::abi::STT_FUNC && symbol.other & STO_CUDA_ENTRY != 0
        });
        let (indices, names): (Vec<_>, Vec<_>) =
            kernels.map(|(i, symbol)| (i, symbol.name)).unzip();
        Ok(indices[mangled::resolve(&names, entry)?])
    }

    /// The records of an `.nv.info` section: a format, an id, then two bytes of value or of length.
    pub fn attributes(&self, section: &str) -> Result<Vec<Attribute<'a>>> {
        let broken = || {
            damaged(format_args!(
                "its section {section} is missing or cut short"
            ))
        };
        let mut data = self.section(section).ok_or_else(broken)?.data;
        let mut attributes = Vec::new();
        while !data.is_empty() {
            let (head, rest) = data.split_first_chunk::<4>().ok_or_else(broken)?;
            let value;
            (value, data) = match head[0] {
                1..=3 => (&head[2..], rest),
                4 => {
                    let length = u16::from_le_bytes([head[2], head[3]]);
                    rest.split_at_checked(length.into()).ok_or_else(broken)?
                }
                _ => return Err(broken()),
            };
            attributes.push(Attribute { id: head[1], value });
        }
        Ok(attributes)
    }

    pub fn signature(&self, entry: &str) -> Result<Signature> {
        const KPARAM_INFO: u8 = 0x17;
        const KPARAM_INFO_V2: u8 = 0x45;
        let symbol = self.symbols[self.kernel(entry)?].name;
        let mut sizes = Vec::new();
        for attribute in self.attributes(&format!(".nv.info.{symbol}"))? {
            let size = match attribute.id {
                KPARAM_INFO => attribute.word(2).map(|bits| bits >> 18),
                KPARAM_INFO_V2 => attribute.word(2).map(|bits| bits & 0xffff),
                _ => continue,
            };
            let ordinal = attribute.word(1).map(|bits| bits as usize & 0xffff);
            sizes.push((ordinal, size.unwrap_or(0) as usize));
        }
        sizes.sort_unstable();
        let parameters = sizes
            .into_iter()
            .enumerate()
            .map(|(index, (ordinal, size))| {
                let sound = ordinal == Some(index) && (1..=MAX_PARAM_BYTES).contains(&size);
                sound.then(|| ParamType::untyped(ValueType::Bytes(size)).into())
            });
        let parameters = parameters
            .collect::<Option<_>>()
            .ok_or_else(|| damaged(format_args!("the parameters of `{entry}` make no sense")))?;
        Ok(mangled::signature(entry, symbol, parameters))
    }
}

impl Signature {
    /// Reads a kernel's signature from a cubin, which gives only the parameters' sizes. `entry` is
    /// as for [`from_ptx`](Self::from_ptx).
    pub fn from_cubin(cubin: &[u8], entry: &str) -> Result<Self> {
        Cubin::parse(cubin)?.signature(entry)
    }
}
