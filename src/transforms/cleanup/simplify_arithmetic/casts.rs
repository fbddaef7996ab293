use crate::graph::Node;
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, Skip};
use crate::tensor::DType;

/// A cast to the type that a tensor has, or one that follows a cast that lost nothing.
pub(super) fn casts() -> Rule<'static> {
    Rule::new("casts", Pattern::op("Cast").inputs([Pattern::any().capture("x")]), |view, found| {
        let (outer, x) = (&view[found.root()], found.port("x"));
        let (middle, last) = types(outer).or_skip()?;
        if middle == last {
            return Ok(Rewrite::forward(found.root(), x));
        }
        let inner = view.producer(x).filter(|inner| inner.op() == "Cast").or_skip()?;
        let ((first, _), source) = types(inner).zip(inner.input(0)).or_skip()?;
        Skip::unless(is_lossless(first, middle), "the cast before it loses values")?;
        if first == last {
            return Ok(Rewrite::forward(found.root(), source));
        }
        Skip::unless(precision(last).is_some(), "TensorFlow may have no kernel for the joined cast")?;
        // Between integers and floats, the two ways would round or overflow differently.
        let all = [first, middle, last];
        let is_one_kind = all.iter().all(|it| it.is_float()) || all.iter().all(|it| it.is_integer());
        let truncates = outer.attr("Truncate").and_then(|it| it.bool()) != Some(false);
        ((is_one_kind || first == DType::BOOL) && !truncates && view.is_single_use(x.node)).or_skip()?;
        Ok(Rewrite::replace(found.root(), NewNode::like(outer).attr("SrcT", first).input(source)))
    })
}

fn types(cast: &Node) -> Option<(DType, DType)> {
    cast.attr("SrcT")?.dtype().zip(cast.attr("DstT")?.dtype())
}

/// The bits of magnitude that a type holds exactly. TensorFlow can cast between any two types that have an answer.
fn precision(dtype: DType) -> Option<usize> {
    Some(match dtype {
        DType::BOOL => 1,
        DType::BFLOAT16 => 8,
        DType::HALF => 11,
        DType::FLOAT => 24,
        DType::DOUBLE => 53,
        _ if dtype.is_integer() => 8 * dtype.size()? - usize::from(!dtype.is_unsigned()),
        _ => return None,
    })
}

fn is_lossless(from: DType, to: DType) -> bool {
    let keeps_range = if from.is_float() {
        to.is_float() && to.size() > from.size()
    } else {
        !to.is_unsigned() || from.is_unsigned() || from == DType::BOOL
    };
    keeps_range && precision(from).zip(precision(to)).is_some_and(|(from, to)| from <= to)
}
