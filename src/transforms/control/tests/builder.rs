//! Writes conds, loops and arrays as TensorFlow 1's Python does, in the text of `graph::testing`.

/// A tensor, with the number of conds and loops around it.
#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    depth: usize,
}

enum Context {
    /// `op` is a `Switch` or a `_SwitchN`, with its attributes.
    Branch {
        op: (&'static str, String),
        predicate: String,
        taken: usize,
    },
    Loop {
        frame: String,
    },
}

pub type Branch<'a> = &'a mut dyn FnMut(&mut Builder, usize) -> Vec<Tensor>;

/// Takes the counter and the variables, and gives the variables.
pub type Body<'a> = &'a mut dyn FnMut(&mut Builder, &Tensor, &[Tensor]) -> Vec<Tensor>;

#[derive(Default)]
pub struct Builder {
    lines: Vec<String>,
    /// Each with the pivot that its constants hang on.
    contexts: Vec<(Context, String)>,
    count: usize,
}

impl Builder {
    /// The graph, with `result` as `y`.
    pub fn finish(mut self, result: &Tensor) -> String {
        self.lines.push(format!("y = Identity({})", result.name));
        self.lines.join("\n")
    }

    fn fresh(&mut self, kind: &str) -> String {
        self.count += 1;
        format!("{kind}{}", self.count)
    }

    fn here(&self, name: String) -> Tensor {
        Tensor { name, depth: self.contexts.len() }
    }

    fn line(&mut self, op: &str, inputs: &str, attrs: &str) -> String {
        let name = self.fresh("n");
        self.lines.push(format!("{name} = {op}({inputs}) {attrs}"));
        name
    }

    pub fn input(&mut self, name: &str, attrs: &str) -> Tensor {
        self.lines.push(format!("{name} = Placeholder() {attrs}"));
        self.here(name.into())
    }

    pub fn constant(&mut self, value: &str) -> Tensor {
        let name = self.fresh("c");
        let pivot = self.contexts.last().map_or(String::new(), |(_, pivot)| format!(" (^{pivot})"));
        self.lines.push(format!("{name} = {value}{pivot}"));
        self.here(name)
    }

    pub fn int(&mut self, value: usize) -> Tensor {
        self.constant(&format!("int32[] {{{value}}}"))
    }

    /// Leads a tensor in through each cond and loop between it and here.
    fn bring(&mut self, tensor: &Tensor) -> String {
        let mut name = tensor.name.clone();
        for depth in tensor.depth..self.contexts.len() {
            name = match &self.contexts[depth].0 {
                Context::Branch { op, predicate, taken } => {
                    let ((op, attrs), inputs, taken) = (op.clone(), format!("{name}, {predicate}"), *taken);
                    format!("{}:{taken}", self.line(op, &inputs, &attrs))
                }
                Context::Loop { frame } => {
                    let attrs = format!("frame_name=\"{frame}\" is_constant=true");
                    let inputs = self.held(name, depth);
                    self.line("Enter", &inputs, &attrs)
                }
            };
        }
        name
    }

    /// An invariant is live in a loop's last test too, so what reads only invariants must hang on the pivot.
    fn held(&self, inputs: String, depth: usize) -> String {
        match self.contexts[..depth].last() {
            Some((Context::Loop { .. }, pivot)) => format!("{inputs}, ^{pivot}"),
            _ => inputs,
        }
    }

    pub fn op_after(&mut self, op: &str, inputs: &[&Tensor], controls: &[&Tensor], attrs: &str) -> Tensor {
        let mut edges: Vec<_> = inputs.iter().map(|input| self.bring(input)).collect();
        edges.extend(controls.iter().map(|control| format!("^{}", control.name)));
        let mut edges = edges.join(", ");
        if inputs.iter().all(|input| input.depth < self.contexts.len()) {
            edges = self.held(edges, self.contexts.len());
        }
        let name = self.line(op, &edges, attrs);
        self.here(name)
    }

    pub fn op(&mut self, op: &str, inputs: &[&Tensor], attrs: &str) -> Tensor {
        self.op_after(op, inputs, &[], attrs)
    }

    pub fn output(tensor: &Tensor, index: usize) -> Tensor {
        Tensor { name: format!("{}:{index}", tensor.name), depth: tensor.depth }
    }

    pub fn cond(&mut self, predicate: &Tensor, branch: Branch) -> Vec<Tensor> {
        self.choose(("Switch", String::new()), predicate, 2, branch)
    }

