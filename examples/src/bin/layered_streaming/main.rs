//! Streams a model's layers through three slots. All are submitted before any has its weights, which
//! other threads then announce out of order: by hand, this is CUDA's wait-before-signal deadlock.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crosswire::{Kernel, Options, Result};

const N: usize = 1 << 18;
/// The order in which the layers' weights become ready.
const READY: [usize; 8] = [2, 0, 1, 5, 3, 7, 4, 6];

/// When a layer was signalled, issued and done.
type Times = [OnceLock<Instant>; 3];

fn weights(layer: usize) -> impl Iterator<Item = u32> {
    (0..N as u32).map(move |i| i ^ (layer as u32 * 0x0101_0101))
}

fn layer_on_host(weights: &[u32], hidden: &mut [u32]) {
    for (hidden, weight) in hidden.iter_mut().zip(weights) {
        *hidden = hidden.wrapping_mul(31).wrapping_add(*weight);
    }
}

fn main() -> Result<()> {
    let gpu = crosswire_examples::open_gpu()?;
    let kernel = gpu.kernel(Kernel::cuda_c(include_str!("layer.cu"), "layer"))?;
    let times: [Arc<Times>; READY.len()] = Default::default();

    let mut graph = gpu.graph();
    let ring = graph.ring::<u32>("weights", N, 3);
    let hidden = graph.buffer::<u32>("hidden", N);
    graph.fill("start", hidden, 1);
    let mut gates = Vec::new();
    for (layer, times) in times.iter().enumerate() {
        let (slot, kernel, times) = (ring.slot(layer), kernel.clone(), times.clone());
        let note = move |which: usize| _ = times[which].set(Instant::now());
        let [on_gpu, on_host, at_end] = [note.clone(), note.clone(), note];

        let gate = graph.gate(format!("weights {layer} are ready"));
        let load = graph.upload(format!("load {layer}"), slot, move |_, slot| {
            slot.iter_mut()
                .zip(weights(layer))
                .for_each(|(to, weight)| *to = weight);
            Ok(())
        });
        load.after(gate);
        let compute = graph.cuda(
            format!("layer {layer}"),
            (slot.read(), hidden.update()),
            move |cuda, (w, h)| {
                on_gpu(1);
                // SAFETY: the kernel stays within the N elements of both buffers.
                Ok(unsafe { cuda.launch(&kernel, N, (w, h, N as u32)) }?)
            },
        );
        let compute = compute.twin(move |_, (w, h)| {
            on_host(1);
            layer_on_host(w, h);
            Ok(())
        });
        let compute = compute.id();
        let done = graph.host(format!("layer {layer} is done"), (), move |_, ()| {
            at_end(2);
            Ok(())
        });
        done.after(compute);
        gates.push(gate);
    }
    let result = graph.output(hidden);
    let pipeline = graph.compile_with(Options::default().inline(false))?;
    assert!(
        pipeline.plan().semaphore_edges() >= READY.len(),
        "every layer passes from Vulkan to CUDA"
    );

    let start = Instant::now();
    let run = pipeline.submit(())?;
    println!(
        "submit returned after {:.2?}, with every gate closed",
        start.elapsed()
    );
    for (turn, layer) in (1..).zip(READY) {
        let (opener, times) = (run.opener(gates[layer])?, times[layer].clone());
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(40) * turn);
            times[0].get_or_init(Instant::now);
            opener.open();
        });
    }
    run.wait()?;

    println!("layer  signalled     issued       done  (ms)");
    let mut expected = vec![1; N];
    for (layer, times) in times.iter().enumerate() {
        let [signalled, issued, done] = times
            .each_ref()
            .map(|time| (*time.wait() - start).as_secs_f64() * 1e3);
        println!("{layer:5} {signalled:10.2} {issued:10.2} {done:10.2}");
        assert!(signalled <= issued && issued <= done);
        layer_on_host(&Vec::from_iter(weights(layer)), &mut expected);
    }
    assert!(run.view(result)? == expected);
    println!("The result is that of running the layers in order.");
    Ok(())
}
