//! `crosswire embed`: pictures through Vulkan, DINOv2 in CUDA, and a heat map in Vulkan again.

mod decode;
mod heat_map;
mod report;
mod scene;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use crosswire::{Gpu, Input, Options, Output, Pipeline, Run, f16};
use crosswire_layers::{Dinov2, Dinov2Loader, Framing, Photo, Pictures, Preprocessor};
use indicatif::HumanBytes;
use rayon::prelude::*;

use crate::console::note;
use crate::{model, outputs, session};
use report::Report;

const FILES: [&str; 1] = [Preprocessor::FILE];
const MAX_BATCH: usize = 32;
/// The most GPU memory for one batch's photographs.
const MAX_BATCH_BYTES: usize = 256 << 20;
/// Runs left on the GPU while the next batch is decoded.
const IN_FLIGHT: usize = 2;

/// The arguments of `embed`.
#[derive(clap::Args)]
pub struct Arguments {
    /// A DINOv2 model: a folder, or a Hugging Face name such as facebook/dinov2-small
    model: PathBuf,
    /// PNG, JPEG, WebP, GIF, BMP or TIFF files; with none, a rendered scene is used
    #[arg(value_name = "IMAGE")]
    images: Vec<PathBuf>,
    /// Print one line an image: {"image": ..., "embedding": [...]}
    #[arg(long)]
    json: bool,
    /// Draw the patch features over the pictures, side by side in one PNG
    #[arg(long, value_name = "OUT.png")]
    heatmap: Option<PathBuf>,
    /// The most GPU memory for weights, such as 16MiB; the rest are streamed
    #[arg(long, value_name = "SIZE", value_parser = crosswire_layers::parse_size)]
    vram: Option<u64>,
    #[command(flatten)]
    session: session::Options,
}

/// Embeds every picture that can be read, and then fails if any could not.
pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments {
        images,
        heatmap,
        session,
        ..
    } = arguments;
    let (count, max) = (images.len(), heat_map::MAX_PICTURES);
    ensure!(
        heatmap.is_none() || count <= max,
        "--heatmap takes at most {max} images, and {count} were given"
    );
    let written = [
        ("--heatmap", heatmap.as_deref()),
        ("--trace", session.trace.as_deref()),
    ];
    // Before a download, and again once the model's files are known.
    outputs::check(&written, images)?;
    let folder = model::dinov2_folder(&arguments.model, &FILES)?;
    outputs::check(&written, &model::files(&folder, &FILES))?;
    let loader = Dinov2Loader::open(&folder)?;
    let preprocessor = Preprocessor::open(&folder)?;
    let gpu = session.open(arguments.images.is_empty())?;
    let loader = loader
        .size(preprocessor.framing.size())
        .vram(arguments.vram);
    let model = loader.load::<f16>(&gpu)?;
    let job = Job::new(&gpu, &model, preprocessor, arguments)?;
    session.explain(job.pipeline.plan());

    let started = Instant::now();
    let mut report = Report::new(images.len().max(1), arguments.json);
    session.traced(&gpu, || match job.photos {
        Some(input) => job.embed_files(input, images, &mut report),
        None => job.collect(
            job.pipeline.submit(())?,
            vec![("scene".into(), Ok(()))],
            &mut report,
        ),
    })?;
    let outcome = report.finish();
    note!(
        "{} of {} embedded in {:.2?} on {}; weights on the GPU: {}, with {} of {} blocks streamed; peak GPU memory: {}",
        outcome.done,
        outcome.done + outcome.failed,
        started.elapsed(),
        gpu.name(),
        HumanBytes(model.device_bytes()),
        model.streamed_blocks(),
        model.blocks(),
        HumanBytes(gpu.memory().peak_device),
    );
    if let Some(path) = heatmap.as_deref().filter(|_| outcome.done > 0) {
        heat_map::save(
            path,
            &outcome.tiles,
            heat_map::tile_size(job.framing.size()),
        )?;
        note!("wrote {}", path.display());
    }
    ensure!(
        outcome.failed == 0,
        "{} of {} images failed",
        outcome.failed,
        outcome.done + outcome.failed
    );
    Ok(())
}

/// The compiled graph, and its ends.
struct Job {
    pipeline: Pipeline,
    framing: Framing,
    batch: usize,
    /// `None` for the scene.
    photos: Option<Input<Vec<Photo>>>,
    embeddings: Output<f32>,
    tiles: Option<Output<u32>>,
}

