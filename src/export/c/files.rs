//! Names the model after its file, and writes all its files or none.

use std::io::Write;
use std::path::Path;

use super::syntax::identifier;
use super::{C, texts};
use crate::io::save::{self, Part};
use crate::{Error, Result};

impl C {
    /// `path` is the source's. The other files go beside it.
    pub fn write(&self, path: &Path, warnings: &mut Vec<String>) -> Result<()> {
        let stem = stem(path)?;
        let prefix = identifier(stem, "model");
        let named =
            |text: String| text.replace("$$$", stem).replace("$$", &prefix.to_uppercase()).replace('$', &prefix);
        let beside = |ending: &str| path.with_file_name(format!("{stem}{ending}"));
        let [header_path, weights_path, flash_path, test_path] =
            [".h", ".weights", "_weights.c", "_test.c"].map(beside);
        if [&header_path, &weights_path].iter().any(|other| other.as_os_str().eq_ignore_ascii_case(path)) {
            return Err(Error::file(path, "another of the model's files gets this name; end it in `.c`"));
        }

        let Self { interface, code, has_flash, .. } = self;
        let mut texts = vec![
            (path, named(texts::source(interface, code))),
            (&header_path, named(texts::header(interface, code, *has_flash))),
        ];
        if let Some(sample) = self.sample.get() {
            texts.push((&test_path, named(texts::test(interface, sample, *has_flash)?)));
        }
        let writers: Vec<_> =
            texts.iter().map(|(_, text)| |out: &mut dyn Write| out.write_all(text.as_bytes())).collect();
        let mut parts: Vec<_> = texts
            .iter()
            .zip(&writers)
            .map(|((path, text), write)| Part { path, length: Some(text.len()), write })
            .collect();
        let write_bytes = |out: &mut dyn Write| code.weights.write_bytes(out);
        parts.push(Part { path: &weights_path, length: Some(code.weights.bytes()), write: &write_bytes });
        let write_flash = |out: &mut dyn Write| {
            let start = "#include \"$$$.h\"\n\n#include <math.h>\n\nconst $_weights $_flash_weights = {\n";
            out.write_all(named(start.into()).as_bytes())?;
            code.weights.write_initializers(out)?;
            writeln!(out, "}};")
        };
        if *has_flash {
            parts.push(Part { path: &flash_path, length: None, write: &write_flash });
        }
        save::together(&parts)?;

        for other in [&flash_path, &test_path] {
            if other.exists() && !parts.iter().any(|part| part.path == other) {
                warnings.push(format!("{} is not from this export; delete it if it is an old one", other.display()));
            }
        }
        Ok(())
    }
}

/// It stands in an `#include`, in a string and in comments.
fn stem(path: &Path) -> Result<&str> {
    let is_sound = |stem: &&str| !stem.contains(|letter: char| letter.is_control() || "\"'\\?*$".contains(letter));
    let stem = path.file_stem().and_then(|stem| stem.to_str()).filter(is_sound);
    stem.ok_or_else(|| Error::file(path, "C cannot include a header of this name; use letters, digits and `_`"))
}
