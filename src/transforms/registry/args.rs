//! A transform's arguments: how they are declared, checked and read.

use std::fmt::Display;
use std::str::FromStr;

use crate::tensor::{DType, Shape};
use crate::{Error, Result};

/// What an argument's text must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Anything.
    Text,
    /// `true` or `false` in any case, `1` or `0`.
    Bool,
    /// A whole number.
    Int,
    /// A whole number that is not negative.
    Count,
    /// A number.
    Float,
    /// A [`DType`].
    DType,
    /// A [`Shape`].
    Shape,
}

pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Bool => "true or false",
            Self::Int => "a whole number",
            Self::Count => "a whole number from 0",
            Self::Float => "a number",
            Self::DType => "a type",
            Self::Shape => "a shape",
        }
    }

    /// What is wrong with `text`, if anything.
    pub(crate) fn problem(self, text: &str) -> Option<String> {
        let fits = match self {
            Self::Text => true,
            Self::Bool => parse_bool(text).is_some(),
            Self::Int => text.trim().parse::<i64>().is_ok(),
            Self::Count => text.trim().parse::<usize>().is_ok(),
            Self::Float => text.trim().parse::<f64>().is_ok(),
            Self::DType => return text.parse::<DType>().err().map(|error| error.to_string()),
            Self::Shape => return text.parse::<Shape>().err().map(|error| error.to_string()),
        };
        (!fits).then(|| format!("`{text}` is not {}", self.name()))
    }
}

/// The declaration of one argument. It is optional and may be given once, unless declared otherwise.
#[derive(Debug, Clone, Copy)]
pub struct Param {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) help: &'static str,
    pub(crate) default: Option<&'static str>,
    pub(crate) is_required: bool,
    pub(crate) is_repeatable: bool,
}

impl Param {
    pub(crate) const IGNORE_ERRORS: Self =
        Self::new("ignore_errors", Kind::Bool, "If it fails, log the error and go on with the graph as it was.")
            .default("false");

    /// An argument of this name and kind, with one line of help.
    pub const fn new(name: &'static str, kind: Kind, help: &'static str) -> Self {
        Self { name, kind, help, default: None, is_required: false, is_repeatable: false }
    }

    /// The text that stands in when the argument is not given.
    pub const fn default(self, text: &'static str) -> Self {
        Self { default: Some(text), ..self }
    }

    /// It must be given.
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    /// It may be given more than once.
    pub const fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    /// Such as "a shape, required, repeatable".
    pub(crate) fn usage(&self) -> String {
        let mut parts = vec![self.kind.name().to_owned()];
        parts.extend(self.default.map(|text| format!("default {}", if text.is_empty() { "empty" } else { text })));
        parts.extend(self.is_required.then(|| "required".into()));
        parts.extend(self.is_repeatable.then(|| "repeatable".into()));
        parts.join(", ")
    }
}

/// The arguments of one step, already checked against the transform's [`Param`]s.
#[derive(Debug, Clone, Default)]
pub struct Args {
    /// In the order given, then the defaults of those that were not.
    values: Vec<(&'static str, String)>,
}

impl Args {
    pub(crate) fn new(params: &[Param], mut values: Vec<(&'static str, String)>) -> Self {
        for param in params.iter().chain([&Param::IGNORE_ERRORS]) {
            let is_given = values.iter().any(|(name, _)| *name == param.name);
            if !is_given && let Some(default) = param.default {
                values.push((param.name, default.to_owned()));
            }
        }
        Self { values }
    }

    /// Each text given for a repeatable argument.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.values.iter().filter(move |(key, _)| *key == name).map(|(_, text)| text.as_str())
    }

    /// The argument's text, unless it is absent and has no default.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// A [`Kind::Bool`] argument; false if it is absent and has no default.
    pub fn flag(&self, name: &str) -> bool {
        self.text(name).and_then(parse_bool).unwrap_or(false)
    }

    /// The argument as a number, [`DType`], [`Shape`] or other type, unless it is absent and has no default.
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.trim().parse().map_err(|error| Error::Usage(format!("{name}={text}: {error}")));
        self.text(name).map(parse).transpose()
    }

    /// Like [`Self::optional`], for an argument that is required or has a default.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::Usage(format!("the argument `{name}` is missing")))
    }

    /// For each `leader` argument, the `follower` that goes with it: the one in the same position if there are as
    /// many of both, or else the one between it and the next `leader`.
    pub(crate) fn paired(&self, leader: &str, follower: &str) -> Result<Vec<Option<&str>>> {
        if self.all(leader).count() == self.all(follower).count() {
            return Ok(self.all(follower).map(Some).collect());
        }
        let mut pairs = Vec::new();
        for (name, text) in &self.values {
            if *name == leader {
                pairs.push(None);
            } else if *name == follower {
                let Some(vacant @ None) = pairs.last_mut() else {
                    return Err(Error::Usage(format!("`{follower}={text}` has no `{leader}` of its own before it")));
                };
                *vacant = Some(text.as_str());
            }
        }
        Ok(pairs)
    }
}
