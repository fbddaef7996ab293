//! What the tests of the programs share.

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use assert_cmd::assert::Assert;

/// A name that a page, a shell or a transform string would each take for code.
pub const HOSTILE_NAME: &str = r#"</td><img src=x onerror="alert(1)"> $(touch hacked) `touch hacked`; & *"#;

/// A temporary folder that holds `facenet.pb` and `hostile.pbtxt`. It is the programs' working and home folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::copy(testdata("facenet_small.pb"), folder.path("facenet.pb")).unwrap();
        let float = "attr { key: 'T' value { type: DT_FLOAT } }";
        let hostile = format!(
            "node {{ name: 'x' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_FLOAT }} }} }}
             node {{ name: '{HOSTILE_NAME}' op: 'Placeholder' attr {{ key: 'dtype' value {{ type: DT_BOOL }} }} }}
             node {{ name: 'switch' op: 'Switch' input: ['x', '{HOSTILE_NAME}'] {float} }}
             node {{ name: 'custom' op: '<script>alert(2)</script>' input: 'switch:1' }}
             node {{ name: 'y' op: 'Merge' input: ['switch', 'custom'] {float} attr {{ key: 'N' value {{ i: 2 }} }} }}"
        );
        fs::write(folder.path("hostile.pbtxt"), hostile).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs one of the programs, or any other that is on the `PATH`.
    pub fn command(&self, program: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_transform_graph")).parent().unwrap().to_owned();
        let others = std::env::var_os("PATH").unwrap_or_default();
        let search_path = std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&others))).unwrap();
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("HOME", self.0.path()).env("PATH", search_path);
        command
    }

    /// Runs a line as if it were typed into a shell.
    pub fn shell(&self, line: &str) -> Assert {
        self.command("sh").args(["-c", line]).assert()
    }
}

pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(name)
}

pub fn stdout(run: &Assert) -> String {
    String::from_utf8(run.get_output().stdout.clone()).unwrap()
}

/// Checks that standard error holds `part`.
#[track_caller]
pub fn assert_says(run: &Assert, part: &str) {
    let said = String::from_utf8_lossy(&run.get_output().stderr);
    assert!(said.contains(part), "`{part}` is not in:\n{said}");
}
