use std::collections::BTreeMap;
use std::fmt;

use crate::graph::Graph;
use crate::transforms::{Args, GROUPS, Param};
use crate::{Log, Result};

type Run = fn(&mut Graph, &Args, &mut Log) -> Result<()>;

/// A named step of a pipeline. Listings, argument checks and the reference page all come from this.
#[derive(Debug, Clone, Copy)]
pub struct Transform {
    name: &'static str,
    help: &'static str,
    params: &'static [Param],
    /// How results may change, beyond rounding. `None` for a transform that keeps them.
    pub(crate) change: Option<&'static str>,
    pub(crate) run: Run,
}

impl Transform {
    /// `help` says what it does in a sentence or two.
    pub const fn new(name: &'static str, help: &'static str, run: Run) -> Self {
        Self { name, help, params: &[], change: None, run }
    }

    /// Declares the arguments. Every transform also takes `ignore_errors`.
    pub const fn with_params(self, params: &'static [Param]) -> Self {
        Self { params, ..self }
    }

    /// Declares how results may change.
    pub(crate) const fn changes(self, how: &'static str) -> Self {
        Self { change: Some(how), ..self }
    }

    /// The name in a transform string.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn help(&self) -> &'static str {
        self.help
    }

    pub(crate) fn params(&self) -> &'static [Param] {
        self.params
    }
}

/// The transforms that a transform string may name.
#[derive(Debug, Clone)]
pub struct Registry(BTreeMap<&'static str, Transform>);

impl Registry {
    /// All the built-in transforms.
    pub fn standard() -> Self {
        GROUPS.iter().flat_map(|group| group.transforms).copied().fold(Self(BTreeMap::new()), Self::with)
    }

    /// Adds a transform, or replaces the one of its name.
    pub fn with(mut self, transform: Transform) -> Self {
        self.0.insert(transform.name, transform);
        self
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Transform> {
        self.0.get(name)
    }

    /// Each transform, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Transform> {
        self.0.values()
    }
}

/// Each transform with its arguments, as `--list_transforms` shows them.
impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for transform in self.iter() {
            writeln!(f, "{}\n    {}", transform.name(), transform.help())?;
            if let Some(how) = transform.change {
                writeln!(f, "    Changes results: {how}.")?;
            }
            for param in transform.params {
                writeln!(f, "      {} ({}): {}", param.name, param.usage(), param.help)?;
            }
        }
        writeln!(f, "\nEvery transform also takes {}=true: {}", Param::IGNORE_ERRORS.name, Param::IGNORE_ERRORS.help)
    }
}
