//! Refuses steps whose arguments cannot work, before anything reaches a driver.

use super::Draft;
use super::draft::OTHER_GPU;
use super::{draw, shader};
use crate::decl::{Decl, Extent, Flaw, Image, InputId, StepId};
use crate::error::{Error, Result, ensure};
use crate::step::{Body, StepDecl};

/// Checks one step, and builds its graphics pipeline if it draws.
pub(super) fn step(graph: &Draft<'_>, index: usize, step: &mut StepDecl) -> Result<()> {
    let earlier = |after: &StepId| after.graph == graph.id && (after.index as usize) < index;
    ensure!(
        step.after.iter().all(earlier),
        "`after` names a step of another graph"
    );
    let ours = step
        .body
        .per_run_counts()
        .all(|input| input.graph == graph.id);
    ensure!(ours, "its size is a parameter of another graph");
    for (position, arg) in (1..).zip(&step.args) {
        argument(graph, arg).map_err(|error| error.about(format_args!("argument {position}")))?;
    }
    overlaps(graph, &step.args)?;

    let (backend, args) = (graph.backend, &step.args);
    match &mut step.body {
        Body::Dispatch(compiled, size) => {
            ensure!(compiled.gpu == backend.id, "its shader {OTHER_GPU}");
            size.grid(
                |input| largest(graph, input),
                backend.device.limits().max_compute_work_group_count,
            )?;
            shader::arguments(graph, compiled.compute.interface(), args)
        }
        Body::Draw(draw) => draw::prepare(graph, draw, args),
        Body::Launch { kernel, size, .. } => {
            ensure!(kernel.0.gpu == backend.id, "its kernel {OTHER_GPU}");
            kernel.check_size(size, |input| largest(graph, input))?;
            shareable(graph, args)?;
            one_level_each(graph, args)?;
            let label = |index: usize| Some(&*graph.resources[args[index].resource()?].label);
            let kinds: Option<Vec<_>> = args.iter().map(Decl::for_kernel).collect();
            let alone =
                "a kernel cannot take a sampler by itself\nhelp: pass `image.sampled(sampler)`";
            kernel.check_arguments(&kinds.ok_or_else(|| Error::invalid(alone))?, label)?;
            kernel.check_twin(args, backend.is_software(), |arg| graph.describe(arg))
        }
        Body::Cuda { twin, .. } => {
            ensure!(
                twin.is_some() || !backend.is_software(),
                "it has no host twin, so it cannot run without CUDA\nhelp: give it one with `twin`, or use `Gpu::open`"
            );
            shareable(graph, args)
        }
        Body::Copy(_) => copy(graph, &args[0], &args[1]),
        Body::Fill(_) => {
            let Extent { offset, bytes, .. } = extent(&args[0]);
            ensure!(
                (offset | bytes).is_multiple_of(4),
                "it fills {bytes} bytes from byte {offset}, but both must be multiples of 4"
            );
            Ok(())
        }
        Body::UploadPinned(pinned) => {
            ensure!(pinned.gpu == backend.id, "its pinned memory {OTHER_GPU}");
            if let Some(mistake) = &pinned.mistake {
                return Err(mistake.clone());
            }
            let (from, to) = (pinned.address.span.bytes, extent(&args[0]).bytes);
            let target = graph.describe(&args[0]);
            ensure!(
                from == to,
                "it uploads {from} bytes into {target}, which has {to}"
            );
            Ok(())
        }
        Body::Host(_) => match args.iter().find(|arg| matches!(arg, Decl::Image { .. })) {
            Some(image) => Err(Error::invalid(format!(
                "a host step cannot take {}\nhelp: `copy` between it and a buffer, and take the buffer",
                graph.describe(image)
            ))),
            None => Ok(()),
        },
        Body::Vulkan { .. } | Body::Gate | Body::Borrow { .. } => Ok(()),
    }
}

/// The value at which a per-run size is checked now. One with no bound is checked as it is used.
fn largest(graph: &Draft<'_>, input: InputId) -> u32 {
    graph.inputs[input.index as usize].most.unwrap_or(1)
}

fn extent(buffer: &Decl) -> Extent {
    match buffer {
        Decl::Buffer { extent, .. } => *extent,
        _ => unreachable!("the step's builder takes a buffer here"),
    }
}