/// A batch's images by name. Those that were read have the run's places, in order.
type Entries = Vec<(String, Result<()>)>;

impl Job {
    fn new(
        gpu: &Gpu,
        model: &Dinov2<f16>,
        preprocessor: Preprocessor,
        arguments: &Arguments,
    ) -> Result<Self> {
        let (framing, count) = (preprocessor.framing, arguments.images.len().max(1));
        // A CPU gains nothing from a batch, and results come sooner without one.
        let most = match gpu.is_software() {
            true => 1,
            false => (MAX_BATCH_BYTES / framing.photo_bytes()).min(MAX_BATCH),
        };
        let batch = count.div_ceil(count.div_ceil(most));

        let mut graph = gpu.graph();
        let (pictures, photos) = if arguments.images.is_empty() {
            (scene::render(&mut graph, framing)?, None)
        } else {
            let (pictures, input) = Pictures::photos(&mut graph, "photographs", batch, framing)?;
            (pictures, Some(input))
        };
        let pixels = preprocessor
            .to_tensor
            .apply::<f16>(&mut graph, "pixels", pictures)?;
        let features = model.forward(&mut graph, pixels)?;
        let embeddings = graph.output(features.embeddings);
        let mut tiles = None;
        if arguments.heatmap.is_some() {
            let tile = heat_map::tile_size(framing.size());
            let drawn = heat_map::draw(&mut graph, model, pictures, features.tokens, tile)?;
            tiles = Some(graph.output(drawn));
        }
        Ok(Self {
            pipeline: graph.compile_with(Options::default().translate(true))?,
            framing,
            batch,
            photos,
            embeddings,
            tiles,
        })
    }

    fn embed_files(
        &self,
        input: Input<Vec<Photo>>,
        paths: &[PathBuf],
        report: &mut Report,
    ) -> Result<()> {
        let framing = self.framing;
        let read = |path: &PathBuf| {
            let image = decode::photograph(path)?;
            Ok(framing.photo(&image, [image.width() as usize, image.height() as usize])?)
        };
        let mut runs = VecDeque::new();
        // Decoding a few batches' worth at once keeps every core busy when batches are small.
        for paths in paths.chunks(rayon::current_num_threads().next_multiple_of(self.batch)) {
            let decoded: Vec<Result<Photo>> = paths.par_iter().map(read).collect();
            let mut decoded = decoded.into_iter();
            for paths in paths.chunks(self.batch) {
                let mut photos = Vec::new();
                let entry = |(path, photo): (&PathBuf, Result<Photo>)| {
                    (
                        path.display().to_string(),
                        photo.map(|photo| photos.push(photo)),
                    )
                };
                let entries: Entries = paths.iter().zip(&mut decoded).map(entry).collect();
                if photos.is_empty() {
                    for (name, read) in entries {
                        read.unwrap_or_else(|error| report.failed(&name, &error));
                    }
                    continue;
                }
                runs.push_back((self.pipeline.submit(input.set(photos))?, entries));
                if runs.len() > IN_FLIGHT
                    && let Some((run, entries)) = runs.pop_front()
                {
                    self.collect(run, entries, report)?;
                }
            }
        }
        runs.into_iter()
            .try_for_each(|(run, entries)| self.collect(run, entries, report))
    }

    fn collect(&self, run: Run, entries: Entries, report: &mut Report) -> Result<()> {
        let embeddings = run.view(self.embeddings)?;
        let mut embeddings = embeddings.chunks_exact(embeddings.len() / self.batch);
        let tiles = self.tiles.map(|tiles| run.view(tiles)).transpose()?;
        let mut tiles = tiles.map(|tiles| tiles.chunks_exact(tiles.len() / self.batch));
        for (name, read) in entries {
            let result = read.and_then(|()| {
                let tile = tiles.as_mut().and_then(Iterator::next);
                let embedding = embeddings.next().context("the batch is too short")?;
                let finite = embedding.iter().all(|value| value.is_finite());
                ensure!(
                    finite,
                    "the embedding is not finite: the weights are damaged, or overflow f16"
                );
                Ok((embedding, tile))
            });
            match result {
                Ok((embedding, tile)) => report.done(&name, embedding, tile)?,
                Err(error) => report.failed(&name, &error),
            }
        }
        Ok(())
    }
}
