//! TensorFlow's ops by name. An op's signature is decoded the first time that a graph uses it.

use std::sync::{LazyLock, OnceLock};

use prost::Message;
use tensorflow_protos::{OPS, OpDef};

use super::class::Classes;
use super::{Attr, Attrs, FAMILIES, Flow, Purity, Semantics};
use crate::support::HashMap;

pub(crate) struct OpInfo {
    pub signature: OpDef,
    pub defaults: Attrs,
    pub purity: Purity,
    pub classes: Classes,
    pub flow: Option<Flow>,
    pub semantics: Option<&'static Semantics>,
}

struct Entry {
    encoded: &'static [u8],
    decoded: OnceLock<Box<OpInfo>>,
}

static REGISTRY: LazyLock<HashMap<&'static str, Entry>> =
    LazyLock::new(|| OPS.iter().map(|&(name, encoded)| (name, Entry { encoded, decoded: OnceLock::new() })).collect());

/// `None` for a custom op, or the name of a function.
pub(crate) fn lookup(name: &str) -> Option<&'static OpInfo> {
    let entry = REGISTRY.get(name)?;
    Some(entry.decoded.get_or_init(|| {
        let signature = OpDef::decode(entry.encoded).expect("the build script encoded this");
        let mut defaults = Attrs::default();
        for attr in &signature.attr {
            if let Some(default) = &attr.default_value {
                defaults.set(&attr.name, Attr::from_encoded(default.encode_to_vec().into()));
            }
        }
        let semantics = FAMILIES.iter().copied().flatten().find(|semantics| semantics.op == name);
        let classes = semantics.map_or(Classes::NONE, |semantics| semantics.classes).with_those_named(name);
        Box::new(OpInfo {
            purity: Purity::of(&signature, classes),
            classes,
            flow: Flow::of(name),
            signature,
            defaults,
            semantics,
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semantics_belong_to_real_ops_and_each_op_has_them_once() {
        let mut seen = crate::support::HashSet::default();
        for semantics in FAMILIES.iter().copied().flatten() {
            assert!(lookup(semantics.op).is_some(), "TensorFlow has no {}", semantics.op);
            assert!(seen.insert(semantics.op), "{} is listed twice", semantics.op);
        }
    }
}
