//! Imports point one way: down the list of modules in `src/lib.rs`, and in no circle among the
//! files of a folder. Test code may import anything.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A file's own module in `mod.rs`, beside the folder's other files.
const FOLDER_ITSELF: &str = "mod";

/// One file's use of a neighbour, in the innermost folder that holds both.
struct Import {
    folder: PathBuf,
    from: String,
    to: String,
    /// `FILE:LINE: PATH`.
    place: String,
}

#[test]
fn a_module_imports_only_from_those_listed_below_it() {
    let text = fs::read_to_string("src/lib.rs").unwrap();
    let level = |name: &str| {
        let mut paragraphs = text.split("\n\n");
        paragraphs.position(|paragraph| paragraph.contains(&format!("mod {name};")))
    };
    let imports = imports_under(Path::new("src"));
    let top_level = imports
        .iter()
        .filter(|import| import.folder == Path::new("src"));
    assert!(
        top_level.clone().count() > 500,
        "the imports were not found"
    );
    let upward = top_level
        .filter(|import| level(&import.to).is_some() && level(&import.to) < level(&import.from));
    let places: Vec<_> = upward.map(|import| import.place.as_str()).collect();
    assert!(
        places.is_empty(),
        "these imports point up:\n{}",
        places.join("\n")
    );
}

#[test]
fn the_files_of_a_folder_import_each_other_in_no_circle() {
    let imports = imports_under(Path::new("src"));
    let mut edges = BTreeMap::new();
    for import in &imports {
        edges
            .entry((&import.folder, &import.from, &import.to))
            .or_insert(import);
    }
    // Whatever imports nothing, or is imported by nothing, is in no circle.
    let mut left: Vec<&Import> = edges.into_values().collect();
    let leads_to =
        |first: &Import, next: &Import| first.folder == next.folder && first.to == next.from;
    while let Some(index) = left.iter().position(|import| {
        !left.iter().any(|next| leads_to(import, next))
            || !left.iter().any(|first| leads_to(first, import))
    }) {
        left.remove(index);
    }
    let places: Vec<_> = left.iter().map(|import| import.place.as_str()).collect();
    assert!(
        places.is_empty(),
        "these imports form circles:\n{}",
        places.join("\n")
    );
}

fn imports_under(path: &Path) -> Vec<Import> {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if name.ends_with("tests") || ["simulation", "fuzzing", "generated"].contains(&name) {
        return Vec::new();
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries
            .flat_map(|entry| imports_under(&entry.unwrap().path()))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text
        .lines()
        .take_while(|line| !line.ends_with("mod tests {"));
    let mut imports = Vec::new();
    for (index, line) in lines
        .enumerate()
        .filter(|(_, line)| !line.trim_start().starts_with("//"))
    {
        let words = line.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
        for word in words.filter(|word| word.contains("::")) {
            // `super::{a, B}` names several neighbours at once.
            let list = line.split_once(&format!("{word}{{")).map(|(_, list)| list);
            for item in list.unwrap_or("").split(", ") {
                let item = item.trim_end_matches(['}', ';']);
                imports.extend(resolve(path, index + 1, &format!("{word}{item}")));
            }
        }
    }
    imports
}

/// `None` if `used` is no path to another file of this package.
fn resolve(file: &Path, line: usize, used: &str) -> Option<Import> {
    let is_module = |path: &Path| path.is_dir() || path.with_extension("rs").is_file();
    let source = file.with_extension("");
    let mut target = source.clone();
    if ["mod", "lib", "main"]
        .iter()
        .any(|root| target.ends_with(root))
    {
        target.pop();
    }
    let mut names = used.split("::").peekable();
    match *names.peek()? {
        "crate" if file.starts_with("src/kubectl") => return None,
        "crate" => target = "src".into(),
        "super" | "self" => {}
        child if is_module(&target.join(child)) && !child.is_empty() => {}
        _ => return None,
    }
    for name in names.filter(|name| !["crate", "self", ""].contains(name)) {
        match name {
            "super" => drop(target.pop()),
            _ if is_module(&target.join(name)) => target.push(name),
            _ => break,
        }
    }
    if target.is_dir() {
        target.push(FOLDER_ITSELF);
    }
    let folder = source
        .ancestors()
        .skip(1)
        .find(|folder| target.starts_with(folder))?;
    let child = |path: &Path| {
        Some(
            path.strip_prefix(folder)
                .ok()?
                .iter()
                .next()?
                .to_str()?
                .to_owned(),
        )
    };
    let (from, to) = (child(&source)?, child(&target)?);
    (from != to).then(|| Import {
        folder: folder.into(),
        from,
        to,
        place: format!("{}:{line}: {used}", file.display()),
    })
}
