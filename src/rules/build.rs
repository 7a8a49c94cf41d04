//! The build script. It turns `patterns/*.toml` into JSON, which loads several times faster at each start, and the
//! analyzers' wordings into constants.

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use toml::{Table, Value};

/// In a folder of its own, so that `patterns/` can be given wherever a folder of rule files can.
const WORDINGS: &str = "patterns/analyzers/wordings.toml";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=patterns");
    let folder = PathBuf::from(std::env::var("OUT_DIR")?);
    fs::write(folder.join("built_in.rs"), rule_files()?)?;
    let wordings = wordings().map_err(|error| format!("{WORDINGS}: {error}"))?;
    Ok(fs::write(folder.join("wordings.rs"), wordings)?)
}

fn rule_files() -> Result<String, Box<dyn Error>> {
    let mut files: Vec<PathBuf> = fs::read_dir("patterns")?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    let mut list = String::from("&[\n");
    for file in files {
        let (name, text) = (file.file_name().unwrap_or_default().to_string_lossy(), fs::read_to_string(&file)?);
        let table: Table = text.parse().map_err(|error| format!("{}: {error}", file.display()))?;
        writeln!(list, "(File {{ name: {name:?}, text: {text:?} }}, {:?}),", serde_json::to_string(&table)?)?;
    }
    Ok(list + "]")
}

fn wordings() -> Result<String, Box<dyn Error>> {
    const TEXTS: [&str; 3] = ["title", "meaning", "advice"];
    let file: Table = fs::read_to_string(WORDINGS)?.parse()?;
    let (mut constants, mut summaries) = (String::new(), String::new());
    for entry in file.get("analyzer").and_then(Value::as_array).ok_or("there is no [[analyzer]]")? {
        let id = text(entry, "id").ok_or("an entry has no id")?;
        let summary = text(entry, "summary").ok_or(format!("{id} has no summary"))?;
        check_keys(id, entry, &[&TEXTS[..], &["id", "category", "summary", "variant"]].concat())?;
        let (listed, category) = match text(entry, "category") {
            Some(name) => (name, format!("Some(Category::{})", camel_case(name))),
            None => ("-", "None".to_owned()),
        };
        writeln!(summaries, "Summary {{ id: {id:?}, category: {listed:?}, text: {summary:?} }},")?;

        let mut wordings = vec![(id.to_owned(), entry)];
        for (name, variant) in entry.get("variant").and_then(Value::as_table).into_iter().flatten() {
            check_keys(id, variant, &TEXTS)?;
            wordings.push((format!("{id}.{name}"), variant));
        }
        for (name, wording) in wordings {
            let name = name.replace(['.', '-'], "_").to_uppercase();
            let texts = TEXTS.map(|key| format!("{key}: {:?}", text(wording, key).or(text(entry, key)).unwrap_or("")));
            let fields = format!("id: {id:?}, category: {category}, {}", texts.join(", "));
            writeln!(constants, "pub const {name}: Wording = Wording {{ {fields} }};")?;
        }
    }
    Ok(format!("{constants}pub const SUMMARIES: &[Summary] = &[\n{summaries}];\n"))
}

fn text<'a>(table: &'a Value, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

fn check_keys(id: &str, table: &Value, known: &[&str]) -> Result<(), String> {
    let mut keys = table.as_table().into_iter().flat_map(Table::keys);
    keys.find(|key| !known.contains(&key.as_str())).map_or(Ok(()), |key| Err(format!("{id}: unknown key `{key}`")))
}

/// `GpuOom` for `gpu_oom`.
fn camel_case(name: &str) -> String {
    let words = name.split('_').filter_map(|word| word.split_at_checked(1));
    words.map(|(first, rest)| first.to_uppercase() + rest).collect()
}
