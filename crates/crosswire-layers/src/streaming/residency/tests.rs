//! The planner's promises, over the shapes of real models and a sweep of budgets.

use super::*;

const GIB: usize = 1 << 30;

fn llama(width: usize, mlp: usize, keys: usize, layers: usize, vocabulary: usize) -> Request {
    let mut shapes = [
        (width + 2 * keys, width),
        (width, width),
        (2 * mlp, width),
        (width, mlp),
    ]
    .repeat(layers);
    shapes.extend([(vocabulary, width); 2]);
    Request {
        shapes,
        element: 2,
        needed: 4 * layers + 1,
        forced: None,
        slots: (2, 4),
        packs: true,
        resident: 4 * width * layers,
        vram: usize::MAX,
        ram: usize::MAX,
    }
}

fn eight_billion() -> Request {
    llama(4096, 14_336, 1024, 32, 128_256)
}

/// Plans with pieces that pack to 70%.
fn plan(request: &Request) -> Result<Layout> {
    request.plan(|pieces| {
        Ok(pieces
            .iter()
            .map(|piece| Some(piece.weights * 14 / 10))
            .collect())
    })
}

fn least(request: &Request) -> usize {
    match plan(request) {
        Err(Error::Budget { least, .. }) => least as usize,
        other => panic!("{:?}", other.map(|layout| layout.residency(0))),
    }
}

#[test]
fn every_row_has_one_home_within_both_budgets() {
    let mut random = fastrand::Rng::with_seed(3);
    for mut request in [
        eight_billion(),
        llama(576, 1536, 192, 30, 49_153),
        llama(72, 104, 24, 3, 101),
    ] {
        let bytes: usize = request
            .shapes
            .iter()
            .map(|(rows, columns)| 2 * rows * columns)
            .sum();
        for _ in 0..150 {
            [request.vram, request.ram] =
                [(); 2].map(|()| (bytes as f64 * 1.3 * random.f64().powi(2)) as usize);
            request.forced = (random.u8(..8) == 0).then_some(request.needed - 1);
            let Ok(layout) = plan(&request) else {
                assert!(least(&request) > request.vram.min(request.ram));
                continue;
            };
            let residency = layout.residency(request.resident);
            assert!(residency.vram <= request.vram as u64 && residency.ram <= request.ram as u64);
            let mut next = (0, 0);
            for piece in &layout.pieces {
                assert_eq!((piece.matrix, piece.rows.start), next);
                assert!(piece.rows.start.is_multiple_of(ROW_STEP));
                assert!(
                    piece.location == Location::Gpu
                        || piece.bytes() <= layout.slot_bytes && layout.slots >= 2
                );
                assert!(piece.packed.is_none() || 2 * piece.weights <= layout.scratch_bytes);
                let last = piece.rows.end == request.shapes[piece.matrix].0;
                next = if last {
                    (piece.matrix + 1, 0)
                } else {
                    (piece.matrix, piece.rows.end)
                };
            }
            assert!(next.0 >= request.needed && next.1 == 0);
        }
    }
}

#[test]
fn the_least_budgets_work_and_a_byte_less_does_not() {
    for mut request in [eight_billion(), llama(64, 112, 32, 5, 256)] {
        request.vram = 0;
        let vram = least(&request);
        request.vram = vram - 1;
        assert_eq!(least(&request), vram);
        (request.vram, request.ram) = (vram, 0);
        let ram = least(&request);
        request.ram = ram - 1;
        assert_eq!(least(&request), ram);
        request.ram = ram;
        assert!(plan(&request).unwrap().residency(0).disk > 0);
    }
}

#[test]
fn a_model_that_fits_is_neither_measured_nor_cut() {
    let request = eight_billion();
    let layout = request.plan(|_| panic!("measured")).unwrap();
    assert_eq!(
        (layout.pieces.len(), layout.slots),
        (request.shapes.len(), 0)
    );
}

#[test]
fn packing_keeps_a_model_resident_in_three_quarters_of_its_size() {
    let residency = plan(&Request {
        vram: 11 * GIB,
        ..eight_billion()
    })
    .unwrap()
    .residency(0);
    assert_eq!(residency.streamed(), 0);
    assert!(residency.plain > 0 && residency.vram > (11 * GIB - (16 << 20)) as u64);
}

#[test]
fn the_budget_is_filled_and_uploads_are_spread_through_the_pass() {
    let request = Request {
        vram: 4 * GIB,
        ..eight_billion()
    };
    let layout = plan(&request).unwrap();
    let residency = layout.residency(request.resident);
    assert!(residency.packed > (4 * GIB) as u64 * 96 / 100);
    for eighth in layout.pieces.chunks(layout.pieces.len().div_ceil(8)) {
        let streamed = total(
            eighth
                .iter()
                .filter(|piece| piece.location == Location::Pinned),
        ) as f64;
        assert!((streamed * 8.0 / residency.pinned as f64 - 1.0).abs() < 0.15);
    }
}
