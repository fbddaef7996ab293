use super::IndexMap;

/// What a transform has to tell the user. Nothing here is printed: the caller decides what to show.
#[derive(Debug, Clone, Default)]
pub struct Log {
    notes: Vec<String>,
    warnings: Vec<String>,
    /// By subject and reason: how many candidates were left, and the name of the first.
    kept: IndexMap<(&'static str, String), (usize, String)>,
}

impl Log {
    /// Records something that was done.
    pub fn note(&mut self, message: impl Into<String>) {
        self.notes.push(message.into());
    }

    /// Records something that the user should act on. The same warning is recorded once.
    pub fn warn(&mut self, message: impl Into<String>) {
        let message = message.into();
        if !self.warnings.contains(&message) {
            self.warnings.push(message);
        }
    }

    /// Records why `node`, one of the `subject` (a plural noun), was left as it is.
    pub(crate) fn keep(&mut self, subject: &'static str, reason: &str, node: &str) {
        self.kept.entry((subject, reason.to_owned())).or_insert_with(|| (0, node.to_owned())).0 += 1;
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.notes.extend(other.notes);
        other.warnings.into_iter().for_each(|warning| self.warn(warning));
        for (key, (count, first)) in other.kept {
            self.kept.entry(key).or_insert((0, first)).0 += count;
        }
    }

    /// What was done.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What the user should act on.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Why candidates were left, a line for each reason.
    pub fn kept(&self) -> Vec<String> {
        let line = |((subject, reason), (count, first)): (&(&str, String), &(usize, String))| {
            format!("{count} {subject} kept: {reason} (first: `{first}`)")
        };
        self.kept.iter().map(line).collect()
    }
}
