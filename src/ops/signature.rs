use std::fmt;

use smol_str::SmolStr;
use tensorflow_protos::NameAttrList;
use tensorflow_protos::op_def::ArgDef;

use super::{Attr, Attrs, OpInfo, Purity, lookup};
use crate::support::limits;
use crate::tensor::{Constant, DType};

/// An op with its attributes: what a node does, apart from where it stands in a graph.
#[derive(Clone)]
pub struct Operation {
    name: SmolStr,
    info: Option<&'static OpInfo>,
    attrs: Attrs,
}

impl Operation {
    /// The op of this name, with no attributes yet. The name need not be one of TensorFlow's.
    pub fn new(name: &str) -> Self {
        Self::with_attrs(name, Attrs::default())
    }

    pub(crate) fn with_attrs(name: &str, attrs: Attrs) -> Self {
        Self { name: name.into(), info: lookup(name), attrs }
    }

    /// A `Const` that holds `value`.
    pub fn constant(value: impl Into<Constant>) -> Self {
        let value = value.into();
        Self::new("Const").with("dtype", value.dtype()).with("value", value)
    }

    /// Adds or replaces an attribute.
    pub fn with(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.attrs.set(name, value);
        self
    }

    /// The op's name, such as `Conv2D`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The attributes that are stored.
    pub fn attrs(&self) -> &Attrs {
        &self.attrs
    }

    /// The stored attributes, to change.
    pub fn attrs_mut(&mut self) -> &mut Attrs {
        &mut self.attrs
    }

    /// The stored attribute of this name, or else the op's default for it.
    pub fn attr(&self, name: &str) -> Option<&Attr> {
        self.attrs.get(name).or_else(|| self.info?.defaults.get(name))
    }

    pub(crate) fn info(&self) -> Option<&'static OpInfo> {
        self.info
    }

    pub(crate) fn purity(&self) -> Purity {
        self.info.map_or(Purity::Effect, |info| info.purity)
    }

    /// Whether the outputs follow from the inputs and attributes, and nothing else happens. False for unknown ops.
    pub fn is_pure(&self) -> bool {
        self.purity() == Purity::Pure
    }

    /// The functions in its attributes. Those that the signature declares as something else are not decoded.
    pub(crate) fn named_functions(&self) -> impl Iterator<Item = NameAttrList> {
        let declared = self.info.map_or(&[][..], |info| &info.signature.attr);
        let is_plain = |name: &str| declared.iter().any(|attr| attr.name == name && !attr.r#type.contains("func"));
        self.attrs().iter().filter(move |(name, _)| !is_plain(name)).flat_map(|(_, attr)| attr.functions())
    }

    /// How many tensors one of the signature's arguments stands for.
    pub(crate) fn arity(&self, argument: &ArgDef) -> Option<usize> {
        if !argument.number_attr.is_empty() {
            self.attr(&argument.number_attr)?.int()?.try_into().ok().filter(|&count| count <= limits::OUTPUTS)
        } else if !argument.type_list_attr.is_empty() {
            Some(self.attr(&argument.type_list_attr)?.dtypes()?.len())
        } else {
            Some(1)
        }
    }

    /// The number of outputs, unless the op is unknown or lacks the attribute that tells.
    pub fn output_count(&self) -> Option<usize> {
        self.info?.signature.output_arg.iter().map(|argument| self.arity(argument)).sum()
    }

    pub(crate) fn input_count(&self) -> Option<usize> {
        self.info?.signature.input_arg.iter().map(|argument| self.arity(argument)).sum()
    }

    /// The dtype of each output, without any `_ref`.
    pub(crate) fn output_dtypes(&self) -> Option<Vec<Option<DType>>> {
        self.dtypes(&self.info?.signature.output_arg)
    }

    /// The dtype of one output, in constant time, unless a list of outputs is in the way.
    pub(crate) fn plain_output_dtype(&self, index: u32) -> Option<DType> {
        let arguments = self.info?.signature.output_arg.get(..=index as usize)?;
        let is_plain = arguments.iter().all(|it| it.number_attr.is_empty() && it.type_list_attr.is_empty());
        if is_plain { self.dtype_of(arguments.last()?) } else { None }
    }

    fn dtype_of(&self, argument: &ArgDef) -> Option<DType> {
        let fixed = (argument.r#type != 0).then_some(DType::from_number(argument.r#type));
        fixed.or_else(|| self.attr(&argument.type_attr)?.dtype()).map(DType::without_ref)
    }

    /// The dtype of each input, without any `_ref`.
    pub(crate) fn input_dtypes(&self) -> Option<Vec<Option<DType>>> {
        self.dtypes(&self.info?.signature.input_arg)
    }

    /// The dtype of each tensor that these arguments stand for. They may be a function's, which this op calls.
    pub(crate) fn dtypes(&self, arguments: &[ArgDef]) -> Option<Vec<Option<DType>>> {
        let mut dtypes = Vec::with_capacity(arguments.len());
        for argument in arguments {
            if argument.type_list_attr.is_empty() {
                dtypes.extend(std::iter::repeat_n(self.dtype_of(argument), self.arity(argument)?));
            } else {
                let listed = self.attr(&argument.type_list_attr)?.dtypes()?;
                dtypes.extend(listed.into_iter().map(|dtype| Some(dtype.without_ref())));
            }
        }
        Some(dtypes)
    }

    /// Whether an output is a reference to a variable, whose value may change before it is read.
    pub(crate) fn gives_ref(&self) -> bool {
        self.info.is_some_and(|info| info.signature.output_arg.iter().any(|argument| argument.is_ref))
    }

    /// The attribute, or the error that a kernel reports for it.
    pub(crate) fn required<'a, T>(
        &'a self,
        name: &str,
        read: impl FnOnce(&'a Attr) -> Option<T>,
    ) -> crate::tensor::TensorResult<T> {
        let Some(value) = self.attr(name).and_then(read) else {
            fail!("the attribute `{name}` is missing or of the wrong kind")
        };
        Ok(value)
    }
}

/// `Conv2D{T=float, padding="SAME"}`, with the attributes sorted.
impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut attrs: Vec<_> = self.attrs.iter().map(|(name, attr)| format!("{name}={attr:?}")).collect();
        attrs.sort();
        write!(f, "{}{{{}}}", self.name, attrs.join(", "))
    }
}

impl From<&str> for Operation {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}
