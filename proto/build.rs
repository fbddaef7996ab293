//! Compiles the schema to Rust types, and the op list to wire bytes.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=schema");
    println!("cargo::rerun-if-changed=ops.txt");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut files = fs::read_dir("schema")?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut compiler = protox::Compiler::new(["schema"])?;
    compiler.include_imports(true).open_files(files)?;
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    write_ops(&compiler.descriptor_pool(), &out)?;
    // Ordered maps keep the output deterministic; `Bytes` lets weights point into a mapped file.
    prost_build::Config::new().btree_map(["."]).bytes(["."]).compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}

fn write_ops(pool: &DescriptorPool, out: &Path) -> Result<()> {
    let op_def = pool.get_message_by_name("tensorflow.OpDef").ok_or("the schema lacks OpDef")?;
    let mut table = String::from("&[\n");
    for line in fs::read_to_string("ops.txt")?.lines() {
        let op = DynamicMessage::parse_text_format(op_def.clone(), line)?;
        let name = op.get_field_by_name("name").ok_or("an op lacks a name")?;
        let name = name.as_str().ok_or("an op's name is not text")?;
        table += &format!("({name:?}, b\"{}\"),\n", op.encode_to_vec().escape_ascii());
    }
    Ok(fs::write(out.join("ops.rs"), table + "]")?)
}
