//! The frequencies of rotary position embeddings, from configs old and new.

use std::f32::consts::TAU;

use crate::{Config, Result};

const KEYS: [&str; 8] = [
    "rope_type",
    "type",
    "rope_theta",
    "factor",
    "low_freq_factor",
    "high_freq_factor",
    "original_max_position_embeddings",
    "partial_rotary_factor",
];

/// The angle by which each pair of a head turns from one position to the next, and the length of
/// the context, which linear scaling stretches.
pub(super) fn read(
    config: &Config,
    head_size: usize,
    positions: usize,
) -> Result<(Vec<f32>, usize)> {
    // As in transformers, `rope_scaling` overrides `rope_parameters`, and both override the top level.
    let sections = [
        config.section("rope_parameters")?,
        config.section("rope_scaling")?,
    ];
    let sections: Vec<_> = sections
        .iter()
        .flatten()
        .filter(|section| section.keys().count() > 0)
        .collect();
    let mut theta = 10_000.0;
    for level in [config].into_iter().chain(sections.iter().copied()) {
        theta = level.positive("rope_theta", theta)?;
        if level.get_or("partial_rotary_factor", 1.0)? != 1.0 {
            return Err(level.unsupported("partial_rotary_factor", 1));
        }
    }
    let plain = (0..head_size / 2).map(|i| {
        (theta as f32)
            .powf((2 * i) as f32 / head_size as f32)
            .recip()
    });
    let Some(scaling) = sections.last() else {
        return Ok((plain.collect(), positions));
    };

    let number = |key| Ok::<_, crate::Error>(scaling.positive(key, scaling.require(key)?)? as f32);
    let type_key = if scaling.get::<String>("rope_type")?.is_some() {
        "rope_type"
    } else {
        "type"
    };
    let scaled = match scaling.get_or(type_key, String::from("default"))?.as_str() {
        "default" => (plain.collect(), positions),
        "linear" => {
            let factor = number("factor")?;
            (
                plain.map(|frequency| frequency / factor).collect(),
                (positions as f32 * factor.max(1.0)) as usize,
            )
        }
        "llama3" => {
            let (factor, low, high) = (
                number("factor")?,
                number("low_freq_factor")?,
                number("high_freq_factor")?,
            );
            if high < low {
                return Err(scaling.unsupported("high_freq_factor", "at least low_freq_factor"));
            }
            let trained =
                scaling.positive("original_max_position_embeddings", positions as f64)? as f32;
            // Pairs that turned often within the trained length stay as they are, and slow ones are scaled.
            let blend = |frequency: f32| {
                let kept = ((trained * frequency / TAU - low)
                    / (high - low).max(f32::MIN_POSITIVE))
                .clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor + kept * frequency
            };
            (plain.map(blend).collect(), positions)
        }
        _ => return Err(scaling.unsupported(type_key, "default, linear, llama3")),
    };
    match scaling.keys().find(|key| !KEYS.contains(key)) {
        Some(key) => Err(scaling.error(key, "is not supported")),
        None => Ok(scaled),
    }
}