    pub fn case(&mut self, index: &Tensor, count: usize, branch: Branch) -> Vec<Tensor> {
        self.choose(("_SwitchN", format!("num_outs={count}")), index, count, branch)
    }

    fn choose(&mut self, op: (&'static str, String), predicate: &Tensor, count: usize, branch: Branch) -> Vec<Tensor> {
        let predicate = self.op("Identity", &[predicate], "").name;
        let switch = self.line(op.0, &format!("{predicate}, {predicate}"), &op.1);
        let mut results: Vec<Vec<String>> = Vec::new();
        for taken in 0..count {
            let pivot = self.line("Identity", &format!("{switch}:{taken}"), "");
            self.contexts.push((Context::Branch { op: op.clone(), predicate: predicate.clone(), taken }, pivot));
            let given = branch(self, taken);
            results.push(given.iter().map(|result| self.bring(result)).collect());
            self.contexts.pop();
        }
        let merge = |index: usize| {
            let inputs: Vec<_> = results.iter().map(|branch| branch[index].as_str()).collect();
            let name = self.line("Merge", &inputs.join(", "), "");
            self.here(name)
        };
        (0..results[0].len()).map(merge).collect()
    }

    /// Counts up to `steps`.
    pub fn repeat(&mut self, steps: &Tensor, start: &[&Tensor], body: Body) -> Vec<Tensor> {
        let (frame, zero) = (self.fresh("loop"), self.int(0));
        let mut merges = Vec::new();
        for (index, value) in [&zero].into_iter().chain(start.iter().copied()).enumerate() {
            let value = self.op("Identity", &[value], "");
            let enter = self.line("Enter", &value.name, &format!("frame_name=\"{frame}\""));
            merges.push(self.line("Merge", &format!("{enter}, {frame}/next{index}"), ""));
        }
        self.contexts.push((Context::Loop { frame: frame.clone() }, merges[0].clone()));
        let goes_on = self.op("Less", &[&self.here(merges[0].clone()), steps], "");
        self.lines.push(format!("{frame}/LoopCond = LoopCond({})", goes_on.name));
        let switch = |merge| self.line("Switch", &format!("{merge}, {frame}/LoopCond"), "");
        let switches: Vec<_> = merges.iter().map(switch).collect();
        let names: Vec<_> = switches.iter().map(|switch| self.line("Identity", &format!("{switch}:1"), "")).collect();
        self.contexts.last_mut().unwrap().1 = names[0].clone();
        let values: Vec<_> = names.into_iter().map(|name| self.here(name)).collect();

        let (results, one) = (body(self, &values[0], &values[1..]), self.int(1));
        let counted = self.op("AddV2", &[&values[0], &one], "");
        for (index, next) in [counted].iter().chain(&results).enumerate() {
            let next = self.op("Identity", &[next], "");
            self.lines.push(format!("{frame}/next{index} = NextIteration({})", next.name));
        }
        self.contexts.pop();
        let exits: Vec<_> = switches[1..].iter().map(|switch| self.line("Exit", switch, "")).collect();
        exits.into_iter().map(|name| self.here(name)).collect()
    }

    /// An array's handle and flow.
    pub fn array(&mut self, size: &Tensor, attrs: &str) -> (Tensor, Tensor) {
        let handle = self.op("TensorArrayV3", &[size], &format!("dtype=float {attrs}"));
        let flow = Self::output(&handle, 1);
        (handle, flow)
    }

    /// `tf.map_fn` over the `count` rows of a tensor.
    pub fn map(&mut self, rows: &Tensor, count: &Tensor, each: &mut dyn FnMut(&mut Self, Tensor) -> Tensor) -> Tensor {
        let ((source, flow), (target, empty)) = (self.array(count, ""), self.array(count, ""));
        let (zero, one) = (self.int(0), self.int(1));
        let indices = self.op("Range", &[&zero, count, &one], "");
        let filled = self.op("TensorArrayScatterV3", &[&source, &indices, rows, &flow], "");
        let written = self.repeat(count, &[&empty], &mut |builder, step, flows| {
            let row = builder.op("TensorArrayReadV3", &[&source, step, &filled], "dtype=float");
            let item = each(builder, row);
            vec![builder.op("TensorArrayWriteV3", &[&target, step, &item, &flows[0]], "")]
        });
        self.op("TensorArrayGatherV3", &[&target, &indices, &written[0]], "dtype=float")
    }
}