fn argument(graph: &Draft<'_>, arg: &Decl) -> Result<()> {
    let owner = match arg {
        Decl::Buffer { extent, .. } => extent.resource.graph,
        Decl::Image { image, .. } => image.resource.graph,
        Decl::Param(input, _) => input.graph,
        _ => graph.id,
    };
    ensure!(
        owner == graph.id,
        "it belongs to another graph\nhelp: share data between graphs through a `Persistent`"
    );
    let problem = match *arg {
        Decl::Buffer {
            extent: Extent {
                flaw: Some(flaw), ..
            },
            ..
        } => match flaw {
            Flaw::Slice { start, end, len } => {
                format!("the slice {start}..{end} is not within {len} elements")
            }
            Flaw::Cast { to } => format!("its start or size does not suit a cast to {to}"),
        },
        Decl::Image {
            image:
                Image {
                    level: Some(level),
                    desc,
                    ..
                },
            ..
        } if level >= desc.0.levels => {
            format!("level {level} is not among its {} levels", desc.0.levels)
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(problem).about(graph.describe(arg)))
}

/// Closures get slices, so nothing that a step writes may be under another of its arguments.
fn overlaps(graph: &Draft<'_>, args: &[Decl]) -> Result<()> {
    let mut ranges: Vec<_> = (args.iter())
        .filter_map(|arg| Some((Decl::access(arg)?, arg)))
        .filter(|(access, _)| !access.range.is_empty())
        .collect();
    ranges.sort_by_key(|(access, _)| (access.resource, access.range.start));
    for same in ranges.chunk_by(|a, b| a.0.resource == b.0.resource) {
        let (mut touched, mut written) = (0, 0);
        for (access, arg) in same {
            let writes = access.mode.writes();
            ensure!(
                access.range.start >= if writes { touched } else { written },
                "it takes overlapping parts of {} and writes one of them\nhelp: pass it once, with `update`",
                graph.describe(arg)
            );
            touched = touched.max(access.range.end);
            written = if writes { access.range.end } else { written };
        }
    }
    Ok(())
}

/// Refuses images that CUDA has no way to map, or to sample as asked.
fn shareable(graph: &Draft<'_>, args: &[Decl]) -> Result<()> {
    for arg in args {
        if let Decl::Image { image, sampler, .. } = arg {
            ensure!(
                !image.desc.format().is_depth(),
                "CUDA cannot map {}, which has a depth format\n\
                 help: `copy` it to a buffer, or write depth to an R32Float image as well",
                graph.describe(arg)
            );
            ensure!(
                sampler.is_none() || image.levels().len() as u32 == image.desc.0.levels,
                "CUDA samples all levels of {}, not one\nhelp: sample the whole image",
                graph.describe(arg)
            );
            shader::filterable(image, *sampler)
                .map_err(|error| error.about(graph.describe(arg)))?;
        }
    }
    Ok(())
}

fn one_level_each(graph: &Draft<'_>, args: &[Decl]) -> Result<()> {
    for arg in args {
        if let Decl::Image {
            image,
            sampler: None,
            ..
        } = arg
        {
            ensure!(
                image.levels().len() == 1,
                "a surface is one mip level, but {} has several\nhelp: pick one with `level`",
                graph.describe(arg)
            );
        }
    }
    Ok(())
}

fn copy(graph: &Draft<'_>, from: &Decl, to: &Decl) -> Result<()> {
    let bytes = |arg| Decl::access(arg).map_or(0, |access| access.range.end - access.range.start);
    let (source, target) = (graph.describe(from), graph.describe(to));
    ensure!(
        bytes(from) == bytes(to),
        "it copies {} bytes of {source} to {} bytes of {target}",
        bytes(from),
        bytes(to)
    );
    match (from, to) {
        (Decl::Image { image: from, .. }, Decl::Image { image: to, .. }) => {
            let kind = |image: &Image| {
                let volume = matches!(image.desc.0.shape, crosswire_vulkan::Shape::Volume(_));
                (
                    image.desc.format(),
                    image.size(),
                    image.levels().len(),
                    volume,
                )
            };
            ensure!(
                kind(from) == kind(to),
                "{source} and {target} differ in format, size or levels\nhelp: copy through a buffer"
            );
        }
        (Decl::Image { image, .. }, Decl::Buffer { extent, .. })
        | (Decl::Buffer { extent, .. }, Decl::Image { image, .. }) => {
            let format = image.desc.format();
            let unit = if format.is_depth() { 4 } else { format.bytes() };
            ensure!(
                extent.offset.is_multiple_of(unit.into()),
                "the buffer's slice starts at byte {}, but must start at a multiple of {unit}",
                extent.offset
            );
        }
        _ => {}
    }
    Ok(())
}
