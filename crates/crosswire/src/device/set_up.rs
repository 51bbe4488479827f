//! Work that readies new memory, outside any run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crosswire_cuda::{Stream, beside_captures};
use crosswire_vulkan::{Commands, Handover, Pool, Queue, Recorder, Submission};

use super::{Backing, Device, Signal, is_unfinished};
use crate::error::{Error, ErrorKind, Lift, Result};

/// Commands that the main queue may not have finished, and the images that they use.
pub(super) struct SetUp {
    done: Signal,
    _commands: (Commands, Pool),
    _images: Vec<Arc<Backing>>,
}

impl Device {
    /// Gives a new image its layout and zeroes it. One that CUDA maps starts out as CUDA's, as it is
    /// between any two batches.
    ///
    /// # Safety
    ///
    /// Nothing has used the image, and it outlives the commands.
    pub(super) unsafe fn record_set_up(&self, recorder: &mut Recorder<'_>, backing: &Backing) {
        let image = backing.shared_image();
        let levels = 0..image.desc.level_count();
        // SAFETY: the caller vouches for the image.
        unsafe {
            recorder.initialise(image.vulkan());
            if image.cuda.is_some() {
                recorder.release(&[Handover::Image(image.vulkan(), levels)], false);
            }
        }
    }

    /// Starts to ready new images, and gives the signal that their first users have to follow. It
    /// waits for nothing, however busy the queue is.
    pub fn set_up_images(&self, images: Vec<Arc<Backing>>) -> Result<Option<Signal>> {
        if images.is_empty() || self.vulkan.is_none() {
            return Ok(None);
        }
        let mut pool = self.command_pool(Queue::Main)?;
        let mut recorder = pool.record().lift()?;
        for image in &images {
            // SAFETY: the images are new, and are kept below.
            unsafe { self.record_set_up(&mut recorder, image) };
        }
        let commands = recorder.finish().lift()?;
        let mut submission = Submission::default();
        submission.commands.push(commands.raw());
        // SAFETY: there are no waits, and the commands and the images are kept until the signal.
        let done = unsafe { self.submit_outside_runs(submission) }?;
        self.set_ups.lock().push(SetUp {
            done,
            _commands: (commands, pool),
            _images: images,
        });
        Ok(Some(done))
    }

    /// Lets go of what finished set-up work has used.
    pub fn forget_set_ups(&self) {
        let is_over = |set_up: &mut SetUp| !is_unfinished(self.has_reached(set_up.done));
        let finished: Vec<_> = self.set_ups.lock().extract_if(.., is_over).collect();
        drop(finished);
    }

    /// Enqueues work on a stream of its own, and waits for it. After an [`ErrorKind::Driver`] it
    /// may still run, so what it uses must be leaked.
    pub(super) fn run_now_in_cuda(
        &self,
        enqueue: impl FnOnce(&Stream) -> crosswire_cuda::Result<()>,
    ) -> Result<()> {
        let (stream, start) = (Stream::new(&self.cuda().context).lift()?, Instant::now());
        let enqueued = enqueue(&stream).lift();
        loop {
            match beside_captures(|| stream.is_idle()).lift() {
                Ok(true) => return enqueued,
                Err(error) if error.kind() == ErrorKind::Lost => return Err(error),
                _ if start.elapsed() < self.timeout => {
                    std::thread::sleep(Duration::from_micros(20))
                }
                _ => {
                    let message = format!("CUDA did not run set-up work within {:?}", self.timeout);
                    return Err(Error::new(ErrorKind::Driver, message));
                }
            }
        }
    }
}
