//! Checks a launch's size and arguments against its kernel and its twin.

use crosswire_cuda::{ArgKind, Function, Launch};

use super::CompiledKernel;
use super::twin::Takes;
use crate::decl::{Decl, InputId, Size};
use crate::error::{Error, Lift, Result, ensure};

const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MOST_THREADS: u32 = 1024;

impl Size {
    /// The launch of this size, or `None` if it is empty.
    pub(crate) fn launch(&self, value: impl Fn(InputId) -> u32) -> Result<Option<Launch>> {
        let grid = self.grid(value, MOST_BLOCKS)?;
        Ok((!grid.contains(&0))
            .then(|| Launch::new(grid, self.block).with_shared_bytes(self.shared_bytes)))
    }
}

impl CompiledKernel {
    /// Checks a launch's size, and raises the kernel's limit on shared memory to suit it.
    pub(crate) fn check_size(&self, size: &Size, value: impl Fn(InputId) -> u32) -> Result<()> {
        let (function, block) = (self.0.function.as_ref(), size.block);
        let most = function.map_or(MOST_THREADS, Function::max_block_size);
        let threads = block
            .iter()
            .fold(1, |threads: u32, &side| threads.saturating_mul(side));
        ensure!(
            (1..=most).contains(&threads) && block[2] <= 64,
            "kernel `{}` cannot run blocks of {block:?} threads: it takes 1 to {most} in all, and 64 along z at most",
            self.0.name
        );
        size.launch(value)?;
        function.map_or(Ok(()), |function| {
            function.allow_dynamic_shared(size.shared_bytes).lift()
        })
    }

    pub(crate) fn check_arguments<'a>(
        &self,
        kinds: &[ArgKind],
        label: impl Fn(usize) -> Option<&'a str>,
    ) -> Result<()> {
        let checked = self
            .0
            .signature
            .as_ref()
            .map_or(Ok(()), |signature| signature.check(kinds));
        checked.map_err(|mismatch| {
            Error::invalid(match mismatch.index().and_then(label) {
                Some(label) => mismatch.labelled(label).to_string(),
                None => mismatch.to_string(),
            })
        })
    }

    pub(crate) fn check_twin(
        &self,
        args: &[Decl],
        needed: bool,
        describe: impl Fn(&Decl) -> String,
    ) -> Result<()> {
        let name = &self.0.name;
        let Some(twin) = &self.0.twin else {
            ensure!(
                !needed,
                "kernel `{name}` has no host twin, so it cannot run without CUDA\n\
                 help: give it one with `Kernel::twin`, or use `Gpu::open`"
            );
            return Ok(());
        };
        let params: Vec<_> = twin
            .params
            .iter()
            .filter(|takes| !matches!(takes, Takes::Nothing))
            .collect();
        let (takes, given) = (params.len(), args.len());
        ensure!(
            takes == given,
            "the twin of kernel `{name}` takes {takes} arguments, but {given} were given"
        );
        for (position, (takes, arg)) in (1..).zip(params.into_iter().zip(args)) {
            let access = match arg {
                Decl::Buffer { element, .. } if arg.writes() => format!(" of {element}"),
                Decl::Buffer { element, .. } => format!(" of {element}, read-only,"),
                _ => String::new(),
            };
            ensure!(
                takes.accepts(arg),
                "argument {position} of the twin of kernel `{name}` is `{takes}`, but {}{access} was given",
                describe(arg)
            );
        }
        Ok(())
    }
}
