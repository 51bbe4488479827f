//! `embed` and `doctor`: outputs, budgets, and arguments that must be refused.

use crate::support::{Folder, cosine, picture};

/// Saves `count` different pictures, and returns their names.
fn pictures(folder: &Folder, count: u32) -> String {
    let save = |i: u32| {
        let name = format!("{i}.png");
        picture(40 + 3 * i, 50, i as f32)
            .save(folder.path(&name))
            .unwrap();
        name
    };
    (0..count).map(save).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_scene_is_embedded_drawn_explained_and_traced() {
    let folder = Folder::with_dinov2();
    let run =
        folder.run("embed model --software --json --heatmap out.png --explain --trace trace.json");
    let embeddings = run.expect(0, &["block 4 qkv", "crossings"]).embeddings();
    assert_eq!(
        (embeddings.len(), &*embeddings[0].0, embeddings[0].1.len()),
        (1, "scene", 32)
    );

    assert_eq!(
        image::image_dimensions(folder.path("out.png")).unwrap(),
        (448, 448)
    );

    let trace = std::fs::read_to_string(folder.path("trace.json")).unwrap();
    serde_json::from_str::<serde_json::Value>(&trace).unwrap();
    assert!(trace.contains("pixels across"));
}

#[test]
fn the_heat_map_spans_cold_to_hot_over_a_grey_picture() {
    let folder = Folder::with_dinov2();
    let grey = image::GrayImage::from_pixel(40, 40, image::Luma([128]));
    grey.save(folder.path("grey.png")).unwrap();
    folder
        .run("embed model grey.png --software --heatmap out.png")
        .expect(0, &["wrote out.png"]);
    let heat_map = image::open(folder.path("out.png")).unwrap().into_rgb8();
    let warmth = || {
        heat_map
            .pixels()
            .map(|pixel| i32::from(pixel[0]) - i32::from(pixel[2]))
    };
    assert!(warmth().any(|warmth| warmth > 60) && warmth().any(|warmth| warmth < -60));
}

#[test]
fn a_budget_streams_blocks_and_changes_no_result() {
    let folder = Folder::with_dinov2();
    let command = format!("embed model {} --software --json", pictures(&folder, 5));
    let resident = folder.run(&command).expect(0, &["0 of 5 blocks streamed"]);
    let streamed = folder
        .run(&format!("{command} --vram 100KiB"))
        .expect(0, &["5 of 5 blocks streamed"]);
    assert_eq!(resident.stdout, streamed.stdout);
    let embeddings = resident.embeddings();
    assert!(
        embeddings
            .iter()
            .map(|(name, _)| name)
            .eq(&["0.png", "1.png", "2.png", "3.png", "4.png"])
    );
    assert!(
        embeddings
            .windows(2)
            .all(|pair| cosine(&pair[0].1, &pair[1].1) < 0.9999)
    );
    folder
        .run(&format!("{command} --vram 1KiB"))
        .expect(1, &["the least that works"]);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let folder = Folder::with_dinov2();
    pictures(&folder, 1);
    let original = std::fs::read(folder.path("0.png")).unwrap();
    for (arguments, cause) in [
        ("embed", "<MODEL>"),
        ("embed ./nowhere", "neither a folder nor"),
        ("embed model/config.json", "is a file"),
        ("embed .", "config.json"),
        ("embed model --vram lots", "such as 512MiB"),
        (
            "embed model --heatmap nowhere/out.png",
            "folder does not exist",
        ),
        ("embed model --trace model", "is a folder"),
        ("embed model 0.png --heatmap ./0.png", "would overwrite"),
        ("embed model 0.png --trace ./0.png", "would overwrite"),
        ("embed model --heatmap 0.png", "did not write"),
        ("embed model --trace 0.png", "did not write"),
        ("embed model --trace model/config.json", "would overwrite"),
        (
            "embed model --heatmap model/model.safetensors",
            "would overwrite",
        ),
        ("embed model --heatmap out --trace ./out", "another output"),
        (
            &format!("embed model{} --heatmap out.png", " 0.png".repeat(101)),
            "at most 100",
        ),
    ] {
        assert_eq!(folder.run(arguments).expect(1, &[cause]).stdout, "");
    }
    assert_eq!(std::fs::read(folder.path("0.png")).unwrap(), original);
    folder.write("model/model.safetensors", &[200, 0, 0, 0, 0, 0, 0, 0, b'{']);
    folder
        .run("embed model --software")
        .expect(1, &["model.safetensors", "incomplete"]);
}

#[test]
fn a_heat_map_is_written_when_nobody_reads_and_replaces_an_earlier_one() {
    let folder = Folder::with_dinov2();
    for (count, width) in [(1, 448), (2, 896)] {
        let images = pictures(&folder, count);
        let command = format!("embed model {images} --software --heatmap out.png");
        assert_eq!(folder.run_unread(&command), Some(0));
        assert_eq!(
            image::image_dimensions(folder.path("out.png")).unwrap(),
            (width, 448)
        );
    }
}

#[test]
fn a_failure_exits_with_1_when_nobody_reads() {
    assert_eq!(Folder::with_dinov2().run_unread("embed ./nowhere"), Some(1));
}

#[test]
fn doctor_ends_with_a_path_that_works() {
    let folder = Folder::with_dinov2();
    let run = folder.run("doctor");
    let (check, code) = match run.stdout.contains("FAILED  pairing") {
        true => ("ok      the software path", 1),
        false => ("ok      cuBLASLt", 0),
    };
    assert!(run.stdout.contains(check), "{}", run.stdout);
    run.expect(code, &[]);
    assert_eq!(folder.run_unread("doctor"), Some(code));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn batches_on_the_gpu_match_the_software_path() {
    let folder = Folder::with_dinov2();
    folder.run("doctor").expect(0, &[]);
    let command = format!("embed model missing.png {} --json", pictures(&folder, 98));
    let expected = folder.run(&format!("{command} --software")).embeddings();
    for options in ["--heatmap out.png", "--vram 100KiB"] {
        let run = folder
            .run(&format!("{command} {options}"))
            .expect(1, &["98 of 99 embedded"]);
        assert!(!run.stderr.contains("running on the CPU"));
        let found = run.embeddings();
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            assert!(
                found.0 == expected.0 && cosine(&found.1, &expected.1) > 0.99999,
                "{}",
                found.0
            );
        }
    }
    assert_eq!(
        image::image_dimensions(folder.path("out.png")).unwrap(),
        (4480, 4480)
    );
}
