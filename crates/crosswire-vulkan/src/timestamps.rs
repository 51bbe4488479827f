//! GPU timestamps, and their place on the host's clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::vk;
use vulkano::VulkanObject;
use vulkano::query::{QueryPool, QueryPoolCreateInfo, QueryType};

use crate::device::Device;
use crate::error::{Error, Result, While};
use crate::record::Recorder;

/// Slots that the GPU writes its time into, once each.
pub struct Timestamps {
    pool: Arc<QueryPool>,
    device: Arc<Device>,
}

/// One moment on both the device's clock and the host's.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    ticks: u64,
    host: Instant,
    nanoseconds_per_tick: f64,
}

impl Timestamps {
    /// Creates `count` empty slots.
    pub fn new(device: &Arc<Device>, count: u32) -> Result<Self> {
        let info = QueryPoolCreateInfo {
            query_count: count,
            ..QueryPoolCreateInfo::query_type(QueryType::Timestamp)
        };
        device.check_timestamps()?;
        let pool =
            QueryPool::new(device.inner.clone(), info).while_("creating timestamp queries")?;
        // SAFETY: the feature is enabled, and nothing uses the new pool.
        unsafe { device.raw.reset_query_pool(pool.handle(), 0, count) };
        let device = device.clone();
        Ok(Self { pool, device })
    }

    /// The ticks in a slot, if the GPU has written it.
    pub fn read(&self, slot: u32) -> Option<u64> {
        let (mut ticks, flags) = ([0u64], vk::QueryResultFlags::TYPE_64);
        (slot < self.pool.query_count()).then_some(())?;
        // SAFETY: the slot is in the pool.
        let result = unsafe {
            self.device
                .raw
                .get_query_pool_results(self.pool.handle(), slot, &mut ticks, flags)
        };
        result.ok().map(|()| ticks[0])
    }
}

impl Recorder<'_> {
    /// Writes the time at which all earlier commands on the queue have finished.
    ///
    /// # Safety
    ///
    /// The slot is in the pool and is written by nothing else; the commands are submitted once.
    pub unsafe fn timestamp(&mut self, timestamps: &Timestamps, slot: u32) {
        let (stage, pool) = (
            vk::PipelineStageFlags2::ALL_COMMANDS,
            timestamps.pool.handle(),
        );
        // SAFETY: the slot was reset at creation, and the caller vouches that it is unused.
        unsafe {
            self.device
                .raw
                .cmd_write_timestamp2(self.handle, stage, pool, slot)
        }
    }
}

impl Device {
    fn check_timestamps(&self) -> Result<()> {
        let families = self.inner.physical_device().queue_family_properties();
        let stamps = |queue: &Arc<vulkano::device::Queue>| {
            families[queue.queue_family_index() as usize]
                .timestamp_valid_bits
                .is_some()
        };
        let able = self.inner.enabled_features().host_query_reset
            && self.inner.enabled_extensions().ext_calibrated_timestamps
            && self.queues.iter().all(stamps);
        able.then_some(()).ok_or_else(|| {
            Error::invalid(
                "tracing needs VK_EXT_calibrated_timestamps, hostQueryReset, and timestamps on every queue",
            )
        })
    }

    /// Reads both clocks, keeping the quickest of a few tries.
    pub fn clock(&self) -> Result<Clock> {
        self.check_timestamps()?;
        let read = self
            .inner
            .fns()
            .ext_calibrated_timestamps
            .get_calibrated_timestamps_ext;
        let info = vk::CalibratedTimestampInfoEXT::default().time_domain(vk::TimeDomainEXT::DEVICE);
        let nanoseconds_per_tick = f64::from(self.limits().timestamp_period);
        let sample = || {
            let (mut ticks, mut deviation, start) = (0, 0, Instant::now());
            // SAFETY: the extension is enabled, and there is room for one result.
            let result = unsafe { read(self.inner.handle(), 1, &info, &mut ticks, &mut deviation) };
            let took = start.elapsed();
            let clock = Clock {
                ticks,
                host: start + took / 2,
                nanoseconds_per_tick,
            };
            result
                .result()
                .while_("reading the GPU's clock")
                .map(|()| (took, clock))
        };
        let mut best = sample()?;
        for _ in 0..4 {
            best = std::cmp::min_by_key(best, sample()?, |sample| sample.0);
        }
        Ok(best.1)
    }
}

impl Clock {
    /// The host's time at a later timestamp.
    pub fn at(&self, ticks: u64) -> Instant {
        let nanoseconds = ticks.saturating_sub(self.ticks) as f64 * self.nanoseconds_per_tick;
        self.host + Duration::from_nanos(nanoseconds as u64)
    }
}
