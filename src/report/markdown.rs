//! The report for an issue tracker. Whatever could be markup, a link or a mention goes into code spans.

use super::sections;
use super::story::{self, Story};
use super::words::{self, printable, shorten};
use crate::read::SIGNATURE;
use crate::{Evidence, Finding, Report, Table};

/// GitHub takes 65,536 characters; the rest is left for the sender's own words.
const BUDGET: usize = 60_000;
const LONGEST_TEXT: usize = 700;
const MOST_ITEMS: usize = 12;
const MOST_ROWS: usize = 40;

pub fn render(report: &Report) -> String {
    let story = Story::of(report);
    let mut blocks = vec![
        format!("<!-- {SIGNATURE} -->\n## {}", prose(&shorten(story.headline, 240))),
        [format!("**{}**", prose(&story.tag)), prose(&story.place)].join(if story.place.is_empty() {
            ""
        } else {
            " · "
        }),
    ];
    blocks.extend(story.lead.map(|lead| key_evidence(lead, &story.evidence)));
    for part in &story.parts {
        blocks.push(labelled(part.label, &part.items));
        if let (Some(lead), "Why") = (story.lead, part.label) {
            blocks.extend(lead.tables.iter().map(titled_table));
        }
    }
    blocks.extend(Some(sections::environment(report)).filter(|own| !own.rows.is_empty()).as_ref().map(titled_table));
    blocks.extend(
        story
            .lead
            .map(|lead| collapsed("All the evidence", &[evidence(lead), labelled("Rule", &[story::provenance(lead)])])),
    );
    let tables = sections::of_diagnosis(report).into_iter().chain([sections::timeline(&report.timeline)]);
    let tables = tables.filter(|section| !section.rows.is_empty());
    blocks.extend(tables.map(|section| collapsed(&section.title, &[table(&section)])));
    let notices: Vec<String> = report.notices.iter().map(story::notice).collect();
    blocks.extend((!notices.is_empty()).then(|| collapsed("Notices about the input", &[list(&notices)])));
    blocks.extend(story.others.iter().take(MOST_ROWS).map(other_finding));
    within_budget(&blocks, story.others.len().saturating_sub(MOST_ROWS), &footer(report))
}

/// Blocks come in order of importance, and one that does not fit is left out whole.
fn within_budget(blocks: &[String], mut left_out: usize, footer: &str) -> String {
    let mut text = String::new();
    for block in blocks.iter().filter(|block| !block.is_empty()) {
        if text.len() + block.len() + footer.len() < BUDGET {
            text.extend([block, "\n\n"]);
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        text += &format!("{} left out for length; the HTML report has more.\n\n", words::count(left_out, "part"));
    }
    text + footer
}

fn footer(report: &Report) -> String {
    let sentences: Vec<String> = [story::coverage(report)].into_iter().chain(story::redaction(report)).collect();
    format!("<sub>{} firstfault {}</sub>\n", prose(&sentences.join(" ")), env!("CARGO_PKG_VERSION"))
}

fn key_evidence(finding: &Finding, items: &[&Evidence]) -> String {
    let quotes = items.iter().enumerate().map(|(index, item)| {
        let frames = if index == 0 { story::key_frames(finding, 3) } else { Vec::new() };
        quote(
            &words::source(item),
            frames.into_iter().flat_map(words::frame_lines).chain([item.text.clone()]).collect(),
        )
    });
    quotes.collect::<Vec<_>>().join("\n\n")
}

fn evidence(finding: &Finding) -> String {
    let quotes = finding.evidence.iter().take(MOST_ITEMS).enumerate().map(|(index, item)| {
        quote(&words::source(item), story::lead_up(finding, index).into_iter().chain([item.text.clone()]).collect())
    });
    quotes.collect::<Vec<_>>().join("\n\n")
}

fn other_finding(finding: &Finding) -> String {
    let mut blocks = vec![prose(&story::place(finding)), evidence(finding), labelled("Why", &story::why(finding))];
    blocks.extend(finding.tables.iter().map(titled_table));
    blocks.extend([labelled("Next", &story::remedies(finding)), labelled("Rule", &[story::provenance(finding)])]);
    collapsed(&format!("{} ({})", finding.title, story::tag(finding)), &blocks)
}

fn collapsed(summary: &str, blocks: &[String]) -> String {
    // Markdown is not read inside <summary>, but mentions and references are, except within <code>.
    let words = printable(&shorten(summary, 240)).into_owned();
    let words = words.split(' ').map(|word| {
        let escaped = word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        if is_risky(word) { format!("<code>{escaped}</code>") } else { escaped }
    });
    let body: Vec<&str> = blocks.iter().map(String::as_str).filter(|block| !block.is_empty()).collect();
    format!(
        "<details><summary>{}</summary>\n\n{}\n\n</details>",
        words.collect::<Vec<_>>().join(" "),
        body.join("\n\n")
    )
}

fn labelled(label: &str, items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => format!("**{label}:** {}", prose(only)),
        _ => format!("**{label}:**\n{}", list(items)),
    }
}

