//! Checks a pipeline's result, and finds the step at fault.

use super::{Event, Pipeline};
use crate::export::Export;
use crate::graph::Graph;
use crate::interpreter::{Baseline, Verification, VerifyOptions, renames_random_op};
use crate::{Error, Result};

impl Pipeline {
    /// Like [`Self::verify`], but runs what `export`, which was made of `rewritten`, writes.
    pub fn verify_export(
        &self,
        original: &Graph,
        rewritten: &Graph,
        export: &Export,
        options: &VerifyOptions,
    ) -> Result<Verification> {
        let Some(lowered) = export.lowered() else { return self.verify(original, rewritten, options) };
        let graph = &*self.with_names_before(lowered.graph(), self.steps.len());
        let baseline = Baseline::new(original, graph, options).map_err(|error| error.within("cannot verify"))?;
        match baseline.check_by(graph, &|feeds, fetches, seed| lowered.evaluate(feeds, fetches, seed)) {
            Ok(outcome) if outcome.passed => {
                lowered.keep_sample(graph, &baseline, &outcome)?;
                completed(&baseline, outcome)
            }
            Ok(outcome) if !outcome.differs() => Err(Error::Verification(format!("cannot verify:\n{outcome}"))),
            Err(Error::Interrupted) => Err(Error::Interrupted),
            failed => {
                self.blame_steps(original, &baseline)?;
                let outcome = failed.map_err(|error| error.within("cannot verify the export"))?;
                Err(Error::Verification(format!("the export changed what the graph computes:\n{outcome}")))
            }
        }
    }

    /// Checks that `rewritten`, which this pipeline made of a clone of `original`, computes the same. Anything short of
    /// a pass is an error, and names the first step that changed the results.
    pub fn verify(&self, original: &Graph, rewritten: &Graph, options: &VerifyOptions) -> Result<Verification> {
        let rewritten = &*self.with_names_before(rewritten, self.steps.len());
        let baseline = Baseline::new(original, rewritten, options).map_err(|error| error.within("cannot verify"))?;
        match baseline.check(rewritten) {
            Ok(outcome) if outcome.passed => completed(&baseline, outcome),
            Ok(outcome) if !outcome.differs() => Err(Error::Verification(format!("cannot verify:\n{outcome}"))),
            Err(Error::Interrupted) => Err(Error::Interrupted),
            failed => {
                self.blame_steps(original, &baseline)?;
                Err(Error::Verification(format!("the graph is not this pipeline's result, and differs:\n{}", failed?)))
            }
        }
    }

    /// An error that names the first step after which the results differ, if there is one.
    fn blame_steps(&self, original: &Graph, baseline: &Baseline) -> Result<()> {
        // Running the steps again costs less than keeping every graph on the way, since most checks pass.
        self.run_observed(&mut original.clone(), &mut |event| match event {
            Event::Finished { step, report, graph } if report.changed => {
                let graph = &*self.with_names_before(graph, step + 1);
                let step = format!("{} (step {})", report.name, step + 1);
                blame(&step, baseline.check(graph), || renames_random_op(original, graph))
            }
            _ => Ok(()),
        })?;
        Ok(())
    }
}

fn completed(baseline: &Baseline, outcome: Verification) -> Result<Verification> {
    baseline.complete(outcome).map_err(|error| match error {
        Error::Run(_) => error.within("cannot verify"),
        other => other,
    })
}

/// An error, unless the results after this step still agree.
fn blame(step: &str, checked: Result<Verification>, renames_random_op: impl Fn() -> bool) -> Result<()> {
    let outcome = checked.map_err(|error| error.within(format_args!("cannot verify {step}")))?;
    if !outcome.differs() {
        return Ok(());
    }
    let advice = if renames_random_op() {
        "\na random op has a new name, so it draws other numbers; list it in --inputs"
    } else if outcome.outputs.iter().any(|output| output.differing > 0 && output.tolerance > 0.0) {
        "\nif a loss of precision is expected, raise --verify_tolerance"
    } else {
        ""
    };
    Err(Error::Verification(format!("{step} changed what the graph computes:\n{outcome}{advice}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::testing::graph;
    use crate::transforms::Registry;

    fn verified(op: &str, transforms: &str) -> Result<Verification> {
        let original = graph(&format!(
            "x = Placeholder() dtype=float shape=shape[?,4]
             flag = Placeholder() dtype=bool
             active = {op}(x)
             y = SelectV2(flag, active, x)"
        ));
        let (pipeline, mut rewritten) = (Pipeline::parse(transforms, &Registry::standard())?, original.clone());
        pipeline.run(&mut rewritten)?;
        pipeline.verify(&original, &rewritten, &VerifyOptions::default())
    }

    #[test]
    fn names_the_first_step_that_changes_the_results() {
        let transforms = |flag| format!("freeze_inputs(name=flag, value={flag}) remove_nodes(op=Relu) fold_switches");
        assert!(verified("Relu", &transforms(false)).unwrap().passed);
        let error = verified("Relu", &transforms(true)).unwrap_err().to_string();
        assert!(error.starts_with("remove_nodes (step 2) changed what the graph computes:\ny: "), "{error}");
    }

    #[test]
    fn follows_renamed_inputs_and_outputs() {
        let renames = "rename_node(old_node_name=y, new_node_name=out) rename_node(old_node_name=x, new_node_name=y)";
        assert!(verified("Relu", renames).unwrap().passed);
        let error = verified("Relu", &format!("{renames} remove_nodes(op=Relu)")).unwrap_err().to_string();
        assert!(error.starts_with("remove_nodes (step 3)"), "{error}");
    }

    #[test]
    fn names_the_op_that_it_cannot_run() {
        let error = verified("Vendor", "fold_constants").unwrap_err().to_string();
        assert!(error.starts_with("cannot verify") && error.contains("no kernel for the op Vendor"), "{error}");
    }
}
