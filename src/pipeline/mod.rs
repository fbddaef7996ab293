//! A transform string, checked as a whole and then run step by step.

mod closure;
mod grammar;
mod renames;
mod run;
#[cfg(test)]
mod tests;
mod verify;

pub(crate) use run::Event;
pub use run::StepReport;

use crate::support::suggest::did_you_mean;
use crate::transforms::{Args, Param, Registry, Transform};
use crate::{Error, Result};
use closure::Closure;
use grammar::{Call, Mistake};

/// Transforms with their arguments, in order.
#[derive(Debug, Clone)]
pub struct Pipeline {
    steps: Vec<Step>,
}

#[derive(Debug, Clone)]
struct Step {
    action: Action,
    args: Args,
}

#[derive(Debug, Clone)]
enum Action {
    Transform(Transform),
    Closure(Closure),
}

impl Step {
    fn name(&self) -> &'static str {
        match &self.action {
            Action::Transform(transform) => transform.name(),
            Action::Closure(closure) => closure.name(),
        }
    }
}

impl Pipeline {
    /// What runs when the user names no transform.
    pub const DEFAULT: &str = "optimize_for_inference";

    /// Reads `name name(key=value, key="quoted, value")`. The error points at the first mistake.
    pub fn parse(text: &str, registry: &Registry) -> Result<Self> {
        let steps = grammar::parse(text).and_then(|calls| calls.iter().map(|call| check(call, registry)).collect());
        Ok(Self { steps: steps.map_err(|mistake| Error::Usage(mistake.show(text)))? })
    }

    /// The name of each step's transform.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.steps.iter().map(Step::name)
    }
}

fn check(call: &Call, registry: &Registry) -> Result<Step, Mistake> {
    let name = call.name.text;
    let Some(&transform) = registry.get(name) else {
        let hint = did_you_mean(name, registry.iter().map(Transform::name));
        let hint = if hint.is_empty() { "; --list_transforms shows all" } else { &hint };
        return Err(call.name.mistake(format!("there is no transform `{name}`{hint}")));
    };
    let params = || transform.params().iter().chain([&Param::IGNORE_ERRORS]);
    let mut values: Vec<(&'static str, String)> = Vec::new();
    for (key, value) in &call.arguments {
        let Some(param) = params().find(|param| param.name == key.text) else {
            let names: Vec<_> = params().map(|param| param.name).collect();
            let hint = did_you_mean(key.text, names.iter().copied());
            let hint = if hint.is_empty() { format!("; it takes {}", names.join(", ")) } else { hint };
            return Err(key.mistake(format!("{name} has no argument `{}`{hint}", key.text)));
        };
        if !param.is_repeatable && values.iter().any(|(given, _)| *given == param.name) {
            return Err(key.mistake(format!("{name} takes `{}` only once", param.name)));
        }
        let text = grammar::without_line_continuations(value.text);
        if let Some(problem) = param.kind.problem(&text) {
            return Err(value.mistake(format!("in {name}, {}: {problem}", param.name)));
        }
        values.push((param.name, text));
    }
    match params().find(|param| param.is_required && values.iter().all(|(given, _)| *given != param.name)) {
        Some(Param { name: key, help, .. }) => Err(call.name.mistake(format!("{name} needs {key}=...: {help}"))),
        None => Ok(Step { action: Action::Transform(transform), args: Args::new(transform.params(), values) }),
    }
}
