use std::fs;
use std::path::PathBuf;

use half::f16;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use super::table::tests::table_of;
use super::*;
use crate::tensor::Tensor;

const INDEX: &str = "model.ckpt-7.index";
const SHARDS: [&str; 2] = ["model.ckpt-7.data-00000-of-00002", "model.ckpt-7.data-00001-of-00002"];

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/checkpoints").join(name)
}

fn copy_of_bundle() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in [INDEX, SHARDS[0], SHARDS[1]] {
        fs::copy(sample("bundle").join(name), folder.path().join(name)).unwrap();
    }
    folder
}

fn read_all(checkpoint: Result<Checkpoint>) -> Result<Vec<Constant>> {
    let checkpoint = checkpoint?;
    checkpoint.keys().map(|key| checkpoint.get(key)).collect()
}

#[test]
fn both_formats_give_the_saved_values() {
    let counting = Tensor::new(&[200, 2], (0..400).map(|value| value as f32).collect()).unwrap();
    let expected = [
        ("rows", counting.clone()),
        ("columns", counting),
        ("words", Tensor::vector(["one", "", "three"].map(Bytes::from).to_vec())),
        ("step", Tensor::scalar(7_i64)),
        ("halves", Tensor::vector([0.5, -2.0].map(f16::from_f32).to_vec())),
    ];
    for format in ["bundle", "legacy"] {
        let checkpoint = Checkpoint::open(&sample(format)).unwrap();
        for (key, tensor) in &expected {
            assert_eq!(checkpoint.get(key).unwrap().to_tensor().unwrap(), *tensor, "{format} {key}");
        }
        assert!(checkpoint.get("word").unwrap_err().to_string().contains("did you mean `words`"));
    }
}

#[test]
fn a_part_may_cross_the_stored_slices() {
    let checkpoint = Checkpoint::open(&sample("bundle")).unwrap();
    for key in ["rows", "columns"] {
        let part = |description| checkpoint.get_part(key, description).map(|part| part.to_tensor().unwrap());
        assert_eq!(part("200 2 99,2:-"), Ok(Tensor::new(&[2, 2], vec![198.0_f32, 199.0, 200.0, 201.0]).unwrap()));
        assert_eq!(part("200 2 1,1:1,1"), Ok(Tensor::new(&[1, 1], vec![3.0_f32]).unwrap()));
        assert!(part("200 2 199,2:-").is_err() && part("300 2 0,2:-").is_err());
    }
}

#[test]
fn every_way_of_naming_a_checkpoint_works() {
    let bundle = ["", "checkpoint", "model.ckpt-7", "model.ckpt-7.meta", INDEX, SHARDS[1]];
    let legacy = ["", "model.ckpt-7", "model.ckpt-7-?????-of-00002", "model.ckpt-7-00001-of-00002"];
    let paths = bundle.map(|name| sample("bundle").join(name)).into_iter();
    for path in paths.chain(legacy.map(|name| sample("legacy").join(name))) {
        assert_eq!(read_all(Checkpoint::open(&path)).unwrap().len(), 5, "{path:?}");
    }
    let misspelt = read_all(Checkpoint::open(&sample("bundle/model.ckpt"))).unwrap_err();
    assert!(misspelt.to_string().contains("did you mean `model.ckpt-7`"), "{misspelt}");
}

#[test]
fn a_folder_needs_no_state_file_and_may_have_moved() {
    let folder = copy_of_bundle();
    assert_eq!(read_all(Checkpoint::open(folder.path())).unwrap().len(), 5);
    fs::write(folder.path().join("checkpoint"), "model_checkpoint_path: \"D:\\\\runs\\\\model.ckpt-7\"\r\n").unwrap();
    assert_eq!(read_all(Checkpoint::open(folder.path())).unwrap().len(), 5);
}

#[test]
fn a_missing_truncated_or_altered_file_is_named() {
    for name in [INDEX, SHARDS[0], SHARDS[1]] {
        let whole = fs::read(sample("bundle").join(name)).unwrap();
        let altered = [&[!whole[0]], &whole[1..]].concat();
        for content in [None, Some(&whole[..whole.len() - 1]), Some(&altered)] {
            let folder = copy_of_bundle();
            let path = folder.path().join(name);
            content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
            let error = read_all(Checkpoint::open(&folder.path().join("model.ckpt-7"))).unwrap_err();
            assert!(error.to_string().contains(name), "{error}");
        }
    }
}

#[test]
fn an_absurd_number_of_shards_is_refused_before_any_is_opened() {
    let header = tensorflow_protos::BundleHeaderProto { num_shards: i32::MAX, ..Default::default() };
    let index = File { name: "index".into(), bytes: table_of(&[(Vec::new(), header.encode_to_vec().into())]) };
    let outcome = Checkpoint::parse(&[index], |number, _| panic!("shard {number} was opened"));
    assert!(outcome.is_err_and(|error| error.to_string().contains("99999 shards")));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// The table is written again, so that its own checksums do not hide the damage from the parsers.
    #[test]
    fn a_damaged_entry_is_read_or_refused_by_name(
        name in prop::sample::select(vec!["bundle/model.ckpt-7.index", "legacy/model.ckpt-7-00000-of-00002"]),
        entry: prop::sample::Index,
        place in 0..40_usize,
        byte: u8,
    ) {
        let file = |bytes| File { name: "sample".into(), bytes };
        let mut entries = table::entries(&fs::read(sample(name)).unwrap().into()).unwrap();
        let (_, value) = entry.get_mut(&mut entries);
        let mut altered = value.to_vec();
        altered[place % value.len()] = byte;
        *value = altered.into();
        let shard = |number, _| Ok(file(fs::read(sample("bundle").join(SHARDS[number as usize % 2])).unwrap().into()));
        match read_all(Checkpoint::parse(&[file(table_of(&entries))], shard)) {
            Ok(values) => prop_assert!(values.iter().all(|value| value.to_tensor().is_ok())),
            Err(error) => prop_assert!(error.to_string().starts_with("sample: ")),
        }
    }
}
