//! The header, the source and the test program.

use std::fmt::Write;

use super::arena::ALIGNMENT;
use super::interface::Interface;
use super::script::{Piece, Speller, Statement};
use super::storage::{Home, Place};
use super::syntax::{filled, initializer, number, tokens, type_name};
use super::writer::Code;
use crate::export::check::Sample;
use crate::interpreter::typical_size;
use crate::support::HashSet;
use crate::tensor::{DType, TensorResult};

fn draws(code: &Code) -> bool {
    let is_seed = |piece: &Piece| matches!(piece, Piece::Pointer(Place { home: Home::Seed, .. }));
    code.statements.iter().any(|statement| matches!(statement, Statement::Line(pieces) if pieces.iter().any(is_seed)))
}

/// The arena's array, with room to find a cache line in it.
fn tensor_bytes(code: &Code) -> usize {
    code.arena.bytes.next_multiple_of(size_of::<u64>()) + ALIGNMENT
}

pub(super) fn arena_bytes(code: &Code) -> usize {
    tensor_bytes(code) + if draws(code) { size_of::<u64>() } else { 0 }
}

pub(super) fn header(interface: &Interface, code: &Code, has_flash: bool) -> String {
    let (usage, flash) = if has_flash {
        ("&$_flash_weights;", "\n/* Defined in $$$_weights.c. */\nextern const $_weights $_flash_weights;\n")
    } else {
        ("...; // Read or map $$$.weights.", "")
    };
    let seed = "    uint64_t seed; /* But set this once, to any number: each run draws random numbers from it. */\n";
    filled(
        include_str!("header.h"),
        &[
            ("version", env!("CARGO_PKG_VERSION")),
            ("usage", &format!(" *     const $_weights *weights = {usage}\n")),
            ("identifiers", &interface.identifiers()),
            ("macros", &interface.macros()),
            ("weight_bytes", &code.weights.bytes().to_string()),
            ("members", &code.weights.members()),
            ("seed", if draws(code) { seed } else { "" }),
            ("arena_bytes", &tensor_bytes(code).to_string()),
            ("flash", flash),
            ("params", &interface.params()),
        ],
    )
}

pub(super) fn source(interface: &Interface, code: &Code) -> String {
    let function = Speller::new(interface, &code.weights, &code.arena).function(&code.statements);
    let includes = "#include <math.h>\n#include <stddef.h>\n#include <string.h>";
    let start = "/* The model `$`: helpers, a kernel for each shape of layer, and at the end the layers in order. */";
    let run = filled(RUN, &[("params", &interface.params()), ("identifiers", &interface.identifiers())]);
    let (helpers, kernels) = (helpers_for(&code.kernels), &code.kernels);
    format!("{start}\n#include \"$$$.h\"\n\n{includes}\n\n{helpers}{kernels}{function}{run}")
}

const RUN: &str = "
int $_run@params@ {
    const unsigned mode = flush_denormals();
    const int status = layers(weights, arena, @identifiers@);
    restore_denormals(mode);
    return status;
}
";

/// The sections of `helpers.c` that the kernels need.
fn helpers_for(kernels: &str) -> String {
    let mut mentioned: HashSet<_> = tokens(kernels).chain(["KERNEL", "flush_denormals"]).collect();
    if mentioned.iter().any(|token| token.starts_with("vec") || *token == "PREFETCH") {
        mentioned.insert("LANES");
    }
    let sections = include_str!("helpers.c").rsplit("//: ").filter_map(|section| section.split_once('\n'));
    let mut needed = Vec::new();
    for (name, text) in sections {
        if mentioned.contains(name) {
            mentioned.extend(tokens(text));
            needed.push(format!("{}\n\n", text.trim_end()));
        }
    }
    needed.into_iter().rev().collect()
}

pub(super) fn test(interface: &Interface, sample: &Sample, has_flash: bool) -> TensorResult<String> {
    let (mut tensors, mut checks) = (String::new(), String::new());
    for (input, values) in interface.inputs.iter().zip(&sample.inputs) {
        let (ty, name) = (type_name(input.dtype), &input.identifier);
        let _ = writeln!(tensors, "static const {ty} {name}[] = {};", initializer(values)?);
    }
    for (output, wanted) in interface.outputs.iter().zip(&sample.outputs) {
        let (ty, name) = (type_name(output.dtype), &output.identifier);
        let _ = writeln!(tensors, "static {ty} {name}[{}];", output.len().max(1));
        let Some((wanted, tolerance)) = wanted else { continue };
        let _ = writeln!(tensors, "static const {ty} wanted_{name}[] = {};", initializer(wanted)?);
        let differs = if output.dtype.is_float() {
            let typical = number(DType::DOUBLE, typical_size(&wanted.to_f64s()?));
            format!("!is_close({name}[at], wanted_{name}[at], {tolerance:?}, {typical})")
        } else {
            format!("{name}[at] != wanted_{name}[at]")
        };
        let _ = writeln!(checks, "    for (long at = 0; at < {}; at++) wrong += {differs};", output.len());
    }
    let (more_sources, weights) =
        if has_flash { (" $$$_weights.c", "const $_weights *weights = &$_flash_weights;") } else { ("", READ_WEIGHTS) };
    let identifiers = interface.identifiers();
    let blanks = [("tensors", &*tensors), ("checks", &checks), ("identifiers", &identifiers)];
    Ok(filled(include_str!("test.c"), &[&blanks[..], &[("more_sources", more_sources), ("weights", weights)]].concat()))
}

const READ_WEIGHTS: &str = r#"static $_weights weights[1];
    FILE *file = fopen("$$$.weights", "rb");
    if (!file || fread(weights, sizeof weights, 1, file) != 1 || fclose(file) != 0) {
        printf("FAILED: cannot read %s\n", "$$$.weights");
        return EXIT_FAILURE;
    }"#;
