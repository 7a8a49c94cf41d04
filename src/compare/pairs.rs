//! Finds the names and values in a line, and leaves out those that differ in every run.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

use crate::redact;

pub struct Pair {
    pub name: String,
    pub value: String,
    /// The value without times, ids and addresses.
    pub lasting: String,
    pub is_version: bool,
    /// Where it starts in its line.
    pub at: usize,
}

const VALUE: &str = r#"(?:"([^"]*)"|'([^']*)'|(\[[^\]\[{]{0,120}\]|\([^()=]{0,60}\)|[^\s,;(){}\[\]|"']+))"#;

/// In each, the first group is the name, and the next that takes part is the value.
const LAYOUTS: [&str; 7] = [
    // git 3f9c2ab, commit hash: 3f9c2ab
    r#"(?i)\b(git|commit|revision)(?:[ _-](?:commit|hash|sha|id|rev))*["']?[ :=]+["']?([0-9a-f]{7,40})\b"#,
    // torch 2.6.0, numpy==2.1.3
    r"(?:^|[ ,(])([A-Za-z][\w.-]+)(?: [Vv]ersion)?(?: +|==)v?(\d+\.\d+\.\d+(?:[+a-z][\w.+]*|\.[a-z]\w*)?)(?:[ ,)]|$)",
    // lr=0.1, "lr": 0.1
    r#"(?:^|[\s,({\[|;])(?:--)?["']?([A-Za-z_][\w.-]*)(?:=|["']: *)VALUE"#,
    // --lr 0.1
    r"(?:^| )--([A-Za-z][\w.-]*) +([^\s-]\S*)",
    // NCCL_ALGO set by environment to Ring
    r"\b([A-Z][A-Z0-9_]+) set (?:by environment )?to (\S*[^\s.])",
    // Learning rate: 0.1, lr ...... 0.1, | lr | 0.1 |
    r"([A-Za-z_][\w.-]*(?: [a-z_][\w.-]*){0,3}?)(?: *: +| += +| \.{3,} +| +\| +)VALUE(?:$|,| +\||;|  )",
    // NCCL INFO Using network IB
    r"\bUsing (network) (\w[\w ]*)$",
];

pub fn of_line(line: &str, hosts: &[String]) -> Vec<Pair> {
    const LONGEST_LINE: usize = 64 << 10;
    static REGEXES: LazyLock<[Regex; LAYOUTS.len()]> = LazyLock::new(|| {
        LAYOUTS.map(|layout| Regex::new(&layout.replace("VALUE", VALUE)).expect("each one is tested"))
    });
    let line = line[..line.floor_char_boundary(LONGEST_LINE)].trim_end();
    let (mut pairs, mut taken) = (Vec::new(), std::collections::BTreeSet::new());
    for (index, regex) in REGEXES.iter().enumerate() {
        for groups in regex.captures_iter(line) {
            let mut parts = groups.iter().skip(1).flatten();
            let (Some(name), Some(value)) = (parts.next(), parts.next()) else { continue };
            let (at, name) = (name.start(), name.as_str().trim_start_matches("INFO "));
            if !taken.insert(value.start()) {
                continue;
            }
            let (words, value) = (words(name), value.as_str());
            // A dotted table may go on after the value: `0.1.......default`.
            let value = value.split("....").next().unwrap_or(value).trim_start_matches('=').trim_end_matches(':');
            let is_version = index < 2 || words.last().is_some_and(|last| last == "version");
            let lasting = match is_version {
                true => value.to_owned(),
                false if differs_in_every_run(&words, value) => String::new(),
                false => lasting_part(value, hosts),
            };
            // Redaction knows a secret by its name, which a value in a field of its own has lost.
            let value = if redact::is_secret(name, value) { "***" } else { value };
            pairs.push(Pair { name: name.to_owned(), value: value.to_owned(), lasting, is_version, at });
        }
    }
    pairs
}

/// `maxSteps`, `max-steps` and `MAX_STEPS` are the same words.
pub fn words(name: &str) -> Vec<String> {
    redact::words_of(name)
}

/// Who and where a process is, and what it measured.
fn differs_in_every_run(words: &[String], value: &str) -> bool {
    const ANYWHERE: &str = "pid ppid port ports uuid guid jobid hostname nodelist nodename addr address ip elapsed took \
        timestamp date ssh xdg pmi pmix dbus tmux oldpwd random shlvl free avail available usage used allocated reserved \
        throughput cookie topology";
    const LAST: &str = "time times duration seconds secs sec ms speed eta loss acc accuracy ppl perplexity rank host hosts node \
        nodes url link device gpu uid gid procid localid gtids memory mem started at on";
    let is_in = |list: &str, word: &String| list.split(' ').any(|known| known == word);
    let is_planned = words.iter().any(|word| is_in("max min num n per limit warmup", word));
    let is_id = words.last().is_some_and(|last| is_in("id ids", last)) && !value.contains('/');
    // Nobody types that many digits behind a point.
    let digits = value
        .split('e')
        .next()
        .unwrap_or(value)
        .trim_matches(['0', '.', '-'])
        .bytes()
        .filter(u8::is_ascii_digit)
        .count();
    let is_measured = value.contains('.') && digits > 5 && value.parse::<f64>().is_ok();
    is_id
        || is_measured
        || words.iter().any(|word| is_in(ANYWHERE, word))
        || (!is_planned && words.last().is_some_and(|last| is_in(LAST, last)))
}

/// Unlike the masks for lines, it keeps ordinary numbers: they are what a setting is compared by.
fn lasting_part(value: &str, hosts: &[String]) -> String {
    static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"20\d\d[-_./]?\d\d[-_./]?\d\d(?:[-_T /]?\d\d[-_:.]?\d\d(?:[-_:.]?\d\d)?)? | \d\d?[-:]\d\d[-:]\d\d
            | [A-Z][a-z]{2}\d\d_ | \d+(?:\.\d+){3}(?::\d+)? | 0x[0-9a-f]+ | [0-9a-f]{8}-[0-9a-f-]{27} | [0-9a-f]{16,}
            | /tmp/\S* | \d{5,} | localhost:\d+ | ^\d+\.\d+[\x20]?(?:m?s|[KMG]i?B|%)$";
        RegexBuilder::new(&pattern.replace("T /", r"T\x20/")).ignore_whitespace(true).build().expect("it is tested")
    });
    match value.parse::<f64>() {
        // `1e-4` and `0.0001` are one value.
        Ok(number) => number.to_string(),
        Err(_) if hosts.iter().take(64).any(|host| value.contains(host)) => String::new(),
        Err(_) => PARTICULARS.replace_all(value, "").to_lowercase(),
    }
}
