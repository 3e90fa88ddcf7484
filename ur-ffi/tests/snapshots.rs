//! The library's outward shape. `cargo xtask gen` refreshes these snapshots.

use std::fmt::Write;
use std::process::Command;

use object::{Object, ObjectSymbol};
use serde_json::Value;

/// Cargo gives a test no path to its package's library, so this asks for a build.
fn library() -> String {
    let build = Command::new(env!("CARGO"))
        .args(["build", "--message-format", "json"])
        .output()
        .unwrap();
    serde_json::Deserializer::from_slice(&build.stdout)
        .into_iter::<Value>()
        .filter_map(|message| message.unwrap()["filenames"].as_array().cloned())
        .flatten()
        .filter_map(|file| file.as_str().map(str::to_owned))
        .find(|file| file.ends_with("libur_ffi.so"))
        .unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&build.stderr)))
}

#[test]
fn exports() {
    let library = std::fs::read(library()).unwrap();
    let library = object::File::parse(&*library).unwrap();
    let mut names: Vec<_> = library
        .dynamic_symbols()
        .filter(|symbol| symbol.is_definition())
        .map(|symbol| symbol.name().unwrap())
        .collect();
    names.sort_unstable();
    insta::assert_snapshot!(names.join("\n"));
}

#[test]
fn table_layouts() {
    let mut layouts = String::new();
    for release in &ur_sys::RELEASES {
        for table in release.tables {
            writeln!(
                layouts,
                "{} {}: {} slots at {}",
                release.name,
                table.name,
                table.slots.len(),
                table.offset
            )
            .unwrap();
        }
    }
    insta::assert_snapshot!(layouts);
}

/// The gaps alone, so that losing an entry point shows in review.
#[test]
fn support_matrix() {
    let rows = include_str!("../../docs/support.md")
        .lines()
        .filter(|row| row.contains("| no |"));
    let gaps: Vec<_> = rows
        .map(|row| row.split('|').skip(1).take(4).collect::<String>())
        .collect();
    insta::assert_snapshot!(gaps.join("\n"));
}
