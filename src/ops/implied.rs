//! The attributes that follow from an op's inputs, such as `T` and `N`.

use tensorflow_protos::op_def::ArgDef;

use super::{Attr, Operation};
use crate::tensor::DType;

fn is_list(argument: &ArgDef) -> bool {
    !argument.number_attr.is_empty() || !argument.type_list_attr.is_empty()
}

impl Operation {
    /// Sets the lengths and types that inputs of these dtypes imply, unless they are set or their defaults are right.
    pub(crate) fn fill_in(&mut self, inputs: &[Option<DType>]) {
        let Some(info) = self.info() else { return };
        let arguments = &info.signature.input_arg;
        // The lists of unknown length share the inputs that are left over.
        let open_lists = arguments.iter().filter(|it| is_list(it) && self.arity(it).is_none()).count();
        let counted: usize = arguments.iter().filter_map(|argument| self.arity(argument)).sum();
        let share = inputs.len().saturating_sub(counted) / open_lists.max(1);
        let mut rest = inputs;
        for argument in arguments {
            let count = self.arity(argument).unwrap_or(share);
            let Some(taken) = rest.split_off(..count) else { return };
            if self.lacks(&argument.number_attr) {
                self.attrs_mut().set(&argument.number_attr, count as i64);
            }
            if self.lacks(&argument.type_list_attr)
                && let Some(dtypes) = taken.iter().copied().collect::<Option<Vec<_>>>()
            {
                self.attrs_mut().set(&argument.type_list_attr, dtypes);
            }
            if self.lacks(&argument.type_attr)
                && let Some(&dtype) = taken.iter().flatten().next()
                && self.attr(&argument.type_attr).and_then(Attr::dtype) != Some(dtype)
            {
                self.attrs_mut().set(&argument.type_attr, dtype);
            }
        }
    }

    /// The op, with what inputs of these dtypes imply.
    pub(crate) fn for_inputs(mut self, dtypes: impl IntoIterator<Item = DType>) -> Self {
        self.fill_in(&dtypes.into_iter().map(Some).collect::<Vec<_>>());
        self
    }

    fn lacks(&self, attr: &str) -> bool {
        !attr.is_empty() && self.attrs().get(attr).is_none()
    }
}
