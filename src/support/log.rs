use super::IndexMap;

/// What a transform has to tell the user. Nothing here is printed: the caller decides what to show.
#[derive(Debug, Clone, Default)]
pub struct Log {
    notes: Vec<String>,
    warnings: Vec<String>,
    /// By subject and reason: how many candidates were left, and the name of the first.
    kept: IndexMap<(&'static str, String), (usize, String)>,
    /// For a transform that is made of others, what each of those did.
    passes: IndexMap<&'static str, Work>,
}

/// What an inner pass did, in the graph and its functions together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Work {
    /// How often one of its rules fitted. A pass without rules has none.
    pub rewrites: usize,
    /// Negative if it removed more than it added.
    pub added_nodes: isize,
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

    /// Drops the reasons that `is_noise` picks by their subject and text.
    pub(crate) fn forget_kept(&mut self, is_noise: impl Fn(&str, &str) -> bool) {
        self.kept.retain(|(subject, reason), _| !is_noise(subject, reason));
    }

    pub(crate) fn count(&mut self, pass: &'static str, work: Work) {
        let total = self.passes.entry(pass).or_default();
        total.rewrites += work.rewrites;
        total.added_nodes += work.added_nodes;
    }

    /// The inner passes, in the order in which they were first counted.
    pub(crate) fn passes(&self) -> impl Iterator<Item = (&'static str, Work)> {
        self.passes.iter().map(|(pass, work)| (*pass, *work))
    }

    /// Drops what a later turn will say better, and keeps the count of what was done.
    pub(crate) fn forget_messages(&mut self) {
        *self = Self { passes: std::mem::take(&mut self.passes), ..Self::default() };
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        other.passes().for_each(|(pass, work)| self.count(pass, work));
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
        let line = |((subject, reason), (count, first)): (&(&str, String), &(usize, String))| match count {
            1 => format!("{subject} kept: {reason} (only `{first}`)"),
            _ => format!("{count} {subject} kept: {reason} (first: `{first}`)"),
        };
        self.kept.iter().map(line).collect()
    }
}
