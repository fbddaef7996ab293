use std::collections::BTreeMap;
use std::path::PathBuf;

use regex::Regex;

use crate::graph::Graph;
use crate::pattern::{NewNode, OrSkip, Pattern, Rewrite, Rule, apply_rules};
use crate::support::HashSet;
use crate::tensor::Tensor;
use crate::transforms::edits::insert_logging::SUFFIX;
use crate::transforms::{Args, Kind, Param, Transform};
use crate::{Error, Log, Result, io};

pub(super) const TRANSFORM: Transform = Transform::new(
    "freeze_requantization_ranges",
    "Replaces RequantizationRange nodes with the ranges that they gave on real data. To record those, run the graph \
     after insert_logging(op=RequantizationRange, show_name=true, message=\"__requant_min_max:\").",
    run,
)
.with_params(&[
    Param::new("min_max_log_file", Kind::Text, "The standard error of those runs.").required(),
    Param::new("min_percentile", Kind::Float, "The percentage of lowest minima to pass over.").default("5"),
    Param::new("max_percentile", Kind::Float, "The percentage of highest maxima to pass over.").default("5"),
])
.changes("values past the ranges are clipped");

const OP: &str = "RequantizationRange";
const MESSAGE: &str = "__requant_min_max:";

/// The minima and the maxima that were logged for each node.
fn records(log: &str) -> BTreeMap<&str, [Vec<f32>; 2]> {
    let line = Regex::new(&format!(r";([^;\n]+){SUFFIX};{MESSAGE}\[([^\]\n]*)\]\[([^\]\n]*)\]")).expect("it is valid");
    let mut records = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (_, [name, min, max]) in line.captures_iter(log).map(|found| found.extract()) {
        let finite = |text: &str| text.parse::<f32>().ok().filter(|value| value.is_finite());
        if let Some((min, max)) = finite(min).zip(finite(max)) {
            let [minima, maxima] = records.entry(name).or_default();
            minima.push(min);
            maxima.push(max);
        }
    }
    records
}

fn quantile(mut values: Vec<f32>, fraction: f32) -> f32 {
    let place = ((values.len() as f32 * fraction).round() as usize).min(values.len() - 1);
    *values.select_nth_unstable_by(place, f32::total_cmp).1
}

fn fraction(args: &Args, name: &str) -> Result<f32> {
    match args.get::<f32>(name)? {
        percent @ 0.0..=100.0 => Ok(percent / 100.0),
        other => Err(Error::Usage(format!("{name}={other} is not from 0 to 100"))),
    }
}

fn run(graph: &mut Graph, args: &Args, log: &mut Log) -> Result<()> {
    let (low, high) = (fraction(args, "min_percentile")?, 1.0 - fraction(args, "max_percentile")?);
    let path: PathBuf = args.get("min_max_log_file")?;
    let file = io::map::read(&path)?;
    let text = String::from_utf8_lossy(&file);
    let nodes = graph.with_bodies().flat_map(Graph::nodes).map(|(_, node)| node);
    let names: HashSet<_> = nodes.filter(|node| node.op() == OP).map(|node| node.name()).collect();
    let mut ranges = BTreeMap::new();
    for (name, [minima, maxima]) in records(&text) {
        let (min, max) = (quantile(minima, low), quantile(maxima, high));
        if !names.contains(name) {
            return Err(Error::file(
                &path,
                format!("the graph has no {OP} `{name}`; is this the log of another graph?"),
            ));
        }
        if min > 0.0 || max < min {
            return Err(Error::file(&path, format!("Requantize cannot take the range of `{name}`, {min} to {max}")));
        }
        ranges.insert(name, [("min", min), ("max", max)]);
    }
    if ranges.is_empty() {
        return Err(Error::file(&path, format!("no line has the form `;NAME{SUFFIX};{MESSAGE}[MIN][MAX]`")));
    }
    let rule = Rule::new("ranges", Pattern::op(OP), |view, found| {
        let name = view[found.root()].name();
        let constant = |(end, value)| NewNode::constant(Tensor::scalar(value)).named(&format!("{name}/frozen_{end}"));
        let range = ranges.get(name).or_keep("it is not in the log")?;
        Ok(Rewrite::forward_each(found.root(), range.map(|end| Some(constant(end).into()))))
    });
    apply_rules(graph, &[rule], log)
}

#[cfg(test)]
mod tests {
    use crate::Result;
    use crate::transforms::testing::{try_on, with_output};

    const GRAPH: &str = "
        sums = Custom()
        range = RequantizationRange(sums, sums:1, sums:2)
        unseen = RequantizationRange(sums, sums:1, sums:2)
        y = Requantize(sums, sums:1, sums:2, range, range:1)";

    fn line(name: &str, min: &str, max: &str) -> String {
        format!("I0108 logging_ops.cc:79] ;{name}__print__;__requant_min_max:[{min}][{max}]\r\nsomething else\n")
    }

    fn freeze(log: &str, more: &str) -> Result<String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [b"\xff", log.as_bytes()].concat()).unwrap();
        let step = format!("freeze_requantization_ranges(min_max_log_file=\"{}\"{more})", file.path().display());
        Ok(format!("{:?}", try_on(with_output(GRAPH), &step)?.0))
    }

    #[test]
    fn outliers_are_passed_over_and_unseen_nodes_stay() {
        let log: String = (1..=100).map(|size| line("range", &format!("-{size}"), &size.to_string())).collect();
        let log = log + &line("range", "nan", "inf");
        for (more, min, max) in [("", -95, 96), (", min_percentile=100, max_percentile=0", -1, 100)] {
            let text = freeze(&log, more).unwrap();
            let expected = [format!("min = float[] {{{min}.0}}"), format!("max = float[] {{{max}.0}}")];
            assert!(expected.iter().all(|line| text.contains(line)), "{text}");
            assert!(
                text.contains("sums:2, range/frozen_min, range/frozen_max") && text.contains("unseen = Req"),
                "{text}"
            );
        }
    }

    #[test]
    fn logs_that_do_not_fit_are_refused() {
        for (log, more, mention) in [
            (String::new(), "", "no line"),
            (line("sums", "-1", "1"), "", "`sums`"),
            (line("range", "1", "2"), "", "1 to 2"),
            (line("range", "-1", "1"), ", min_percentile=101", "min_percentile"),
        ] {
            assert!(freeze(&log, more).unwrap_err().to_string().contains(mention), "{mention}");
        }
    }
}
