//! Element-wise steps, as the statements that compute and store the result at `row` and `column`.

use super::{Kernel, Site};
use crate::export::c::formulas::{Unit, cast, pointer};
use crate::export::c::fusion::{is_on_floats, read_by};
use crate::export::c::storage::Place;
use crate::export::c::syntax::{literals, sum, times};
use crate::export::c::view::{Walk, common_run, len_of};
use crate::export::c::weights::PANEL;
use crate::program::{Primitive, Step, Value};
use crate::support::HashMap;
use crate::tensor::{DType, TensorResult};

/// A kernel for a chain without a head.
pub(in crate::export::c) fn map(site: &mut Site) -> TensorResult<Kernel> {
    let steps = site.chain.map_or(&[][..], |chain| &chain.steps);
    let operands = steps.iter().flat_map(|step| read_by(step).iter().map(|&input| site.fusion.operand(step, input)));
    let walks: Vec<_> = operands.map(|operand| operand.walk()).collect();
    let len = len_of(site.program, site.step.outputs[0]);
    let columns = common_run(len, &walks);
    let unit = if is_on_floats(site.program, site.step) { Unit::Vector } else { Unit::Scalar(site.dtype()) };
    let (declaration, count) = lanes_left(unit, columns);
    let ending = Ending::new(site, None, columns, count)?;
    let mut kernel = ending.given_to(Kernel::new("map")).sizes([("ROWS", len / columns), ("COLUMNS", columns)]);
    kernel.overwritable = ending.overwritable();
    let blanks = [("step", unit.lanes()), ("declaration", declaration), ("ending", &ending.code)];
    Ok(kernel.body(include_str!("map.c"), &blanks))
}

/// How many elements there are from `column` on in a row of `COLUMNS`, after the declaration that this needs.
pub(super) fn lanes_left(unit: Unit, columns: usize) -> (&'static str, &'static str) {
    if unit == Unit::Vector && !columns.is_multiple_of(PANEL) {
        ("const ptrdiff_t count = least(LANES, COLUMNS - column);", "count")
    } else {
        ("", unit.lanes())
    }
}

/// A stored tensor that the chain reads.
struct Operand {
    place: Place,
    walk: Walk,
    variable: String,
}

/// What a kernel does with each element last.
pub(super) struct Ending {
    pub code: String,
    operands: Vec<Operand>,
    result: Place,
    is_vector: bool,
    variables: usize,
}

impl Ending {
    /// `head` is an expression for the result of the site's step, if that leads the chain. The result has rows of
    /// `columns`, and `count` of them are computed at once.
    pub fn new(site: &mut Site, head: Option<&str>, columns: usize, count: &str) -> TensorResult<Self> {
        let steps = site.chain.map_or(&[][..], |chain| &chain.steps);
        let last = steps.last().map_or(site.step.outputs[0], |step| step.outputs[0]);
        let (result, is_vector) = (site.storage.fresh(last), is_on_floats(site.program, site.step));
        let mut ending = Self { code: String::new(), operands: Vec::new(), result, is_vector, variables: 0 };
        let mut names: HashMap<Value, String> = HashMap::default();
        if let Some(head) = head {
            names.insert(site.step.outputs[0], ending.declare(site.dtype(), head));
        }
        for step in steps {
            let mut inputs = Vec::new();
            for &input in read_by(step) {
                inputs.push(match names.get(&input) {
                    Some(name) => name.clone(),
                    None => ending.read(site, step, input, columns, count)?,
                });
            }
            names.insert(step.outputs[0], ending.compute(site, step, inputs));
        }
        let index = sum([times("row", columns as isize).as_str(), "column"]);
        ending.code += &ending.unit(result.dtype).store("y", &index, count, &names[&last]);
        Ok(ending)
    }

    /// Adds the operands and the result to a kernel's params.
    pub fn given_to(&self, kernel: Kernel) -> Kernel {
        let operands = self.operands.iter().enumerate();
        operands.fold(kernel, |kernel, (at, it)| kernel.reading(&format!("x{at}"), it.place)).writing("y", self.result)
    }

    /// The operands of which each element is read only for its own place in the result.
    fn overwritable(&self) -> Vec<(Place, Place)> {
        let is_read_once =
            |it: &Operand| self.operands.iter().filter(|other| other.place.home == it.place.home).count() == 1;
        let aligned = self.operands.iter().filter(|operand| operand.walk.is_contiguous() && is_read_once(operand));
        aligned.map(|operand| (operand.place, self.result)).collect()
    }

    fn unit(&self, dtype: DType) -> Unit {
        if self.is_vector { Unit::Vector } else { Unit::Scalar(dtype) }
    }

    fn declare(&mut self, dtype: DType, expression: &str) -> String {
        let name = format!("v{}", self.variables);
        self.variables += 1;
        self.code += &format!("{} {name} = {expression};\n", self.unit(dtype).type_name());
        name
    }

    fn read(
        &mut self,
        site: &mut Site,
        step: &Step,
        input: Value,
        columns: usize,
        count: &str,
    ) -> TensorResult<String> {
        let (view, dtype) = (site.fusion.operand(step, input), site.program.ty(input).dtype);
        let unit = self.unit(dtype);
        if let Some(single) = site.program.constant(view.base).filter(|constant| constant.len() == 1) {
            return Ok(self.declare(dtype, &unit.splat(&literals(&single.to_tensor()?.with_dtype(dtype)?)?[0])));
        }
        let (place, walk) = (site.storage.start_of(&view), view.walk());
        if let Some(earlier) = self.operands.iter().find(|it| it.place == place && it.walk == walk) {
            return Ok(earlier.variable.clone());
        }
        let (array, (rows, stride)) = (format!("x{}", self.operands.len()), walk.in_rows(columns));
        let index = sum([rows.offset("row"), times("column", stride)]);
        let expression = match (unit, stride) {
            (Unit::Vector, 0) => unit.splat(&format!("{array}[{index}]")),
            (Unit::Scalar(_), _) | (_, 1) => unit.load(&array, &index, count),
            _ => format!("vec_gather({}, {stride}, {count})", pointer(&array, &index)),
        };
        let variable = self.declare(dtype, &expression);
        self.operands.push(Operand { place, walk, variable: variable.clone() });
        Ok(variable)
    }

    fn compute(&mut self, site: &Site, step: &Step, mut inputs: Vec<String>) -> String {
        let (from, to) = (site.program.ty(step.inputs[0]).dtype, site.program.ty(step.outputs[0]).dtype);
        let unit = self.unit(from);
        let expression = match step.primitive {
            Primitive::Unary(kind) => unit.unary(kind, &inputs[0]),
            Primitive::Binary(kind) => {
                // Compilers warn of an integer that is compared with itself.
                if inputs[0] == inputs[1] && !from.is_float() {
                    inputs[1] = self.declare(from, &inputs[0]);
                }
                self.code.extend(unit.guard(kind, &inputs[1]).map(|guard| guard + "\n"));
                unit.binary(kind, &inputs[0], &inputs[1])
            }
            Primitive::Select => format!("{} ? {} : {}", inputs[0], inputs[1], inputs[2]),
            Primitive::Cast(_) => cast(&inputs[0], from, to),
            _ => return inputs.swap_remove(0),
        };
        self.declare(to, &expression)
    }
}