fn list(items: &[String]) -> String {
    let more = (items.len() > MOST_ITEMS).then(|| format!("- and {} more", items.len() - MOST_ITEMS));
    let shown = items.iter().take(MOST_ITEMS).map(|item| format!("- {}", prose(item)));
    shown.chain(more).collect::<Vec<_>>().join("\n")
}

fn quote(source: &str, lines: Vec<String>) -> String {
    let shown = &lines[lines.len().saturating_sub(2 * MOST_ROWS)..];
    let text =
        shown.iter().map(|line| printable(&shorten(line, LONGEST_TEXT)).into_owned()).collect::<Vec<_>>().join("\n");
    let fence = "`".repeat(longest_backtick_run(&text).max(2) + 1);
    format!("{}\n{fence}text\n{text}\n{fence}", code(&printable(&shorten(source, LONGEST_TEXT))))
}

fn titled_table(section: &Table) -> String {
    format!("{}\n\n{}", prose(&section.title), table(section))
}

fn table(section: &Table) -> String {
    // Renderers disagree on an escaped bar within a code span.
    let row = |cells: &[String]| {
        cells.iter().map(|cell| format!("| {} ", prose(&cell.replace('|', "¦")))).collect::<String>() + "|"
    };
    let mut lines = vec![row(&section.header), "|---".repeat(section.header.len()) + "|"];
    lines.extend(section.rows.iter().take(MOST_ROWS).map(|cells| row(cells)));
    if section.rows.len() > MOST_ROWS {
        lines.push(format!("\nAnd {} more.", section.rows.len() - MOST_ROWS));
    }
    lines.join("\n")
}

/// Text that renders as it reads. Pairs of backticks, as rules' advice has them, stay code.
fn prose(text: &str) -> String {
    let text = printable(&shorten(text.trim(), LONGEST_TEXT)).into_owned();
    let pieces: Vec<&str> = text.split('`').collect();
    let is_paired = pieces.len() % 2 == 1 && pieces.iter().skip(1).step_by(2).all(|inner| !inner.trim().is_empty());
    let is_apart = |outer: &&str| {
        !is_risky(outer.split(' ').next().unwrap_or("")) && !is_risky(outer.rsplit(' ').next().unwrap_or(""))
    };
    if pieces.len() == 1 || !is_paired || text.contains("``") || !pieces.iter().step_by(2).all(is_apart) {
        return guard_words(&text);
    }
    pieces
        .iter()
        .enumerate()
        .map(|(index, piece)| if index % 2 == 1 { code(piece) } else { guard_words(piece) })
        .collect()
}

fn guard_words(text: &str) -> String {
    let words = text.split(' ').map(|word| {
        let core = word.trim_start_matches('(').trim_end_matches(['.', ',', ';']);
        let core = if core.contains('(') { core } else { core.trim_end_matches(')') };
        if is_risky(core) { word.replacen(core, &code(core), 1) } else { word.to_owned() }
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Markup, maths, emoji, links, mentions, references to issues, and GitLab's commands.
fn is_risky(word: &str) -> bool {
    word.contains(['\\', '`', '*', '_', '[', ']', '<', '>', '|', '#', '&', '~', '$', '@', '{', '}'])
        || word.trim_end_matches(['!', '%', '^', ',', ';', '.', ')']).contains(['!', '%', '^'])
        || word.starts_with(['/', ':'])
        || ["://", "www.", "GH-", "--"].iter().any(|part| word.contains(part))
}

fn code(text: &str) -> String {
    let ticks = "`".repeat(longest_backtick_run(text) + 1);
    let padding = if text.contains('`') { " " } else { "" };
    format!("{ticks}{padding}{text}{padding}{ticks}")
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_and_mentions_become_code() {
        assert_eq!(prose("ask @ops about all_reduce #12 (<b>)."), "ask `@ops` about `all_reduce` `#12` (`<b>`).");
        assert_eq!(prose("Run `nvidia-smi -q`, 40% of the time."), "Run `nvidia-smi -q`, 40% of the time.");
        assert_eq!(prose("a`b @c"), "`` a`b `` `@c`");
        assert_eq!(prose("@a`b`"), "`` @a`b` ``");
        assert_eq!(prose("/close\n# now"), "`/close` `#` now");
    }

    #[test]
    fn a_quoted_fence_does_not_end_the_quote() {
        assert_eq!(quote("a.log:1", vec!["````".to_owned()]), "`a.log:1`\n`````text\n````\n`````");
    }
}
