//! Gives each step a lane and a phase, with as few crossings as it can.
//!
//! Vulkan and CUDA take alternate phases, and a step takes the earliest phase that it can.

use crate::graph::{Access, Graph, Lane, Lifetime, Options, StepId, Work};
use crate::lists::Lists;

/// What placement needs to know of a step's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Fixed(Lane),
    /// A kernel that can run on either compute lane.
    Movable,
    Readback,
    Gate,
}

pub(super) struct Placement {
    pub kinds: Vec<Kind>,
    pub lanes: Vec<Lane>,
    pub phases: Vec<u32>,
    pub crossings: usize,
}

pub(super) fn place(graph: &Graph, dependencies: &Lists<StepId>, options: &Options) -> Placement {
    let mut kinds: Vec<Kind> = graph
        .steps
        .iter()
        .map(|step| kind(&step.work, options))
        .collect();
    spread_uploads(graph, &mut kinds);
    let attempt = |first| {
        let rules = Rules {
            dependencies,
            first,
            group: options.group,
        };
        let mut placement = rules.forwards(kinds.clone());
        if rules.return_to_cuda(&mut placement) {
            placement = rules.forwards(placement.kinds);
        }
        placement
    };
    // On a tie, fewer kernels on the Vulkan lane win, and then the lane that the program starts on.
    let cost = |placement: &Placement| {
        let steps = || kinds.iter().zip(&placement.lanes).zip(&placement.phases);
        let inlined = steps()
            .filter(|(step, _)| *step == (&Kind::Movable, &Lane::Vulkan))
            .count();
        let start = steps()
            .find(|((_, lane), _)| lane.computes())
            .map(|(_, &phase)| phase);
        (placement.crossings, inlined, start)
    };
    std::cmp::min_by_key(attempt(Lane::Vulkan), attempt(Lane::Cuda), cost)
}

/// Says why a kernel is on its lane.
pub(super) fn why(work: &Work, lane: Lane, options: &Options) -> Option<String> {
    let Work::Kernel { stays } = work else {
        return None;
    };
    let reason = match stays {
        Some(reason) => reason,
        None if !options.inline => "inlining is off",
        None if lane == Lane::Vulkan => "inlined, so that it needs no crossing",
        None => "inlining would save no crossing",
    };
    Some(reason.to_owned())
}

fn kind(work: &Work, options: &Options) -> Kind {
    match work {
        Work::Vulkan => Kind::Fixed(Lane::Vulkan),
        Work::Upload => Kind::Fixed(Lane::TransferA),
        Work::Download => Kind::Fixed(Lane::TransferB),
        Work::Readback => Kind::Readback,
        Work::Kernel { stays: None } if options.inline => Kind::Movable,
        Work::Cuda | Work::Kernel { .. } => Kind::Fixed(Lane::Cuda),
        Work::Host => Kind::Fixed(Lane::Host),
        Work::Gate => Kind::Gate,
    }
}

/// Moves every second upload of a stream through a ring to the second transfer queue.
///
/// One queue leaves the link idle between copies, which costs a fifth of its rate at 4 MiB. But an
/// upload there can be stuck behind a download, so this is done only where those are few.
fn spread_uploads(graph: &Graph, kinds: &mut [Kind]) {
    const UPLOADS_FOR_EACH_DOWNLOAD: usize = 4;
    let fills_ring = |access: &Access| {
        let resource = &graph.resources[access.resource.index()];
        access.mode.writes() && resource.lifetime == Lifetime::Ring
    };
    let streamed: Vec<usize> = (0..kinds.len())
        .filter(|&step| kinds[step] == Kind::Fixed(Lane::TransferA))
        .filter(|&step| graph.steps[step].accesses.iter().any(fills_ring))
        .collect();
    let downloads = kinds
        .iter()
        .filter(|&&kind| kind == Kind::Fixed(Lane::TransferB) || kind == Kind::Readback);
    if streamed.len() >= UPLOADS_FOR_EACH_DOWNLOAD * downloads.count().max(1) {
        for &step in streamed.iter().skip(1).step_by(2) {
            kinds[step] = Kind::Fixed(Lane::TransferB);
        }
    }
}

impl Kind {
    fn computes(self) -> bool {
        matches!(self, Kind::Movable | Kind::Fixed(Lane::Vulkan | Lane::Cuda))
    }
}

struct Rules<'a> {
    dependencies: &'a Lists<StepId>,
    /// The lane of the even phases.
    first: Lane,
    /// If false, compute steps keep their program order.
    group: bool,
}

impl Rules<'_> {
    fn lane_of(&self, phase: u32) -> Lane {
        if phase.is_multiple_of(2) == (self.first == Lane::Vulkan) {
            Lane::Vulkan
        } else {
            Lane::Cuda
        }
    }

    fn forwards(&self, kinds: Vec<Kind>) -> Placement {
        let mut lanes: Vec<Lane> = Vec::with_capacity(kinds.len());
        let mut phases: Vec<u32> = Vec::with_capacity(kinds.len());
        let (mut earliest, mut latest) = (u32::MAX, 0);
        for (step, &kind) in kinds.iter().enumerate() {
            let before = || {
                self.dependencies[step]
                    .iter()
                    .map(|earlier| earlier.index())
            };
            let mut phase = before().map(|earlier| phases[earlier]).max().unwrap_or(0);
            if kind.computes() && !self.group {
                phase = latest;
            }
            let lane = match kind {
                Kind::Fixed(lane) => lane,
                Kind::Movable => self.lane_of(phase),
                Kind::Gate => Lane::Host,
                Kind::Readback => {
                    let shader =
                        |earlier| (lanes[earlier], phases[earlier]) == (Lane::Vulkan, phase);
                    if before().any(shader) {
                        Lane::Vulkan
                    } else {
                        Lane::TransferB
                    }
                }
            };
            if lane.computes() {
                phase += u32::from(lane != self.lane_of(phase));
                (earliest, latest) = (earliest.min(phase), latest.max(phase));
            }
            lanes.push(lane);
            phases.push(phase);
        }
        // A step only opens a phase by following one in the phase before, so none between is empty.
        Placement {
            kinds,
            lanes,
            phases,
            crossings: latest.saturating_sub(earliest) as usize,
        }
    }

    /// Pins to CUDA each kernel that is there already, or that can wait for the next CUDA phase
    /// without moving a dependant. Returns whether any has to move.
    fn return_to_cuda(&self, placement: &mut Placement) -> bool {
        let last = placement.phases.iter().copied().max().unwrap_or(0);
        let mut limits = vec![last; placement.kinds.len()];
        let mut next_compute = last;
        let mut moved = false;
        for (step, kind) in placement.kinds.iter_mut().enumerate().rev() {
            let mut limit = limits[step];
            if kind.computes() {
                let mut phase = placement.phases[step];
                let room = if self.group { limit } else { next_compute };
                if *kind == Kind::Movable {
                    if self.lane_of(phase) == Lane::Vulkan && phase < room {
                        phase += 1;
                        moved = true;
                    }
                    *kind = Kind::Fixed(self.lane_of(phase));
                }
                (limit, next_compute) = (phase, phase);
            }
            for earlier in &self.dependencies[step] {
                limits[earlier.index()] = limits[earlier.index()].min(limit);
            }
        }
        moved
    }
}
