//! A glance at the new lines of a running job, to tell whether it gets on and whether it is worth a closer look.

use super::progress;
use crate::rules::{RuleRole, RuleSet, Tag};

#[derive(Clone, Copy, Debug, Default)]
pub struct News {
    pub has_output: bool,
    pub has_step: bool,
    /// Whether a line may tell of a failure or of the job's end.
    pub may_be_end: bool,
}

impl News {
    pub fn and(self, other: Self) -> Self {
        Self {
            has_output: self.has_output || other.has_output,
            has_step: self.has_step || other.has_step,
            may_be_end: self.may_be_end || other.may_be_end,
        }
    }
}

pub fn lines(rules: &RuleSet, text: &[u8]) -> News {
    const ENDS: [Tag; 6] = [Tag::Block, Tag::Exit, Tag::Finished, Tag::ExitHook, Tag::OrderlyExit, Tag::JobStatus];
    let mut hits = Vec::new();
    rules.prefilter().scan(text, &mut hits);
    let mut suspected = hits.iter().flat_map(|&hit| rules.prefilter().rules(hit)).map(|&id| &rules[id]);
    let mut lines = text.rsplit(|&byte| byte == b'\n' || byte == b'\r');
    let last = lines.find_map(|line| Some((line, progress::parse(&super::excerpt::without_colour(line))?)));
    let is_last_step = last.as_ref().is_some_and(|(line, step)| !step.is_finite() || progress::is_final(line, step));
    News {
        has_output: !text.is_empty(),
        has_step: last.is_some(),
        may_be_end: is_last_step
            || suspected.any(|rule| {
                matches!(rule.role, RuleRole::Cause | RuleRole::Symptom)
                    || ENDS.into_iter().any(|tag| rule.has_tag(tag))
            }),
    }
}
