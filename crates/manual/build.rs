//! Makes a module of each page, so that a new one is tested without being listed.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let docs = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../docs");
    println!("cargo::rerun-if-changed={}", docs.display());
    let mut modules = String::new();
    for entry in fs::read_dir(docs)? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".md") {
            let (page, name) = (entry.path(), name.replace(|c: char| !c.is_alphanumeric(), "_"));
            modules += &format!("#[doc = include_str!({page:?})]\nmod page_{name} {{}}\n");
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("pages.rs"), modules)?)
}
