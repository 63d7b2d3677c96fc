//! Imports among the server's files point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A module's path from the crate's root.
type Module = Vec<String>;
type Sources = BTreeMap<Module, String>;

fn read_sources(folder: &Path, parent: &Module, sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let mut module = parent.clone();
        match path.file_stem().unwrap().to_str().unwrap() {
            "lib" | "mod" => {}
            "main" => continue,
            name => module.push(name.to_owned()),
        }
        if path.is_dir() {
            read_sources(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(module, fs::read_to_string(path).unwrap());
        }
    }
}

/// Collects every path of two or more names, with the braces of `use` multiplied out.
fn collect_paths(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let (mut path, mut colons) = (prefix.to_vec(), 2);
    let end = |path: &mut Vec<String>, paths: &mut Vec<_>| {
        let finished = std::mem::replace(path, prefix.to_vec());
        paths.extend((finished.len() > prefix.len().max(1)).then_some(finished));
    };
    for token in tokens {
        match token {
            TokenTree::Punct(punct) if punct.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Group(group) if colons == 2 && group.delimiter() == Delimiter::Brace => {
                collect_paths(group.stream(), &std::mem::take(&mut path), paths);
            }
            TokenTree::Group(group) => collect_paths(group.stream(), &[], paths),
            TokenTree::Ident(name) => {
                if colons != 2 {
                    end(&mut path, paths);
                }
                path.push(name.to_string());
            }
            _ => end(&mut path, paths),
        }
        colons = 0;
    }
    end(&mut path, paths);
}

/// The other files that `module` names.
fn imports(module: &Module, sources: &Sources) -> BTreeSet<Module> {
    let code = sources[module].split("#[cfg(test)]\nmod tests").next().unwrap();
    let mut paths = Vec::new();
    collect_paths(code.parse().unwrap(), &[], &mut paths);
    let resolve = |path: Vec<String>| {
        let mut target = module.clone();
        for name in path {
            match name.as_str() {
                "crate" => target.clear(),
                "super" => _ = target.pop(),
                "self" => {}
                _ => target.push(name),
            }
        }
        while !sources.contains_key(&target) {
            target.pop();
        }
        target
    };
    paths.into_iter().map(resolve).filter(|target| target != module).collect()
}

/// The files that lie on a circle of imports, or between two circles.
fn entangled(sources: &Sources) -> Vec<String> {
    let mut graph: BTreeMap<_, _> = sources.keys().map(|module| (module, imports(module, sources))).collect();
    while let Some((&loose, _)) = graph.iter().find(|&(&module, targets)| {
        !targets.iter().any(|target| graph.contains_key(target)) || !graph.values().any(|other| other.contains(module))
    }) {
        graph.remove(loose);
    }
    graph.keys().map(|module| module.join("::")).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut sources = Sources::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Module::new(), &mut sources);
    assert!(sources.len() > 30);
    assert_eq!(entangled(&sources), [""; 0]);
}

#[test]
fn a_circle_is_found_through_braces_inline_paths_and_re_exports() {
    let files = [
        ("", "mod a; mod b; mod c;"),
        ("a", "use crate::{c::C, b::{B, Other}};"),
        ("b", "mod inner; pub use inner::B;"),
        ("b inner", "fn f() -> u8 { super::super::a::g() }"),
        ("c", "use std::fmt; // crate::a::g"),
    ];
    let sources = files.map(|(name, code)| (name.split_whitespace().map(str::to_owned).collect(), code.to_owned()));
    assert_eq!(entangled(&sources.into()), ["a", "b", "b::inner"]);
}
