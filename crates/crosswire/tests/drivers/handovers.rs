//! Taking memory back from CUDA. The drivers report a wait or an acquire that leaves out a stage,
//! and an acquire that discards an image.

use crosswire::{ByValue, Draw, Format, ImageDesc};

use crate::scene::{on_a_gpu, program};

#[test]
fn a_draw_takes_its_command_vertices_and_image_from_cuda() {
    on_a_gpu(|gpu| {
        let mut graph = gpu.graph();
        let command = graph.buffer::<u32>("command", 4);
        let corners = graph.buffer::<[f32; 2]>("corners", 3);
        let frame = graph.image("frame", ImageDesc::new(Format::Rgba8Unorm, 8, 1));
        let all = (command.write(), corners.write(), frame.write());
        graph.cuda("first writer", all, |_, _| Ok(()));
        // SAFETY: the drivers draw nothing.
        let draw = unsafe { Draw::indirect(&program(&gpu)?, command) };
        let draw = draw.vertices(corners).color_over(frame);
        graph.draw("draw", draw, (ByValue([1f32; 4]), 0f32));
        let pipeline = graph.compile()?;
        assert_eq!(pipeline.plan().semaphore_edges(), 1);
        pipeline.submit(())?.wait()
    });
}
